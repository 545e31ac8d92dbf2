"""Rows and vectors, to standard output or to a file. Every process runs the stream; the main one writes."""

import csv
import io
import json
import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kglink.errors import InputError, visible
from kglink.prediction.export import Block
from kglink.support.console import is_main_process
from kglink.support.files import atomic

SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet")


def check_output(path: Path | None, inputs: Sequence[Path], suffixes: Sequence[str] = SUFFIXES) -> None:
    """Refuse a bad output before the work, not after it."""
    if path is None:
        return
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"{path}: the output must be a file that ends in one of {', '.join(suffixes)}")
    if path.exists() and any(map(path.samefile, inputs)):
        raise InputError(f"{path}: is an input of this command, so it cannot be the output")


def write_rows(tables: Iterable[pa.Table], path: Path | None, as_json: bool = False) -> None:
    """Write to `path` in the format of its suffix, or else print JSON Lines or TSV."""
    if not is_main_process():
        _drain(tables)
    elif path is None:
        if sys.stdout.isatty() and not as_json:  # JSON has escapes of its own, and a pipe needs exact ids.
            tables = map(_for_terminal, tables)
        _write(tables, sys.stdout.buffer, ".jsonl" if as_json else ".tsv")
        sys.stdout.flush()
    else:
        with _output_file(path) as file:
            _write(tables, file, path.suffix.lower())


def _for_terminal(table: pa.Table) -> pa.Table:
    for number, field in enumerate(table.schema):
        if pa.types.is_string(field.type) or pa.types.is_large_string(field.type):
            cells = [cell and visible(cell, keep="") for cell in table[number].to_pylist()]
            table = table.set_column(number, field, pa.array(cells, field.type))
    return table


def _drain(stream: Iterable[Any]) -> None:
    """Take part in the collectives that make a stream."""
    deque(stream, maxlen=0)


@contextmanager
def _output_file(path: Path) -> Iterator[IO[bytes]]:
    """Two commands may name one output, so each writes under a name of its own until the file is whole."""
    with atomic(path, f".{path.name}.{os.getpid()}.partial") as partial:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file


def _write(tables: Iterable[pa.Table], file: IO[bytes], suffix: str) -> None:
    tables = iter(tables)
    first = next(tables)
    tables = chain([first], tables)
    if suffix == ".parquet":
        with pq.ParquetWriter(file, first.schema) as writer:
            for table in tables:
                writer.write_table(table)
    elif suffix == ".jsonl":
        for table in tables:
            file.write("".join(f"{json.dumps(row)}\n" for row in table.to_pylist()).encode())
    else:
        delimiter = "," if suffix == ".csv" else "\t"
        file.write(_delimited([first.column_names], delimiter))
        for table in tables:
            columns = [_defused(column).to_pylist() for column in table.columns]
            file.write(_delimited(zip(*columns, strict=True), delimiter))


def _delimited(rows: Iterable[Sequence[Any]], delimiter: str) -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _defused(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A spreadsheet runs text that begins like a formula, unless an apostrophe leads it."""
    if not pa.types.is_string(column.type):
        return column
    column = pc.replace_substring_regex(column, r"\r\n?", "\n")  # A lone return would not be quoted.
    return pc.replace_substring_regex(column, r"^(\s*[=+\-@])", r"'\1")


def files_of(path: Path) -> list[Path]:
    return [path, path.with_suffix(".ids.json")] if path.suffix == ".npy" else [path]


def write_vectors(blocks: Iterable[Block], path: Path) -> None:
    """Write a block at a time, as Parquet or as `.npy` with the ids beside it."""
    blocks = iter(blocks)
    if (first := next(blocks, None)) is None:
        raise InputError(f"{path}: there is nothing to write")
    blocks = chain([first], blocks)
    if path.suffix == ".parquet":
        write_rows(map(_as_table, blocks), path)
    elif is_main_process():
        _write_npy(blocks, path, first.vectors.shape[1])
    else:
        _drain(blocks)


def _as_table(block: Block) -> pa.Table:
    vectors = pa.FixedSizeListArray.from_arrays(block.vectors.ravel(), block.vectors.shape[1])
    return pa.table({"id": block.ids, "vector": vectors})


def _write_npy(blocks: Iterable[Block], path: Path, width: int) -> None:
    with _output_file(path) as file, _output_file(files_of(path)[1]) as ids:
        # numpy pads a header so that it can be written again with the final number of rows.
        header, count = {"descr": "<f4", "fortran_order": False}, 0
        np.lib.format.write_array_header_1_0(file, header | {"shape": (0, width)})
        for block in blocks:
            file.write(block.vectors.astype("<f4").tobytes())
            ids.write((("," if count else "[") + ",\n".join(map(json.dumps, block.ids.to_pylist()))).encode())
            count += len(block.ids)
        ids.write(b"]\n")
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header | {"shape": (count, width)})
