"""A learned vector for each entity."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field, PositiveFloat
from torch import Tensor

from kglink.data.entities import Entities
from kglink.model.encoders.base import TableEncoder
from kglink.model.sharded_table import Table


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

    def fit(self, entities: Sequence[Entities]) -> None:
        self.fitted = {"count": len(entities[0])}

    def build(self, dim: int) -> None:
        self.table = Table(self.fitted["count"], dim, self.scale)

    def rows_for(self, inputs: dict[str, Tensor]) -> Tensor:
        return inputs["ids"]

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        return inputs["rows"]
