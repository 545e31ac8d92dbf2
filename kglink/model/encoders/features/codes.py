"""What is learned from a column of features before training, and the inputs that it then gives.

A number, category or list becomes a few weighted rows of a small table. Row 0 of each column stands for a
missing value. Every field is a JSON value, so that a saved model can hold it.
"""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Any, Self

import numpy as np

from kglink.data.values import cells
from kglink.data.values.cells import DecimalMark
from kglink.data.values.dates import is_date
from kglink.errors import InputError
from kglink.model.encoders.features.columns import FeatureColumn
from kglink.support.console import warn

Weights = dict[int, float]

MISSING, OTHER = 0, 1
QUANTILE_SAMPLE = 100_000


def _advice(column: FeatureColumn, kind: str) -> str:
    return f"Correct the cell, or set the column's kind, as in `columns: {{{column.name}: {kind}}}`."


@dataclass(frozen=True)
class NumberCode:
    """A number lies between two of the column's quantiles, and mixes their rows.

    So skew and outliers do no harm, and the effect of a number need not be a straight line.
    """

    knots: list[float]
    decimal: DecimalMark
    dates: bool
    day_first: bool | None = None

    @classmethod
    def fit(cls, column: FeatureColumn, decimal: DecimalMark, bins: int) -> Self:
        dates = is_date(column.first_value())
        day_first = column.guess_day_first() if dates else None
        present = (value for value in cls._read(column, decimal, dates, day_first) if not math.isnan(value))
        sample = np.fromiter(islice(present, None, None, 1 + len(column) // QUANTILE_SAMPLE), float)
        if not len(sample):
            return cls([], decimal, dates, day_first)
        quantiles = np.quantile(sample, np.linspace(0, 1, bins + 1), method="nearest")
        return cls(np.unique(quantiles).tolist(), decimal, dates, day_first)

    @property
    def rows(self) -> int:
        return 1 + len(self.knots)

    def encode(self, column: FeatureColumn) -> list[Weights]:
        return [
            self._weights(value) for value in self._read(column, self.decimal, self.dates, self.day_first)
        ]

    def _weights(self, value: float) -> Weights:
        if math.isnan(value) or not self.knots:
            return {MISSING: 1.0}
        below = bisect_right(self.knots, value)  # knot i has row i + 1
        if below in (0, len(self.knots)):
            return {max(below, 1): 1.0}
        low, high = self.knots[below - 1], self.knots[below]
        part = (value - low) / (high - low)
        return {below: 1 - part, below + 1: part}

    @staticmethod
    def _read(
        column: FeatureColumn, decimal: DecimalMark, dates: bool, day_first: bool | None
    ) -> Iterator[float]:
        def parse(cell: Any) -> float:
            value = cells.number(cell, decimal, day_first)
            if is_date(cell) != dates and not math.isnan(value):  # the year 1999 is not day 1999
                raise ValueError("is not a date like the first cell" if dates else "is a date among numbers")
            return value

        mark = "" if dates else f" The decimal mark (`decimal`) is {decimal!r}."
        return column.read(parse, _advice(column, "category") + mark)


@dataclass(frozen=True)
class CategoryCode:
    """Each known label has a row, and all others share one. With a `separator`, a cell lists several."""

    labels: list[str]
    separator: str | None

    @classmethod
    def fit(cls, column: FeatureColumn, separator: str | None, limit: int) -> Self:
        counts: Counter[str] = Counter()
        for labels in cls._read(column, separator):
            counts.update(labels)
            if len(counts) > 100 * limit:  # labels this rare will not be kept, and only cost memory
                counts = Counter(dict(counts.most_common(50 * limit)))
        if len(counts) > max(100, 0.9 * counts.total()):
            warn(f"nearly every value of the feature {column.name!r} differs; `ngrams` suits free text")
        elif len(counts) > limit:
            warn(f"the feature {column.name!r} keeps its {limit} commonest values (`max_categories`)")
        return cls(sorted(label for label, _ in counts.most_common(limit)), separator)

    @property
    def rows(self) -> int:
        return 2 + len(self.labels)

    def encode(self, column: FeatureColumn) -> list[Weights]:
        found = (
            [self._row_of.get(label, OTHER) for label in labels] or [MISSING]
            for labels in self._read(column, self.separator)
        )
        # With these weights the sum of a long list's rows starts as large as one row.
        return [dict.fromkeys(rows, len(set(rows)) ** -0.5) for rows in found]

    @cached_property
    def _row_of(self) -> dict[str, int]:
        return {label: row for row, label in enumerate(self.labels, start=2)}

    @staticmethod
    def _read(column: FeatureColumn, separator: str | None) -> Iterator[list[str]]:
        if separator is not None:
            return column.read(partial(cells.categories, separator=separator), "Items must be plain values.")
        return ([label] if label else [] for label in column.read(cells.category, _advice(column, "multi")))


@dataclass(frozen=True)
class VectorCode:
    """Vectors are centred and given a length of about 1. One scale for all their numbers keeps angles."""

    mean: list[float]
    scale: float
    decimal: DecimalMark

    @classmethod
    def fit(cls, column: FeatureColumn, decimal: DecimalMark) -> Self:
        width = next(filter(None, map(len, cls._read(column, decimal, None))), 0)
        if not width:
            raise InputError(f"{column.tables[0].where(0)}: no entity has a vector in {column.name!r}")
        mean, squares = np.zeros(width), 0.0
        # Welford's update, which stays exact when the mean is far larger than the spread.
        for count, vector in enumerate(filter(len, cls._read(column, decimal, width)), start=1):
            offset = vector - mean
            mean += offset / count
            squares += float(offset @ (vector - mean))
        return cls(mean.tolist(), math.sqrt(squares / count) or 1.0, decimal)

    @property
    def width(self) -> int:
        return len(self.mean) + 1

    def encode(self, column: FeatureColumn) -> np.ndarray:
        """-> float32 [n, width]. The last number is 1 for a missing vector, whose others are 0."""
        mean, inputs = np.array(self.mean), np.zeros((len(column), self.width), np.float32)
        for row, vector in enumerate(self._read(column, self.decimal, len(mean))):
            if len(vector):
                inputs[row, :-1] = (vector - mean) / self.scale
            else:
                inputs[row, -1] = 1
        return inputs

    @staticmethod
    def _read(column: FeatureColumn, decimal: DecimalMark, width: int | None) -> Iterator[np.ndarray]:
        def parse(cell: Any) -> np.ndarray:
            vector = cells.vector(cell, decimal)
            if width and len(vector) not in (0, width):
                raise ValueError(f"has {len(vector)} numbers where the column's first vector has {width}")
            return vector

        return column.read(parse, _advice(column, "multi"))
