"""Reading a cell as a date, in the usual spellings. A cell that does not fit raises `ValueError`."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime
from typing import Any

from dateutil import parser

DAY_SECONDS = 86_400

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY, _WEEKDAY = r"\d\d?(?:st|nd|rd|th)?", r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = r"(?:(?:T|,? +)\d\d?:\d\d.{0,30})?"
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ].+)?")
_YEAR_FIRST = re.compile(rf"\d{{4}}([-/.])\d\d?\1\d\d?{_TIME}")
_YEAR_LAST = re.compile(
    r"(?!\d\.\d\d?\.\d\d$|\d\d\.\d\.\d\d$)"  # 1.2.10 is a version.
    rf"(?P<one>\d\d?)(?P<mark>[-/.])(?P<two>\d\d?)(?P=mark)(?P<year>\d{{4}}|\d\d){_TIME}"
)
_IN_WORDS = re.compile(
    rf"{_WEEKDAY}(?:{_DAY}\.?[- /]{_MONTH}|{_MONTH}[- /]{_DAY}),?[- /](?P<year>\d{{4}}|\d\d){_TIME}",
    re.IGNORECASE,
)
REWRITE = "Write dates as 2020-01-31"


class UnclearDateError(ValueError):
    """The cell is written like a date, but does not say which one."""


def is_date(cell: Any) -> bool:
    """Whether a cell is a date, or is written like one."""
    if not isinstance(cell, str):
        return isinstance(cell, date)
    text, forms = cell.strip(), (_ISO, _YEAR_FIRST, _YEAR_LAST, _IN_WORDS)
    # Every cell of a column of numbers is asked, and has at most one mark.
    return not text.replace(".", "", 1).isdigit() and any(form.fullmatch(text) for form in forms)


def is_iso(cell: Any) -> bool:
    return is_date(cell) and bool(_ISO.fullmatch(str(cell).strip()))


def day_first(cells: Iterable[Any]) -> bool | None:
    """Whether the day stands before the month, by the first cell that tells, as 31/01/2020 does."""
    for cell in cells:
        match = _YEAR_LAST.fullmatch(cell.strip()) if isinstance(cell, str) else None
        if match and max(int(match["one"]), int(match["two"])) > 12:
            return int(match["one"]) > 12
    return None


def days(cell: Any, is_day_first: bool | None = None) -> float:
    """The days since 1970 of a cell for which `is_date` holds. A time without a zone is in UTC."""
    text = str(cell).strip()
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = _parse(text, is_day_first)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / DAY_SECONDS


def _parse(text: str, is_day_first: bool | None) -> datetime:
    numeric = _YEAR_LAST.fullmatch(text)
    if (match := numeric or _IN_WORDS.fullmatch(text)) and len(match["year"]) == 2:
        raise UnclearDateError(f"has no century. {REWRITE}")
    if numeric:
        own = day_first([text])
        if None not in (own, is_day_first) and own != is_day_first:
            raise ValueError("has its day and month in another order than the column's other dates")
        is_day_first = is_day_first if own is None else own
        # No country writes the month first with points.
        if is_day_first is None and (numeric["mark"] == "." or int(numeric["one"]) == int(numeric["two"])):
            is_day_first = True
        if is_day_first is None:
            raise UnclearDateError(f"may have its day or its month first, and no other cell tells. {REWRITE}")
    try:
        # The parser would swap a month above 12 with the day.
        if (month := re.match(r"\d{4}[-/.](\d+)", text)) and int(month[1]) > 12:
            raise ValueError
        return parser.parse(text, dayfirst=bool(numeric and is_day_first), tzinfos=_zone)
    except UnclearDateError:
        raise
    except (ValueError, OverflowError):
        raise ValueError("is not a date that exists") from None


def _zone(name: str | None, offset: int | None) -> int | None:
    """Left to itself, the parser would read a zone's name by this machine's own zone."""
    if name and offset is None:
        raise UnclearDateError(f"names its time zone, where an offset such as +01:00 is needed. {REWRITE}")
    return offset
