"""Reading one cell as a number, a category, a list or a vector.

A cell is text, or a typed value from Parquet or JSON; both forms of a value read the same. A cell that does
not fit raises `ValueError`, to which the caller adds its place.
"""

import ast
import json
import math
import re
from typing import Any, Literal

import numpy as np

from kglink.data.values.dates import days, is_date

DecimalMark = Literal[".", ","]

# Only where a number is expected: as a category, "NA" is Namibia.
NO_NUMBER = frozenset({"", "-", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n"})
_CURRENCY = re.compile(
    r"(?:US|AU|CA|NZ|HK|[ACRS])?\$|[¢£¥\u20a0-\u20c0]|USD|EUR|GBP|JPY|CNY|INR|CHF|CAD|AUD|SEK|NOK|DKK|PLN|BRL"
)


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    gap = rf"[{thousands}\s'\u2019]"
    grouped = rf"[1-9]\d{{0,2}}(?:{gap}\d{{2,3}})*{gap}\d{{3}}"  # groups of two are Indian: 12,34,567
    return re.compile(rf"([+-]?)\s*({grouped}|\d*)(?:[{decimal}](\d*))?([eE][+-]?\d+)?\s*(%?)")


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def is_blank(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or cell == [] or (isinstance(cell, float) and math.isnan(cell))


def is_missing(cell: Any) -> bool:
    """Whether a cell is blank, or one of the usual ways to write that a number is not known."""
    return is_blank(cell) or (isinstance(cell, str) and cell.strip().lower() in NO_NUMBER)


def number(cell: Any, decimal: DecimalMark = ".", day_first: bool | None = None) -> float:
    """`"$1,299.50"` -> 1299.5; a date -> days since 1970; a missing value -> NaN."""
    if is_missing(cell):
        return math.nan
    if is_date(cell):
        return days(cell, day_first)
    try:
        value = _written_number(cell, decimal) if isinstance(cell, str) else float(cell)
    except (TypeError, OverflowError):
        raise ValueError("is not a number") from None
    if not math.isfinite(value):
        raise ValueError("is not a finite number")
    return value


def _written_number(text: str, decimal: DecimalMark) -> float:
    text = _CURRENCY.sub(" ", text, count=1).replace("\N{MINUS SIGN}", "-").strip()
    if text.startswith("(") and text.endswith(")"):  # how accountants write a loss
        text = "-" + text[1:-1]
    match = _NUMBER[decimal].fullmatch(text)
    if not match or not (match[2] or match[3]):
        raise ValueError("is not a number")
    sign, whole, fraction, exponent, percent = match.groups("")
    digits = "".join(filter(str.isdigit, whole))
    return float(f"{sign}{digits}.{fraction}{exponent}") / (100 if percent else 1)


def readings(cell: Any, day_first: bool | None = None) -> dict[DecimalMark, float]:
    """The number that a cell is under each decimal mark that it can be read with."""
    found: dict[DecimalMark, float] = {}
    for decimal in (".", ","):
        try:
            found[decimal] = number(cell, decimal, day_first)
        except ValueError:
            continue
    return found


def category(cell: Any) -> str:
    """A cell as a label, empty for a blank one. 7, 7.0 and "7" are one label, and "007" is another."""
    if is_blank(cell):
        return ""
    if isinstance(cell, list | dict):
        raise ValueError("holds several values")
    text = str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
    return text.lower() if text.lower() in ("true", "false") else text


def as_list(cell: Any) -> list[Any] | None:
    """The items of a list, be it typed or written as JSON or Python would. None for any other cell."""
    if isinstance(cell, str) and cell.lstrip().startswith("["):
        for parse in (json.loads, ast.literal_eval):
            try:
                cell = parse(cell.strip())
                break
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return cell if isinstance(cell, list) else None


def categories(cell: Any, separator: str) -> list[str]:
    """`"drama| war"` or `["drama", "war"]` -> `["drama", "war"]`, each label once."""
    items = as_list(cell)
    if items is None:
        items = category(cell).split(separator)
    return list(dict.fromkeys(filter(None, map(category, items))))


def vector(cell: Any, decimal: DecimalMark = ".") -> np.ndarray:
    """`"[0.5, 1]"`, `"0.5 1"` or a list -> float32 [width]; a missing value -> [0]."""
    if is_missing(cell):
        return np.zeros(0, np.float32)
    if isinstance(cell, str):
        text = cell.strip().strip("[]()").replace(",", "." if decimal == "," else " ")
        cell = text.replace(";", " ").replace("|", " ").split()
    try:
        with np.errstate(over="ignore"):
            values = np.array(cell, np.float32)
    except (ValueError, TypeError, OverflowError):
        raise ValueError("is not a list of numbers") from None
    if values.ndim != 1 or not np.isfinite(values).all():
        raise ValueError("is not a list of finite numbers")
    return values
