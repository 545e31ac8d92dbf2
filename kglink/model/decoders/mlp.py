"""A query network that is conditioned on the relation."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from kglink.model.decoders.base import Decoder


class MLP(Decoder):
    """(h + f(h, r)) · t, where f has one layer of `hidden` units, by default twice `dim`.

    The relation scales and shifts those units. f starts at 0, so a pretrained encoder starts as it is.
    """

    kind = "mlp"

    def __init__(self, hidden: PositiveInt | None = None) -> None:
        super().__init__()
        self.hidden = hidden

    def build(self, relations: int, dim: int) -> None:
        hidden = self.hidden or 2 * dim
        self.inner, self.outer = nn.Linear(dim, hidden), nn.Linear(hidden, dim, bias=False)
        self.relations = nn.Parameter(0.5 * torch.randn(relations, 2 * hidden))
        nn.init.zeros_(self.outer.weight)

    def adagrad_weights(self) -> list[Tensor]:
        return []  # Its relations steer the network's units, and learn at the network's pace.

    def queries(self, given: Tensor, relations: Tensor) -> Tensor:
        scale, shift = self.relations.index_select(0, relations).chunk(2, -1)
        return given + self.outer(nn.functional.gelu(self.inner(given) * (1 + scale) + shift))
