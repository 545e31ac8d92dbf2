"""JSON Lines: an object on each line, or a list of cells."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic_core import from_json

from kglink.data.tables.cell_types import Kinds
from kglink.data.tables.format import MAX_CELL, MAX_COLUMNS, Request
from kglink.data.tables.readers.text import TextFile, open_text
from kglink.data.tables.table import Part, Rows, name_columns, positions
from kglink.errors import InputError


def open_jsonl(path: Path, request: Request) -> Part:
    """A first pass finds the columns and their types, since any line may bring a new key or kind of value."""
    file = open_text(path, request)
    kinds: dict[str, Kinds] = defaultdict(Kinds)
    for records, numbers in _records(file):
        for record, number in zip(records, numbers, strict=True):
            for key, value in record.items():
                kinds[key].add(value)
            if len(kinds) > MAX_COLUMNS:
                raise InputError(f"{path}, line {number}: more than the limit of {MAX_COLUMNS:,} columns")
    if not kinds:
        raise InputError(f"{path}: there are no rows")
    stored, has_header = name_columns(str(path), list(kinds), request)

    def read(columns: list[str]) -> Iterator[Rows]:
        keys = [stored[name] for name in columns]
        for records, numbers in _records(file):
            arrays = {key: kinds[key].array([record.get(key) for record in records]) for key in keys}
            yield Rows(pa.table(arrays), np.array(numbers, np.int64), str(path))

    notes = file.notes + [f"{path}: {found.note(name)}" for name, found in kinds.items() if found.is_mixed]
    return Part(str(path), list(stored), read, has_header, notes)


def _records(file: TextFile) -> Iterator[tuple[list[dict[str, Any]], list[int]]]:
    for lines in file.lines():
        records, numbers = [], []
        for text, number in zip(lines.texts.to_pylist(), lines.numbers.tolist(), strict=True):
            try:
                record = _parse(text) if text.strip() else None
            except ValueError as error:
                raise InputError(f"{file.path}, line {number}: {error}") from None
            if record:
                records.append(record)
                numbers.append(number)
        yield records, numbers


def _parse(text: str) -> dict[str, Any]:
    try:
        record = from_json(text)
    except ValueError as error:
        problem = str(error).replace("line 1 ", "")
        advice = "JSON Lines has one whole object on each line."
        raise ValueError(f"not valid JSON ({problem}). {advice}") from None
    if isinstance(record, list) and not any(isinstance(cell, dict) for cell in record):
        record = dict(zip(positions(len(record)), record, strict=True))
    if not isinstance(record, dict):
        raise ValueError("expected one object on each line, as JSON Lines has")
    if len(text) > MAX_CELL:
        for cell in record.values():
            if len(cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)) > MAX_CELL:
                raise ValueError(f"a cell is longer than the limit of {MAX_CELL:,} characters")
    return record
