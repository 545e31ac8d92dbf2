"""A dot product, as in dense retrieval."""

import torch
from torch import Tensor, nn

from kglink.model.decoders.base import Decoder


class Dot(Decoder):
    """(h + r) · t, where r starts at 0: each relation can favour some candidates whatever the query."""

    kind = "dot"

    def build(self, relations: int, dim: int) -> None:
        self.relations = nn.Parameter(torch.zeros(relations, dim))

    def queries(self, given: Tensor, relations: Tensor) -> Tensor:
        return given + self.relations.index_select(0, relations)
