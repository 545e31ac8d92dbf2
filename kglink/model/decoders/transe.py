"""TransE (Bordes et al., 2013)."""

import torch
from torch import Tensor, nn

from kglink.model.decoders.distance import Distance


class TransE(Distance):
    """-|h + r - t|."""

    kind = "transe"

    def build(self, relations: int, dim: int) -> None:
        self.relations = nn.Parameter(torch.zeros(relations, dim))

    def queries(self, given: Tensor, relations: Tensor) -> Tensor:
        return given + self.relations.index_select(0, relations)
