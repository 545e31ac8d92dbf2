"""DistMult (Yang et al., 2015)."""

import torch
from torch import Tensor, nn

from kglink.model.decoders.base import Decoder


class DistMult(Decoder):
    """The sum of h r t over the dimensions."""

    kind = "distmult"

    def build(self, relations: int, dim: int) -> None:
        self.relations = nn.Parameter(torch.randn(relations, dim))

    def start_as_identity(self) -> None:
        nn.init.ones_(self.relations)

    def queries(self, given: Tensor, relations: Tensor) -> Tensor:
        return given * self.relations.index_select(0, relations)

    def relation_factors(self) -> Tensor:
        return self.factors(self.relations)
