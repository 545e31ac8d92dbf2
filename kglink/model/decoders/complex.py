"""ComplEx (Trouillon et al., 2016). A vector's first half is real and its second half imaginary."""

import torch
from torch import Tensor, nn

from kglink.errors import InputError
from kglink.model.decoders.base import Decoder


class ComplEx(Decoder):
    """The real part of the sum of h r conj(t) over the dimensions."""

    kind = "complex"

    def build(self, relations: int, dim: int) -> None:
        self.relations = nn.Parameter(torch.randn(relations, 2 * half_of(dim)))

    def start_as_identity(self) -> None:
        real, imaginary = self.relations.data.chunk(2, -1)
        real.fill_(1)
        imaginary.zero_()

    def queries(self, given: Tensor, relations: Tensor) -> Tensor:
        return multiply(given, self.relations.index_select(0, relations))

    def factors(self, given: Tensor, relations: Tensor, answers: Tensor) -> list[Tensor]:
        return [squared_moduli(x) for x in (given, self.relations.index_select(0, relations), answers)]


def half_of(dim: int) -> int:
    if dim % 2:
        raise InputError(f"a decoder of complex numbers needs an even `dim` (got {dim})")
    return dim // 2


def multiply(left: Tensor, right: Tensor) -> Tensor:
    """[m, dim], [m, dim] -> [m, dim], number by complex number."""
    (a, b), (c, d) = left.chunk(2, -1), right.chunk(2, -1)
    return torch.cat([a * c - b * d, a * d + b * c], -1)


def squared_moduli(vectors: Tensor) -> Tensor:
    """[m, dim] -> [m, dim / 2]."""
    real, imaginary = vectors.square().chunk(2, -1)
    return real + imaginary
