"""Rows in JSON, each an object or a list of cells: one a line, in an array, or in a node-link graph."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic_core import from_json

from kglink.data.files.unpacking import suffix
from kglink.data.tables.cell_types import Kinds
from kglink.data.tables.format import MAX_CELL, MAX_COLUMNS, MAX_JSON, MAX_LINE, Request
from kglink.data.tables.readers.text import BOM, CHUNK, TextFile
from kglink.data.tables.table import EmptyError, Part, Rows, name_columns, positions
from kglink.errors import InputError

Numbered = Iterator[tuple[int, Any]]  # rows, each after its number
BATCH_ROWS = 1 << 16
ADVICE = 'Save one object for each row, as pandas does with `to_json(orient="records")`.'


def open_json(path: Path, request: Request) -> Part:
    """A first pass finds the columns and their types, since any row may bring a new key or kind of value."""
    file, kinds = TextFile(path, request), defaultdict[str, Kinds](Kinds)
    rows = _document(file)
    unit = "line" if rows is None else "row"

    def batches(learn: bool) -> Iterator[dict[int, dict[str, Any]]]:
        for numbered in _lines(file) if rows is None else _slices(rows):
            records = {}
            for number, row in numbered:
                try:
                    if record := _parse(row) if rows is None else _record(row):
                        records[number] = record
                except ValueError as error:
                    raise InputError(f"{path}, {unit} {number}: {error}") from None
            for number, record in records.items() if learn else ():
                for key, value in record.items():
                    kinds[key].add(value)
                if len(kinds) > MAX_COLUMNS:
                    raise InputError(
                        f"{path}, {unit} {number}: more than the limit of {MAX_COLUMNS:,} columns"
                    )
            yield records

    for _ in islice(batches(learn=True), 1 if request.streaming else None):
        pass
    if not kinds:
        raise EmptyError(f"{path}: there are no rows")
    stored, has_header = name_columns(str(path), list(kinds), request)

    def read(columns: list[str]) -> Iterator[Rows]:
        keys = [stored[name] for name in columns]
        for records in batches(learn=request.streaming):
            arrays = {key: kinds[key].array([row.get(key) for row in records.values()]) for key in keys}
            for key in keys if request.kind == "triples" else ():
                if "dict" in kinds[key].cells or kinds[key].items & {"dict", "list"}:
                    # As text it could become an id. As a struct it is refused, if the column is used.
                    arrays[key] = pa.StructArray.from_arrays([arrays[key]], ["nested JSON"])
            yield Rows(pa.table(arrays), np.array(list(records), np.int64), str(path), unit)

    notes = file.notes + [f"{path}: {found.note(name)}" for name, found in kinds.items() if found.is_mixed]
    return Part(str(path), list(stored), read, has_header, notes)


def _document(file: TextFile) -> list[Any] | None:
    """The rows of a file that is one JSON value, or None for JSON Lines."""
    with file.open("JSON") as opened:
        text = (opened.readline(MAX_LINE) + opened.read(CHUNK)).lstrip(BOM)
        # Within one value, a comma or a bracket follows each closing bracket.
        if not text.strip() or re.search(r"[\]}]\s*\n[\s\ufeff]*[^\s,\]}]", text):
            return None
        if len(text := text + opened.read(MAX_JSON)) > MAX_JSON:
            raise ValueError(f"it is longer than the limit of {MAX_JSON:,} characters. JSON Lines has none.")
        value = from_json(text)
    if isinstance(value, dict):
        names = ("links", "edges", "triples", "data") if file.request.kind == "triples" else ("nodes", "data")
        for rows in (value.get(name) for name in names if name != "data" or "columns" not in value):
            if rows and isinstance(rows, list) and isinstance(rows[0], dict | list):
                if value.get("directed") is False and file.request.kind == "triples":
                    file.notes.append(
                        f"{file.path}: the graph is undirected, as `symmetric: true` tells a pair"
                    )
                return rows
        if suffix(file.path) != ".jsonl" and all(isinstance(cell, dict | list) for cell in value.values()):
            raise InputError(f"{file.path}: it is one JSON object with no `links` or `nodes`. {ADVICE}")
    return (
        value if isinstance(value, list) and all(isinstance(row, dict | list) for row in value) else [value]
    )


def _slices(rows: list[Any]) -> Iterator[Numbered]:
    return (enumerate(rows[at : at + BATCH_ROWS], at + 1) for at in range(0, len(rows), BATCH_ROWS))


def _lines(file: TextFile) -> Iterator[Numbered]:
    return (zip(numbers.tolist(), texts.to_pylist(), strict=True) for texts, numbers in file.lines())


def _parse(line: str) -> dict[str, Any]:
    try:
        value = from_json(line.strip() or "{}")
    except ValueError as error:
        raise ValueError(f"not valid JSON ({str(error).replace('line 1 ', '')})") from None
    record = _record(value)
    for cell in record.values() if len(line) > MAX_CELL else ():
        if len(cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)) > MAX_CELL:
            raise ValueError(f"a cell is longer than the limit of {MAX_CELL:,} characters")
    return record


def _record(value: Any) -> dict[str, Any]:
    if isinstance(value, list) and not any(isinstance(cell, dict) for cell in value):
        return dict(zip(positions(min(len(value), MAX_COLUMNS + 1)), value, strict=False))
    if not isinstance(value, dict):
        raise ValueError("expected an object, or a list of cells")
    return value
