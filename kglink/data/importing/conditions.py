"""The conditions of `where`, and the cells that meet them."""

import math
import re
from contextlib import suppress
from datetime import date
from typing import Annotated, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator, Field, StrictFloat, StrictInt, field_validator, model_validator

from kglink.data.store import is_list
from kglink.data.tables import Rows
from kglink.data.values import cells, dates
from kglink.data.values.cells import DecimalMark
from kglink.errors import InputError, suggest
from kglink.support.settings import Settings

Value = StrictInt | StrictFloat | str
EXACT_BELOW = 2**53
SEEN_VALUES = 1000
PLAIN_NUMBER = r"^-?\d+(\.\d+)?$"
CODE = r"^[-+]?0\d"  # A leading zero marks an id: 007 is not 7.


def _value(value: Any) -> Any:
    """YAML's booleans and Python's dates are spelled as a table spells them."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, bool):
        return str(value).lower()
    return value.isoformat() if isinstance(value, date) else value


class Range(Settings):
    """Numbers or dates from `min` to `max`, both included."""

    min: Value | None = None
    max: Value | None = None

    @field_validator("min", "max", mode="before")
    @classmethod
    def _check_bound(cls, bound: Any) -> Any:
        bound = _value(bound)
        try:
            if bound is not None and math.isnan(cells.number(bound)):
                raise ValueError("is not a number")
        except ValueError as error:
            raise ValueError(f"{bound!r:.80} {error}. Give a number, or a date such as 2020-01-31") from None
        return bound

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        bounds = [bound for bound in (self.min, self.max) if bound is not None]
        if not bounds:
            raise ValueError("give `min`, `max` or both")
        if dates.is_date(bounds[0]) != dates.is_date(bounds[-1]):
            raise ValueError("`min` and `max` must both be numbers, or both be dates")
        if self.limits[0] > self.limits[1]:
            raise ValueError("`min` is above `max`")
        return self

    @property
    def of_dates(self) -> bool:
        return dates.is_date(self.min) or dates.is_date(self.max)

    @property
    def limits(self) -> tuple[float, float]:
        """A date without a time stands for its whole day."""
        low = -math.inf if self.min is None else cells.number(self.min)
        high = math.inf if self.max is None else cells.number(self.max)
        is_day = dates.is_date(self.max) and ":" not in str(self.max)
        return low, math.nextafter(high + 1, high) if is_day else high


def _condition(value: Any) -> Any:
    if isinstance(value, dict | Range):
        return value
    return [_value(item) for item in (value if isinstance(value, list | tuple) else [value])]


Condition = Annotated[Annotated[list[Value], Field(min_length=1)] | Range, BeforeValidator(_condition)]
Where = dict[str, Condition]


def cell_texts(rows: Rows, column: str) -> pa.Array:
    """The cells as text, null where blank. A list reads `a|b`, as it does in a delimited file."""
    values = rows[column]
    if is_list(values.type):
        with suppress(pa.ArrowException):
            values = pc.binary_join(values.cast(pa.list_(pa.string())), "|")
    elif pa.types.is_floating(values.type):  # However large, as these are no ids.
        values = pc.if_else(pc.is_nan(values), None, values).cast(pa.string())
    return rows.with_column(column, values).ids(column)


class Matcher:
    """Tests one column of a table against its condition, batch by batch, and keeps count."""

    def __init__(self, column: str, wanted: list[Value] | Range, key: str) -> None:
        self.column, self.wanted, self.key = column, wanted, f"{key}.where"
        self.unmatched = list(dict.fromkeys(wanted)) if isinstance(wanted, list) else []
        self.seen: set[str] = set()
        self.blank = 0
        self._decimal: DecimalMark | None = None
        self._day_first: bool | None = None

    def matches(self, rows: Rows) -> np.ndarray:
        """Whether each row [n] meets the condition. Each distinct cell is judged once."""
        encoded = cell_texts(rows, self.column).dictionary_encode()
        texts, places = encoded.dictionary, encoded.indices.fill_null(-1).to_numpy()
        if len(self.seen) < SEEN_VALUES:
            self.seen.update(texts[:SEEN_VALUES].to_pylist())
        kind = rows.table[self.column].type
        try:
            if isinstance(self.wanted, Range):
                numbers = np.append(self._numbers(texts, self.wanted), np.nan)[places]
                self.blank += int(np.isnan(numbers).sum())
                low, high = self.wanted.limits
                return (low <= numbers) & (numbers <= high)
            is_typed = pa.types.is_floating(kind) or pa.types.is_decimal(kind) or pa.types.is_integer(kind)
            return np.append(self._listed(texts, self.wanted, is_typed), False)[places]
        except _CellError as error:
            place = next(rows.cite(self.column, places == texts.index(error.text).as_py()))
            raise InputError(f"{self.key}: {place} in column {self.column!r} {error.problem}.") from None

    def hints(self) -> list[str]:
        """A sentence for each of the first listed values that no row has."""
        seen = sorted(self.seen)
        return [f"No {self.column!r} is {v!r}. {suggest(str(v), seen)}" for v in self.unmatched[:3]]

    def _listed(self, texts: pa.Array, wanted: list[Value], is_typed: bool) -> np.ndarray:
        """A number matches however it is written. Text matches only itself, as it may be an id."""
        spellings: dict[str, list[Value]] = {}
        numbers: dict[float, list[Value]] = {}
        for value in wanted:
            text = str(value)
            for spelling in (text, text.title(), text.upper()) if text in ("true", "false") else (text,):
                spellings.setdefault(spelling, []).append(value)
            is_number = not isinstance(value, str) or (is_typed and re.match(PLAIN_NUMBER, text))
            if is_number and not re.match(CODE, text) and abs(float(value)) < EXACT_BELOW:
                numbers.setdefault(float(value), []).append(value)

        found = pc.is_in(texts, pa.array(spellings, pa.string())).to_numpy(zero_copy_only=False)
        met = {value for text in texts.filter(found).to_pylist() for value in spellings[text]}
        if numbers:
            values = self._written_numbers(texts, list(numbers))
            equal = np.isin(values, list(numbers))
            met |= {value for number in np.unique(values[equal]) for value in numbers[number]}
            found = found | equal
        self.unmatched = [value for value in self.unmatched if value not in met]
        return found

    def _written_numbers(self, texts: pa.Array, wanted: list[float]) -> np.ndarray:
        """texts [n] -> float64 [n], NaN for what is no number, or is a code such as `007`."""
        is_number = pc.match_substring_regex(texts, r"^[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?$")
        texts = pc.if_else(pc.and_not(is_number, pc.match_substring_regex(texts, CODE)), texts, None)
        values, others = self._plain_numbers(texts)
        for place, text in others.items():
            readings = cells.readings(text)
            if self._is_unclear(text, readings) and not set(wanted).isdisjoint(readings.values()):
                raise _unclear(text, readings)
            values[place] = readings.get(self._decimal or ".", next(iter(readings.values()), np.nan))
        return values

    def _numbers(self, texts: pa.Array, wanted: Range) -> np.ndarray:
        """texts [n] -> float64 [n], NaN for a missing value. Any other cell must be like the bounds."""
        if wanted.of_dates:
            values, others = np.empty(len(texts)), dict(enumerate(texts.to_pylist()))
        else:
            values, others = self._plain_numbers(texts)
        if self._day_first is None:
            self._day_first = dates.day_first(others.values())
        low, high = wanted.limits
        for place, text in others.items():
            if not cells.is_missing(text) and dates.is_date(text) != wanted.of_dates:
                kind = "a date" if wanted.of_dates else "a number"
                raise _CellError(text, f"is not {kind}, so it cannot be compared with {kind}")
            readings = {} if wanted.of_dates else cells.readings(text)
            if self._is_unclear(text, readings) and len({low <= n <= high for n in readings.values()}) > 1:
                raise _unclear(text, readings)
            try:
                values[place] = cells.number(text, self._decimal or ".", self._day_first)
            except ValueError as error:
                raise _CellError(text, str(error)) from None
        return values

    def _plain_numbers(self, texts: pa.Array) -> tuple[np.ndarray, dict[int, str]]:
        """The numbers [n] that Arrow can read at once, and the other texts by their places."""
        is_plain = pc.match_substring_regex(texts, PLAIN_NUMBER)
        if self._decimal is None:
            marked = texts.filter(pc.match_substring_regex(texts, "[.,]"))
            telling = (found for text in marked if len(found := cells.readings(text.as_py())) == 1)
            self._decimal = next((mark for found in telling for mark in found), None)
        if self._decimal == ",":  # A point then separates thousands.
            is_plain = pc.and_not(is_plain, pc.match_substring(texts, "."))
        values = (
            pc.if_else(is_plain, texts, None).cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
        )
        places = np.flatnonzero(pc.invert(is_plain).fill_null(False))
        return values, dict(zip(places.tolist(), texts.take(places).to_pylist(), strict=True))

    def _is_unclear(self, text: str, readings: dict[DecimalMark, float]) -> bool:
        return self._decimal is None and "," in text and len(set(readings.values())) > 1


class _CellError(Exception):
    def __init__(self, text: str, problem: str) -> None:
        self.text, self.problem = text, problem


def _unclear(text: str, readings: dict[DecimalMark, float]) -> _CellError:
    either = " or ".join(f"{value:g}" for value in readings.values())
    return _CellError(text, f"may be {either}, and no other cell tells which. Save it without the comma")
