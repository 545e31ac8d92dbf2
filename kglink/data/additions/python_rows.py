"""Links that a program gives as a list of tuples or dicts."""

import os
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa

from kglink.errors import InputError

TUPLES = {2: ("head", "tail"), 3: ("head", "relation", "tail"), 4: ("head", "relation", "tail", "time")}


def is_rows(source: Any) -> bool:
    """A list of paths is a table in several files."""
    return isinstance(source, list | tuple) and not (source and all(map(_is_path, source)))


def table_of_rows(rows: Sequence[Any]) -> pa.Table:
    """A column of text for each key. With tuples among the rows, the column `pair` marks them as plain."""
    dicts = []
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            if not isinstance(row, list | tuple) or len(row) not in TUPLES:
                raise InputError(
                    f"row {number}: expected (head, tail), (head, relation, tail), (head, relation, tail, "
                    f"time) or a dict: {row!r:.200}"
                )
            row = {"pair": None, **dict(zip(TUPLES[len(row)], row, strict=True))}
        dicts.append(row)
    names = dict.fromkeys(name for row in dicts for name in row)
    return pa.table({str(name): _column([row.get(name) for row in dicts]) for name in names})


def _is_path(item: Any) -> bool:
    return isinstance(item, str | os.PathLike)


def _column(values: Sequence[Any]) -> pa.Array:
    if any(isinstance(value, list | tuple) for value in values):
        lists = (value if isinstance(value, list | tuple) else [value] for value in values)
        return pa.array([list(map(_text, items)) for items in lists], pa.list_(pa.string()))
    return pa.array(map(_text, values), pa.string())


def _text(value: Any) -> str | None:
    """NaN and NaT are how pandas writes a blank cell, and beside one it turns the id 7 into 7.0."""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    if value is None or type(value).__name__ == "NAType" or value != value:
        return None
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value.isoformat() if isinstance(value, date) else str(value)
