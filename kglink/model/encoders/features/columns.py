"""Reading a whole column of features, a slice at a time, and guessing how it is written."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import filterfalse
from typing import Any, Literal, TypeVar

from kglink.data.entities import Entities
from kglink.data.values import cells, dates
from kglink.data.values.cells import DecimalMark
from kglink.errors import InputError
from kglink.support.console import warn

Kind = Literal["number", "category", "multi", "vector"]
T = TypeVar("T")

SLICE = 2048  # entities whose cells are Python objects at one time
SAMPLE = 1000  # cells that a guess looks at; every cell is then checked against it
SEPARATORS = ("|", ";", ",")


@dataclass(frozen=True)
class FeatureColumn:
    """The column `name` of one or more entity tables."""

    name: str
    tables: Sequence[Entities]

    def __len__(self) -> int:
        return sum(map(len, self.tables))

    def slices(self) -> Iterator[tuple[Entities, int, list[Any]]]:
        """A table, a row, and the cells from there on. A slice of the table would touch every column."""
        for table in self.tables:
            column = table.column(self.name)
            for start in range(0, len(table), SLICE):
                yield table, start, column.slice(start, SLICE).to_pylist()

    def read(self, parse: Callable[[Any], T], advice: str = "") -> Iterator[T]:
        """`parse(cell)` of each entity. Its `ValueError` becomes an `InputError` that ends in `advice`."""
        for table, start, values in self.slices():
            for row, cell in enumerate(values, start):
                try:
                    yield parse(cell)
                except ValueError as error:
                    raise self._error(table, row, f"{error}. {advice}") from None

    def first_value(self) -> Any:
        """The first cell that is not missing, or None."""
        return next(filterfalse(cells.is_missing, self.read(lambda cell: cell)), None)

    def guess_kind(self, iso_only: bool = False) -> Kind:
        """The kind that most cells have. Reading the column as that kind then reports the others.

        With `iso_only`, a date in any other spelling than 2020-01-31 is mere text.
        """
        sample = self._sample()
        if _most(sample, dates.is_iso if iso_only else dates.is_date):
            return self._kind_of_dates(sample)
        if _most(sample, lambda cell: not dates.is_date(cell) and cells.readings(cell)):
            # A leading zero marks a code, such as a postal one, whose size means nothing.
            is_code = any(isinstance(cell, str) and re.fullmatch(r"0\d+", cell.strip()) for cell in sample)
            return "category" if is_code else "number"
        if _are_vectors(sample):
            return "vector"
        return "multi" if _are_lists(sample) else "category"

    def _kind_of_dates(self, sample: list[Any]) -> Kind:
        day_first = self.guess_day_first()
        for cell in filter(dates.is_date, sample):
            try:
                dates.days(cell, day_first)
            except dates.UnclearDateError as error:
                warn(f"the feature {self.name!r} is read as categories, not as dates: {cell!r} {error}.")
                return "category"
            except ValueError:
                break  # Reading the column names the cell's place.
        return "number"

    def guess_day_first(self) -> bool | None:
        return dates.day_first(self.read(lambda cell: cell))

    def guess_separator(self) -> str:
        return _separator(self._sample())

    def guess_decimal(self) -> DecimalMark:
        """The mark that the first telling cell has: "1,5" and "1,234.5" tell, "1,234" does not."""
        doubt: tuple[Entities, int, str] | None = None
        has_plain_numbers = False
        for part, start, values in self.slices():
            for row, cell in enumerate(values, start):
                if not isinstance(cell, str) or cells.is_missing(cell):
                    continue
                if "." not in cell and "," not in cell:
                    has_plain_numbers = True
                    continue
                found = cells.readings(cell)
                if len(found) == 1:
                    return next(iter(found))
                if len(set(found.values())) == 2 and (doubt is None or "," in cell):
                    doubt = part, row, cell
        if doubt is None:
            return "."
        part, row, cell = doubt
        # Dollars and pounds are written with a point, and so is a column printed to three places throughout.
        if re.match(r"\s*[-(]?[$£]", cell) or ("." in cell and not has_plain_numbers):
            return "."
        either = " or ".join(f"{value:g}" for value in cells.readings(cell).values())
        advice = 'Set `decimal: "."` or `decimal: ","` on the features encoder.'
        raise self._error(part, row, f"may be {either}, and no other cell tells which. {advice}")

    def _sample(self) -> list[Any]:
        """About `SAMPLE` cells that hold a value, from all over the column."""
        quota = math.ceil(SAMPLE * SLICE / max(len(self), SLICE))
        sample: list[Any] = []
        for _, _, values in self.slices():
            present = [cell for cell in values if not cells.is_missing(cell)]
            sample += present[:: max(1, len(present) // quota)]
        return sample

    def _error(self, part: Entities, row: int, problem: str) -> InputError:
        cell = repr(part.column(self.name)[row].as_py())
        shown = cell if len(cell) <= 60 else cell[:57] + "..."
        return InputError(f"{part.where(row)}, column {self.name!r}: {shown} {problem}".rstrip())


def _most(sample: list[Any], test: Callable[[Any], Any]) -> bool:
    values = [cell for cell in sample if not isinstance(cell, bool)]  # as text, true and false are labels
    return bool(values) and 2 * sum(bool(test(cell)) for cell in values) >= len(sample)


def _are_vectors(sample: list[Any]) -> bool:
    vectors = []
    for cell in sample:
        with suppress(ValueError):
            vectors.append(cells.vector(cell))
    if 2 * len(vectors) <= len(sample):
        return False
    # Whole numbers are labels, such as ids, where their lists differ in length or are written "3|17".
    if any((vector % 1).any() for vector in vectors):
        return True
    return len(set(map(len, vectors))) == 1 and not any("|" in cell for cell in _texts(sample))


def _are_lists(sample: list[Any]) -> bool:
    if _most(sample, cells.as_list):
        return True
    separator, texts = _separator(sample), set(_texts(sample))
    if not any(separator in text for text in texts):
        return False
    # A comma also stands in "Paris, France". It separates labels only if the parts recur between cells.
    parts = {part.strip() for text in texts for part in text.split(separator)}
    return separator == "|" or len(parts) <= len(texts)


def _separator(sample: list[Any]) -> str:
    texts = _texts(sample)
    return next((mark for mark in SEPARATORS if any(mark in text for text in texts)), SEPARATORS[0])


def _texts(sample: list[Any]) -> list[str]:
    return [cell for cell in sample if isinstance(cell, str) and cells.as_list(cell) is None]
