"""The Arrow types of cells: strings for ids, and for other values a type that loses none of them."""

import json
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kglink.errors import InputError

SCALARS = {
    frozenset(): pa.string(),
    frozenset({"str"}): pa.string(),
    frozenset({"bool"}): pa.bool_(),
    frozenset({"int"}): pa.int64(),
    frozenset({"long"}): pa.int64(),
    frozenset({"int", "long"}): pa.int64(),
    frozenset({"float"}): pa.float64(),
    frozenset({"int", "float"}): pa.float64(),
}
SIGNIFICANT_BITS = {16: 11, 32: 24, 64: 53}


def as_ids(column: pa.Array | pa.ChunkedArray, where: str = "a column of ids") -> pa.StringArray:
    """Cells [n] -> trimmed strings [n], null where blank. `where` leads the message of an `InputError`."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_floating(column.type):
        column = _float_ids(column, where)
    try:
        ids = pc.utf8_trim_whitespace(column.cast(pa.string()))
    except pa.ArrowException:
        raise InputError(f"{where}: an id must be text or a number, not {column.type}") from None
    blank = pc.equal(ids, "")
    if pc.any(blank).as_py():
        ids = pc.if_else(blank, None, ids)
    return ids.combine_chunks() if isinstance(ids, pa.ChunkedArray) else ids


def _float_ids(column: pa.Array | pa.ChunkedArray, where: str) -> pa.Array | pa.ChunkedArray:
    """pandas turns a column of integers into floats when a cell is missing: 7.0 is the id 7, NaN is none."""
    numbers = column.cast(pa.float64())
    numbers = pc.if_else(pc.is_nan(numbers), None, numbers)
    largest = pc.max(pc.abs(numbers)).as_py() or 0
    if largest >= 2 ** SIGNIFICANT_BITS[column.type.bit_width]:
        raise InputError(
            f"{where}: the id {largest:.0f} is held as a floating-point number, which has lost its last "
            "digits. Save the column as integers or text."
        )
    whole = pc.floor(numbers)
    integers = whole.cast(pa.int64()).cast(pa.string())
    return pc.if_else(pc.equal(whole, numbers), integers, column.cast(pa.string()))


class Kinds:
    """The kinds of value seen in a column. Where no one type holds them all exactly, they become text."""

    def __init__(self) -> None:
        self.cells: set[str] = set()
        self.items: set[str] = set()

    def add(self, value: Any) -> None:
        if value is not None:
            self.cells.add(_kind(value))
        if isinstance(value, list):
            self.items.update(_kind(item) for item in value if item is not None)

    @property
    def is_mixed(self) -> bool:
        return frozenset(self.items if self.cells == {"list"} else self.cells) not in SCALARS

    def note(self, column: str) -> str:
        return f"no one type holds all values of the column {column!r}, so they are read as text"

    def array(self, values: list[Any]) -> pa.Array:
        """Some of the values that were added, in the type that suits all of them."""
        if "list" not in self.cells:
            values = [as_text(value) for value in values] if self.is_mixed else values
            return pa.array(values, SCALARS.get(frozenset(self.cells), pa.string()))
        if self.is_mixed:
            lists = (value if value is None or isinstance(value, list) else [value] for value in values)
            values = [items and [as_text(item) for item in items] for items in lists]
        return pa.array(values, pa.list_(pa.string() if self.is_mixed else SCALARS[frozenset(self.items)]))


def as_text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def _kind(value: Any) -> str:
    """The name of a value's type, but `long` for an integer that no float holds and `huge` past 64 bits."""
    if type(value) is int and abs(value) >= 2**53:
        return "long" if abs(value) < 2**63 else "huge"
    return type(value).__name__
