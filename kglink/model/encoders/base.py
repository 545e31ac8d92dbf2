"""The contract of an encoder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from kglink.data.entities import Entities
from kglink.data.ragged import Ragged
from kglink.model.component import Component


class Encoded(NamedTuple):
    """`vectors [n, dim]`, and optionally `states [n, length, width]` with their `mask [n, length]`."""

    vectors: Tensor
    states: Tensor | None = None
    mask: Tensor | None = None


class Encoder(Component):
    """Turns entities into vectors. Its methods are called in the order in which they stand here.

    `columns` are the columns that it reads; left empty, they become all but the id. Encoders with the same
    `share` use the weights of the first of them. A scorer picks encoders by `name`, by default their kind.
    """

    def __init__(
        self, columns: Sequence[str] = (), *, share: str | None = None, name: str | None = None
    ) -> None:
        super().__init__()
        self.columns = list(columns)
        self.share = share
        self.name = name or self.kind or type(self).__name__
        self.fitted: dict[str, Any] = {}

    def fit(self, entities: Sequence[Entities]) -> None:
        """Learn what training does not, such as scales, and keep it in `self.fitted` as JSON values.

        `entities` has an item for each type that shares these weights, its columns named as this encoder's.
        A saved model restores `fitted` and does not call this.
        """

    def build(self, dim: int) -> None:
        """Make the weights, for vectors of `dim` numbers."""

    def prepare(self, entities: Entities) -> dict[str, np.ndarray | Ragged]:
        """The inputs of some entities, a row for each. It runs once, a few thousand entities at a time."""
        return {"ids": entities.index}

    def forward(self, inputs: dict[str, Tensor]) -> Tensor | Encoded:
        """Rows of the prepared inputs -> vectors [n, dim], with n >= 1.

        A `Ragged` input `x` arrives as `x [n, length]`, padded with 0, and `x_mask [n, length]`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define forward(inputs)")

    def cache_key(self) -> Any:
        """JSON values that, with `columns` and `fitted`, decide what `prepare` returns.

        With a key the inputs are kept in the cache for later runs; with None they are prepared each run.
        """
        return None

    def save_files(self, folder: Path) -> None:
        """Write what the encoder needs beside its weights, such as a tokenizer."""

    def load_files(self, folder: Path) -> None:
        """Read what `save_files` wrote. A saved model calls this in place of `fit`."""
