"""ComplEx (Trouillon et al., 2016). A vector's first half is real and its second half imaginary."""

from typing import Any

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from kglink.errors import InputError
from kglink.model.decoders.base import Decoder


class ComplEx(Decoder):
    """The real part of the sum of h r conj(t) over the dimensions. Each r starts at random, at `scale`."""

    kind = "complex"

    def __init__(self, scale: PositiveFloat = 1.0) -> None:
        super().__init__()
        self.scale = scale

    def build(self, relations: int, dim: int) -> None:
        self.relations = nn.Parameter(self.scale * torch.randn(relations, 2 * half_of(dim)))

    def start_as_identity(self) -> None:
        real, imaginary = self.relations.data.chunk(2, -1)
        real.fill_(1)
        imaginary.zero_()

    def queries(self, given: Tensor, relations: Tensor) -> Tensor:
        return multiply(given, self.relations.index_select(0, relations))

    def factors(self, vectors: Tensor) -> Tensor:
        return vectors.unflatten(1, (2, -1))

    def relation_factors(self) -> Tensor:
        return self.factors(self.relations)


def half_of(dim: int) -> int:
    if dim % 2:
        raise InputError(f"a decoder of complex numbers needs an even `dim` (got {dim})")
    return dim // 2


def multiply(left: Tensor, right: Tensor) -> Tensor:
    """[m, dim], [m, dim] -> [m, dim], number by complex number."""
    return _Product.apply(left, right)


class _Product(torch.autograd.Function):
    """Autograd would make twice as many passes, and a tensor for each."""

    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor) -> Tensor:
        ctx.save_for_backward(left, right)
        return _times(left, right, 1)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        left, right = ctx.saved_tensors
        return _times(gradients[0], right, -1), _times(gradients[0], left, -1)


def _times(left: Tensor, right: Tensor, sign: int) -> Tensor:
    """The product with `right`, or with its conjugate for the sign -1."""
    (a, b), (c, d) = left.chunk(2, -1), right.chunk(2, -1)
    result = left.unflatten(-1, (2, -1)) * c[..., None, :]
    result[..., 0, :].addcmul_(b, d, value=-sign)
    result[..., 1, :].addcmul_(a, d, value=sign)
    return result.flatten(-2)
