"""The contract of an encoder."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
from torch import Tensor

from kglink.data.entities import Entities
from kglink.data.ragged import Ragged
from kglink.distributed.world import World
from kglink.errors import InputError
from kglink.model.component import Component
from kglink.model.sharded_table import Table


class Encoded(NamedTuple):
    """`vectors [n, dim]`, and optionally `states [n, length, width]` with their `mask [n, length]`."""

    vectors: Tensor
    states: Tensor | None = None
    mask: Tensor | None = None

    def at(self, rows: Tensor) -> "Encoded":
        states, mask = (None if part is None else part.index_select(0, rows) for part in self[1:])
        return Encoded(self.vectors.index_select(0, rows), states, mask)


class Encoder(Component):
    """Turns entities into vectors. Most define `build`, `prepare` and `forward`.

    `columns` are the columns that it reads; left empty, they become all but the id. Encoders with the same
    `share` use the weights of the first of them. A scorer picks encoders by `name`, by default their kind.
    """

    # The arguments that shape the weights, which encoders that share them take from the first.
    weight_arguments: ClassVar[tuple[str, ...]] = ()
    # Set under FSDP: the processes that must all call `forward` together, if need be on no entities.
    lockstep: World | None = None

    def __init__(
        self, columns: Sequence[str] = (), *, share: str | None = None, name: str | None = None
    ) -> None:
        super().__init__()
        self.columns = list(columns)
        self.share = share
        self.name = name or self.kind or type(self).__name__
        self.fitted: dict[str, Any] = {}
        self.aliases: dict[str, str] = {}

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

    def costs(self, inputs: Mapping[str, np.ndarray | Ragged]) -> np.ndarray | None:
        """The work [n] of encoding each entity, in tokens. By default the length of its longest input."""
        lengths = [column.lengths for column in inputs.values() if isinstance(column, Ragged)]
        return np.maximum.reduce(lengths) if lengths else None

    def save_files(self, folder: Path) -> None:
        """Write what the encoder needs beside its weights, such as a tokenizer."""

    def load_files(self, folder: Path) -> None:
        """Read what `save_files` wrote. A saved model calls this in place of `fit`."""

    def match(self, leader: "Encoder") -> None:
        """Get ready to share the weights of `leader`: as many columns as it has are known by its names."""
        if type(self) is not type(leader):
            raise InputError(f"share: {self.share!r} is a {leader.class_name()}, so this must be one too")
        for key in leader.weight_arguments:
            own, first = self.arguments.get(key), leader.arguments.get(key)
            if own not in (first, self.defaults().get(key)):
                raise InputError(f"{key}: must be {first!r} in all that share {self.share!r} (got {own!r})")
        if len(self.columns) == len(leader.columns) and self.columns != leader.columns:
            self.aliases, self.columns = dict(zip(leader.columns, self.columns, strict=True)), leader.columns

    def aliased(self, entities: Entities) -> Entities:
        """The entities with their columns named as this encoder knows them."""
        if not self.aliases:
            return entities
        columns = {alias: entities.column(name) for alias, name in self.aliases.items()}
        return replace(entities, table=pa.table({"": entities.ids} | columns), id_column="", name_column=None)

    def tie(self, leader: "Encoder") -> None:
        """Take on the weights of `leader` and all else that it has, but for this encoder's own arguments."""
        own = {"arguments", "columns", "aliases", "name", *self.arguments} - {*leader.weight_arguments}
        vars(self).update({key: value for key, value in vars(leader).items() if key not in own})


class TableEncoder(Encoder):
    """An encoder whose weights are a sharded `table`, made in `build`.

    Its `forward` gets two more inputs: `row_ids [k]`, as `rows_for` gave them, and those `rows [k, dim]`.
    """

    table: Table

    def rows_for(self, inputs: dict[str, Tensor]) -> Tensor:
        """The distinct rows [k] of the table that the entities need. There may be no entities."""
        raise NotImplementedError
