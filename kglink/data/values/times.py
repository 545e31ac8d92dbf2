"""The time of a link. It is one float64: a number as it was given, or a date as its days since 1970."""

import math
from datetime import UTC, date, datetime, timedelta
from numbers import Real
from typing import Any

import numpy as np

from kglink.data.values import cells, dates
from kglink.errors import InputError
from kglink.schema import TimeKind

EXACT_BELOW = 2**53
TOO_LARGE = "is too large to be kept exactly. If it counts nanoseconds, save it in microseconds, or as a date"
EXAMPLES: dict[TimeKind, str] = {"numbers": "a number", "dates": "a date such as 2020-01-31"}
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# A zone, or rounding, can push a date out of the years 1 to 9999, which are all that Python can write.
FIRST_DAY, LAST_SECOND = -719_162, 2_932_897 - 1 / 86_400


def read_time(value: Any, kind: TimeKind) -> float:
    """A time that a person gives, as text, a number, a date or a datetime. A date alone is its midnight."""
    try:
        found, time = time_of(value)
    except ValueError as error:
        raise InputError(f"the time {value!r:.80} {error}.") from None
    if found != kind:
        raise InputError(
            f"the time {value!r:.80} does not fit: this graph's times are {kind}. Give {EXAMPLES[kind]}."
        )
    return time


def spell_time(time: float, kind: TimeKind) -> str:
    """The text that `read_time` reads as this time. Dates are in UTC."""
    time = float(time)
    if kind == "numbers" or not math.isfinite(time):
        return str(int(time)) if time.is_integer() else repr(time)
    moment = (EPOCH + timedelta(days=min(max(time, FIRST_DAY), LAST_SECOND))).replace(tzinfo=None)
    return moment.date().isoformat() if time.is_integer() else moment.isoformat(" ")


def time_of(
    cell: Any, decimal: cells.DecimalMark | None = None, day_first: bool | None = None
) -> tuple[TimeKind, float]:
    """A cell's kind of time, and its value. `decimal` and `day_first` are what its column has shown.

    A cell that does not fit raises `ValueError`, to which the caller adds its place.
    """
    if isinstance(cell, np.datetime64):
        cell = cell.astype("datetime64[us]").item()
    if isinstance(cell, bool) or not isinstance(cell, str | Real | date | None):
        raise ValueError("is neither a number nor a date")
    if cell != cell or cells.is_missing(cell):  # pandas' NaT is a date that differs from itself.
        raise ValueError("is blank")
    if dates.is_date(cell):
        return "dates", dates.days(cell, day_first)
    readings = cells.readings(cell)
    if not readings:
        raise ValueError(f"is neither a number nor a date. {dates.REWRITE}")
    if decimal is not None and decimal not in readings:
        raise ValueError("has another decimal mark than the column's other numbers")
    if decimal is None and "," in str(cell) and len(set(readings.values())) > 1:
        either = " or ".join(f"{value:g}" for value in readings.values())
        raise ValueError(f"may be {either}. Write it without the comma")
    time = readings[decimal or next(iter(readings))]
    if abs(time) >= EXACT_BELOW:
        raise ValueError(TOO_LARGE)
    return "numbers", time + 0.0  # The sum turns -0.0 into 0.0.
