"""What decoders that score by distance have in common."""

from typing import Literal

import torch
from torch import Tensor

from kglink.distributed.devices import tf32
from kglink.model.decoders.base import Decoder

TINY = 1e-12  # Keeps the root's gradient finite at a distance of 0.


class Distance(Decoder):
    """Minus the distance from a query to a candidate. `norm` 2 is a matrix product; 1 runs in chunks."""

    tolerance = 2e-3  # Near 0, the root magnifies the rounding of the expanded square.

    def __init__(self, norm: Literal[1, 2] = 2) -> None:
        super().__init__()
        self.norm = norm

    def lengths(self, differences: Tensor) -> Tensor:
        """differences [m, dim] -> what the 1-norm sums [m, any]."""
        return differences.abs()

    def score_each(self, queries: Tensor, candidates: Tensor) -> Tensor:
        if self.norm == 1:
            return -self.lengths(queries - candidates).sum(-1)
        return -(queries - candidates).square().sum(-1).clamp(min=TINY).sqrt()

    def score(self, queries: Tensor, candidates: Tensor) -> Tensor:
        # |q|² - 2 q·c + |c|² cancels, which neither 16 bits nor TF32 survive.
        with torch.autocast(queries.device.type, enabled=False), tf32(queries.device, allowed=False):
            if self.norm == 1:
                return self.score_in_chunks(queries, candidates)
            squares = queries.square().sum(-1)[:, None] + candidates.square().sum(-1)
            return -torch.addmm(squares, queries, candidates.T, alpha=-2).clamp(min=TINY).sqrt()
