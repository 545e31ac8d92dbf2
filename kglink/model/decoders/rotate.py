"""RotatE (Sun et al., 2019)."""

import torch
from torch import Tensor, nn

from kglink.model.decoders.complex import half_of, multiply
from kglink.model.decoders.distance import TINY, Distance


class RotatE(Distance):
    """-|h r - t|, where each complex number of r has the modulus 1. The weights are their angles."""

    kind = "rotate"

    def build(self, relations: int, dim: int) -> None:
        self.relations = nn.Parameter(torch.empty(relations, half_of(dim)).uniform_(-torch.pi, torch.pi))

    def start_as_identity(self) -> None:
        nn.init.zeros_(self.relations)

    def queries(self, given: Tensor, relations: Tensor) -> Tensor:
        angles = self.relations.index_select(0, relations)
        return multiply(given, torch.cat([angles.cos(), angles.sin()], -1))

    def lengths(self, differences: Tensor) -> Tensor:
        real, imaginary = differences.square().chunk(2, -1)
        return (real + imaginary).clamp(min=TINY).sqrt()
