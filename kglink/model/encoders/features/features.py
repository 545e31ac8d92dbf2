"""An encoder of numbers, categories, lists of categories and ready-made vectors."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, Literal, get_args

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kglink.data.entities import Entities
from kglink.data.ragged import Ragged
from kglink.data.values.cells import DecimalMark
from kglink.errors import InputError, suggest
from kglink.model.encoders.base import Abilities, Encoder
from kglink.model.encoders.features.codes import OTHER, CategoryCode, NumberCode, VectorCode, Weights
from kglink.model.encoders.features.columns import FeatureColumn, Kind
from kglink.support.console import note

Code = NumberCode | CategoryCode | VectorCode
CODES: dict[str, type[Code]] = {
    "number": NumberCode,
    "category": CategoryCode,
    "multi": CategoryCode,
    "vector": VectorCode,
}
INITIAL_SCALE = 0.05  # of each output number: that of the other encoders, with which this one is summed


class Features(Encoder):
    """The sum of a learned vector for each column's value.

    Args:
        columns: Names, whose kinds are guessed, or `{name: number | category | multi | vector | auto}`.
        decimal: The decimal mark of numbers that are written as text. By default each column's cells tell.
        separator: What stands between a `multi` cell's values. By default the first of `| ; ,` to occur.
        bins: The number of quantile ranges that a number column is divided into.
        max_categories: A column's commonest values have a vector each; the rest, and unseen ones, share one.
    """

    kind = "features"

    def __init__(
        self,
        columns: Sequence[str] | Mapping[str, Literal[Kind, "auto"]] = (),
        *,
        decimal: DecimalMark | None = None,
        separator: str | None = None,
        bins: int = 16,
        max_categories: int = 10_000,
        share: str | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(list(columns), share=share, name=name)
        given = columns.items() if isinstance(columns, Mapping) else ()
        self.kinds = {column: kind for column, kind in given if kind != "auto"}
        for column, kind in self.kinds.items():
            if kind not in CODES:
                raise InputError(f"columns.{column}: unknown kind {kind!r}. {suggest(str(kind), CODES)}")
        if decimal not in (None, *get_args(DecimalMark)):
            raise InputError(f"decimal: must be '.' or ',' (got {decimal!r})")
        for key, value in {"bins": bins, "max_categories": max_categories}.items():
            if value < 1:
                raise InputError(f"{key}: must be at least 1 (got {value})")
        self.decimal, self.separator = decimal, separator
        self.bins, self.max_categories = bins, max_categories

    @property
    def abilities(self) -> Abilities:
        return Abilities(takes_text=False, states=False)

    def fit(self, entities: Sequence[Entities]) -> None:
        self.fitted = self._fit_columns(entities, iso_only=False)
        guesses = [f"{c['name']}: {c['kind']}" for c in self.fitted["columns"] if c["name"] not in self.kinds]
        if guesses:
            note(f"features of {entities[0].type} are read as {{{', '.join(guesses)}}}")

    def _fit_columns(self, entities: Sequence[Entities], iso_only: bool) -> dict[str, Any]:
        fitted = []
        for name in self.columns or entities[0].columns:
            column = FeatureColumn(name, entities)
            kind = self.kinds.get(name) or column.guess_kind(iso_only)
            fitted.append({"name": name, "kind": kind, "code": asdict(self._fit_code(column, kind))})
        return {"columns": fitted}

    def _fit_code(self, column: FeatureColumn, kind: str) -> Code:
        if kind == "number":
            return NumberCode.fit(column, self.decimal or column.guess_decimal(), self.bins)
        if kind == "vector":
            return VectorCode.fit(column, self.decimal or ".")
        separator = (self.separator or column.guess_separator()) if kind == "multi" else None
        return CategoryCode.fit(column, separator, self.max_categories)

    def _codes(self) -> list[tuple[str, Code]]:
        return [(item["name"], CODES[item["kind"]](**item["code"])) for item in self.fitted["columns"]]

    def count_weights(self, dim: int) -> tuple[int, int]:
        return dim * sum(c.width if isinstance(c, VectorCode) else c.rows for _, c in self._codes()), 0

    def build(self, dim: int) -> None:
        codes = [code for _, code in self._codes()]
        scale = INITIAL_SCALE / len(codes) ** 0.5
        tables = []
        for code in codes:
            if not isinstance(code, VectorCode):
                tables.append(scale * torch.randn(code.rows, dim))
            if isinstance(code, CategoryCode):
                tables[-1][OTHER] = 0  # training may never reach this row, and it should then add no noise
        width = sum(code.width for code in codes if isinstance(code, VectorCode))
        self.table = nn.Parameter(torch.cat(tables)) if tables else None
        self.projection = nn.Parameter(scale * torch.randn(width, dim)) if width else None

    def prepare(self, entities: Entities) -> dict[str, np.ndarray | Ragged]:
        """`rows` of the table with their `weights`, both ragged, and `vectors [n, width]`."""
        bags: list[Weights] = [{} for _ in range(len(entities))]
        vectors, first_row = [], 0
        for name, code in self._codes():
            column = FeatureColumn(name, [entities])
            if isinstance(code, VectorCode):
                vectors.append(code.encode(column))
                continue
            for bag, weights in zip(bags, code.encode(column), strict=True):
                # Sorted, so that lists with the same labels in another order are equal inputs, and tie.
                bag.update((first_row + row, weights[row]) for row in sorted(weights))
            first_row += code.rows
        inputs: dict[str, np.ndarray | Ragged] = {}
        if first_row:
            inputs["rows"] = Ragged.from_lists([list(bag) for bag in bags])
            inputs["weights"] = Ragged.from_lists([list(bag.values()) for bag in bags], np.float32)
        if vectors:
            inputs["vectors"] = np.concatenate(vectors, axis=1)
        return inputs

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        """rows and weights [n, length], vectors [n, width] -> [n, dim]. Padding has the weight 0."""
        parts = []
        if self.table is not None:
            weights = inputs["weights"].to(self.table.dtype)
            parts.append(F.embedding_bag(inputs["rows"], self.table, mode="sum", per_sample_weights=weights))
        if self.projection is not None:
            parts.append(inputs["vectors"].to(self.projection.dtype) @ self.projection)
        return sum(parts[1:], parts[0])

    def cache_key(self) -> Any:
        return {"version": 1}  # `fitted` holds every setting that `prepare` depends on


def fitted_by_first_release(encoder: Encoder, entities: Sequence[Entities]) -> dict[str, Any]:
    """What a fitted encoder has in a run of the first release, which took 31/01/2020 for a category."""
    return encoder._fit_columns(entities, iso_only=True) if type(encoder) is Features else encoder.fitted
