"""Tables whose columns have types already: Parquet files, DataFrames, Arrow tables and datasets."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from kglink.data.tables.cell_types import Kinds
from kglink.data.tables.format import Request
from kglink.data.tables.source_files import compression, parsing, stream
from kglink.data.tables.table import Part, Rows, name_columns
from kglink.errors import InputError

BATCH_ROWS = 1 << 16
PARQUET_BATCH_BYTES = 8 << 20
PARQUET_BATCH_ROWS = 1 << 17
PARQUET_ERRORS = (pa.ArrowException, OSError, ValueError, TypeError)


def open_memory(source: Any, request: Request) -> Part:
    name = f"the {type(source).__name__}" + (f" of {request.key}" if request.key else "")
    if _is_a(source, "datasets", "Dataset") or _is_a(source, "datasets", "IterableDataset"):
        dataset = source.with_format("arrow")
        # A dataset that was mapped knows its columns only once it has made some rows.
        names = dataset.column_names or next(dataset.iter(BATCH_ROWS), pa.table({})).column_names
        return _typed_part(name, names, lambda _: dataset.iter(BATCH_ROWS), request)

    notes: list[str] = []
    table = _from_pandas(source, name, notes) if _is_a(source, "pandas", "DataFrame") else source
    if not isinstance(table, pa.Table):
        raise InputError(f"{name} is no table. Give a path, a DataFrame, an Arrow table or a Dataset.")
    slices = [table.slice(start, BATCH_ROWS) for start in range(0, len(table), BATCH_ROWS)]
    part = _typed_part(name, table.column_names, lambda _: iter(slices), request)
    part.notes += notes
    return part


def _typed_part(
    name: str, names: list[str], tables: Callable[[list[str]], Iterator[pa.Table]], request: Request
) -> Part:
    """A part whose `tables(columns)` streams at least those of its columns."""
    if not names or len(set(names)) < len(names):
        raise InputError(f"{name}: expected columns with distinct names, but found {names}")
    stored, has_header = name_columns(name, names, request)

    def read(columns: list[str]) -> Iterator[Rows]:
        wanted, start = [stored[column] for column in columns], 1
        for table in tables(wanted):
            yield Rows(table.select(wanted), np.arange(start, start + len(table)), name, "row")
            start += len(table)

    return Part(name, list(stored), read, has_header)


def _is_a(source: Any, module: str, name: str) -> bool:
    """`isinstance` without the cost of an import: whoever has such an object has imported its module."""
    return module in sys.modules and isinstance(source, getattr(sys.modules[module], name))


def _from_pandas(frame: Any, name: str, notes: list[str]) -> pa.Table:
    if labels := [level for level in frame.index.names if level is not None and level not in frame.columns]:
        frame = frame.reset_index(labels)
    arrays = []
    for label, column in frame.items():
        try:
            arrays.append(pa.array(column, from_pandas=True))
        except (pa.ArrowException, OverflowError):
            values = [None if blank else value for value, blank in zip(column, column.isna(), strict=True)]
            kinds = Kinds()
            for value in values:
                kinds.add(value)
            arrays.append(kinds.array(values))
            notes.append(f"{name}: {kinds.note(str(label))}")
    return pa.Table.from_arrays(arrays, [str(label) for label in frame.columns])


def open_parquet(path: Path, request: Request) -> Part:
    import pyarrow.parquet as pq

    with parsing(path, "Parquet", *PARQUET_ERRORS), path.open("rb") as file:
        if compression(path):
            raise ValueError("unpack it first; Parquet has its own compression")
        opened = pq.ParquetFile(file)
        schema, metadata = opened.schema_arrow, opened.metadata
        size = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
        rows = min(PARQUET_BATCH_ROWS, PARQUET_BATCH_BYTES * metadata.num_rows // max(size, 1) + 1)
        # pandas saves the row labels of a filtered frame under such a name.
        names = [name for name in schema.names if not name.startswith("__index_level_")]

    def tables(columns: list[str]) -> Iterator[pa.Table]:
        from datasets.packaged_modules.parquet.parquet import Parquet

        with parsing(path, "Parquet", *PARQUET_ERRORS):
            yield from stream(Parquet, path, rows, columns=columns, batch_size=rows)

    return _typed_part(str(path), names, tables, request)
