"""An Arrow type for a column of Python values that loses none of them."""

import json
from typing import Any

import pyarrow as pa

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
