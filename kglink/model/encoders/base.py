"""The contract of an encoder."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from kglink.batching.batch import Attached
from kglink.batching.collate import Inputs
from kglink.batching.sampler import Share
from kglink.data.entities import Entities
from kglink.data.graph import Graph
from kglink.data.ragged import Ragged
from kglink.distributed.world import World
from kglink.errors import InputError, KglinkError
from kglink.model.component import Component
from kglink.model.precision import Precision
from kglink.model.sharded_table import Table


class Encoded(NamedTuple):
    """`vectors [n, dim]`, and optionally `states [n, length, width]` with their `mask [n, length]`."""

    vectors: Tensor
    states: Tensor | None = None
    mask: Tensor | None = None

    def at(self, rows: Tensor) -> "Encoded":
        states, mask = (None if part is None else part.index_select(0, rows) for part in self[1:])
        return Encoded(self.vectors.index_select(0, rows), states, mask)


class Abilities(NamedTuple):
    """What an encoder can do. The rest of kglink asks for these, and never for the encoder's class."""

    by_id: bool = False  # It knows an entity by its number alone, and so cannot encode a new one.
    table: Table | None = None  # Its sharded table, once it is built,
    table_rows: int = 0  # and that table's length, once it is fitted.
    backbone: Any = None  # A pretrained Hugging Face model, trained at the `transformer` learning rate.
    fine_tuned: bool = False  # Whether the backbone is trained. Then FSDP shards it, and it can read queries.
    activations: int = 0  # The numbers that its backward pass keeps for each token.
    dim: int = 0  # The length of vector that suits it, if any does.
    negatives: int | None = None  # How many uniform negatives are worth their cost, if that is high.
    takes_text: bool = True  # Whether a new entity's text may be put into one of its columns.
    max_tokens: int = 0  # Where it cuts a text off, if it does. It then counts those in `truncated`.
    states: bool = True  # Whether `forward` may return token states.
    head: Any = None  # Pretrained layers after the backbone, which are trained at its rate but not sharded.
    reads_links: bool = False  # It is a `Neighbours`: it reads the links, and the other encoders' vectors.


class Encoder(Component):
    """Turns entities into vectors. Most define `build`, `prepare` and `forward`.

    `columns` are the columns that it reads; left empty, they become all but the id. Encoders with the same
    `share` use the weights of the first of them. A scorer picks encoders by `name`, by default their kind.
    """

    # The arguments that shape the weights, which encoders that share them take from the first.
    weight_arguments: ClassVar[tuple[str, ...]] = ()
    # Set under FSDP: the processes that must all call `forward` together, if need be on no entities.
    lockstep: World | None = None
    # Set before `fit` when a run is resumed: the `fitted` values with which its backbone began.
    fitted_before: dict[str, Any] | None = None
    tokens_read = tokens_padded = 0  # An encoder that pads may count these up, for the dashboards.

    def __init__(
        self, columns: Sequence[str] = (), *, share: str | None = None, name: str | None = None
    ) -> None:
        super().__init__()
        self.columns = list(columns)
        self.share = share
        self.name = name or self.kind or type(self).__name__
        self.fitted: dict[str, Any] = {}
        self.aliases: dict[str, str] = {}

    @property
    def abilities(self) -> Abilities:
        return Abilities()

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

    def step_inputs(self, entities: Attached, share: Share, type: str) -> dict[str, Any]:
        """Further inputs that depend on a training step, as tensors with a row for each of the `entities`.

        The collate calls this with the `ids` and prepared `inputs` of this process's entities of a `type`.
        `share` is the step's plan: key any random draw by its `seed` and `number`, and by an entity's id, so
        that it is the same on any number of processes. Outside of training, `forward` does without these.
        """
        return {}

    def forward(self, inputs: dict[str, Tensor]) -> Tensor | Encoded:
        """Rows of the prepared inputs -> vectors [n, dim], with n >= 1.

        A `Ragged` input `x` arrives as `x [n, length]`, padded with 0, and `x_mask [n, length]`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define forward(inputs)")

    def checked_call(self, inputs: dict[str, Any], dim: int) -> Encoded:
        """Inputs for n entities -> fp32 vectors [n, dim]. For none, `forward` runs only in lockstep."""
        first = next(iter(inputs.values()))
        if not len(first) and not self.lockstep:
            return Encoded(torch.zeros(0, dim, device=first.device))
        output = self(inputs)
        encoded = output if isinstance(output, Encoded) else Encoded(output)
        if encoded.vectors.shape != (len(first), dim):
            raise KglinkError(
                f"{type(self).__name__}.forward gave vectors of shape {list(encoded.vectors.shape)} "
                f"for {len(first)} entities and dim {dim}"
            )
        return encoded._replace(vectors=encoded.vectors.float())

    def cached_outputs(self, entities: Entities, graph: Graph, world: World, precision: Precision) -> Inputs:
        """Inputs to use in place of the prepared ones, if a part of the work can be done once and for all."""
        return {}

    def count_weights(self, dim: int) -> tuple[int, int]:
        """How many dense weights are trained, and how many are fixed. It is fitted, but maybe not built."""
        return sum(weight.numel() for weight in self.parameters()), 0

    def truncated(self, texts: list[str]) -> int:
        return 0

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

    @property
    def abilities(self) -> Abilities:
        return Abilities(table=vars(self).get("table"), states=False)

    def checked_call(self, inputs: dict[str, Any], dim: int) -> Encoded:
        """Collective, as it first fetches the rows: by the `route` of `step_inputs`, if that planned one."""
        row_ids = self.rows_for(inputs)
        rows = self.table.fetch(row_ids, inputs.get("route"))
        return super().checked_call(inputs | {"row_ids": row_ids, "rows": rows}, dim)

    def rows_for(self, inputs: dict[str, Tensor]) -> Tensor:
        """The distinct rows [k] of the table that the entities need. There may be no entities."""
        raise NotImplementedError
