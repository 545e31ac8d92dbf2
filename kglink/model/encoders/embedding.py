"""A learned vector for each entity."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from kglink.batching.batch import Attached
from kglink.batching.sampler import Share
from kglink.data.entities import Entities
from kglink.distributed.routes import Route
from kglink.model.encoders.base import Abilities, TableEncoder
from kglink.model.sharded_table import Table
from kglink.support.hashing import seed_of, uniform


class Embedding(TableEncoder):
    """An id vector for each entity, which starts at random with standard deviation `scale`.

    Where it is summed with other encoders, training leaves it out for a `dropout` share of each step's
    entities. They learn to do without it, as an entity that training never saw must.
    """

    kind = "embedding"

    def __init__(
        self,
        *,
        dropout: Annotated[float, Field(ge=0, le=1)] = 0.25,
        scale: PositiveFloat = 1e-3,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self.dropout, self.scale = dropout, scale

    @property
    def abilities(self) -> Abilities:
        rows = self.fitted.get("count", 0)
        return super().abilities._replace(by_id=True, table_rows=rows, takes_text=False)

    def fit(self, entities: Sequence[Entities]) -> None:
        self.fitted = {"count": len(entities[0])}

    def build(self, dim: int) -> None:
        self.table = Table(self.fitted["count"], dim, self.scale)

    def step_inputs(self, entities: Attached, share: Share, type: str) -> dict[str, Any]:
        """Which vectors are `kept` in a sum, and the rows' `route`, which would else take two collectives."""
        ids = entities.ids.numpy()
        draws = uniform(ids, seed_of(share.seed, "drop", share.number, type))
        inputs: dict[str, Any] = {"kept": torch.from_numpy(draws >= self.dropout)}
        if share.processes > 1 and entities.is_foreseen:
            inputs["route"] = Route.planned(ids, *_requests(share, type), share.rank, share.processes)
        return inputs

    def rows_for(self, inputs: dict[str, Tensor]) -> Tensor:
        return inputs["ids"]

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        return inputs["rows"]


def _requests(share: Share, type: str) -> tuple[np.ndarray, np.ndarray]:
    """The entities [k] of a type that all processes attach, and the process [k] that attaches each."""
    triples, ids, askers = share.triples, [], []
    for rank, provided in enumerate(share.candidates.get(type, [])):
        ids.append(provided)
        askers.append(np.full(len(provided), rank))
    has_type = np.array([[pair.head == type, pair.tail == type] for pair in share.schema.pairs.values()])
    rows, ends = has_type[triples.pairs].nonzero()
    return np.concatenate([*ids, triples.rows[rows, 2 * ends]], dtype=np.int64), np.concatenate(
        [*askers, share.owners[rows]]
    )
