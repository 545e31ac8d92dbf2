"""The loss of each query of a pair, for one scorer."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from kglink.model.encoders.base import Encoded
from kglink.model.precision import Precision, autocast
from kglink.model.scorer import Scorer
from kglink.schema import Side

SMALLEST_16_BIT_PRODUCT = 1 << 24  # Multiplications. Below this, casting costs more than it saves.


@dataclass(frozen=True)
class Objective:
    """`n3` and `l2` weigh the penalties, which a scorer that normalises its vectors does without."""

    precision: Precision
    n3: float
    l2: float

    def of_queries(
        self,
        scorer: Scorer,
        side: Side,
        given: Tensor,
        relations: Tensor,
        answers: Tensor,
        pool: Tensor,
        known: Tensor,
    ) -> Tensor:
        """given and answers [m, dim], relations [m], pool [n, dim], known [2, k] -> losses [m]."""
        queries = scorer.queries(given, relations, side)
        positives = scorer.score_each(queries, scorer.candidates(answers))
        losses = self._against_pool(scorer, queries, positives, scorer.candidates(pool), known)
        if (self.n3 or self.l2) and not scorer.normalize:
            for squares in scorer.decoder.factors(given, scorer.directed(relations, side), answers):
                if self.n3:
                    losses = losses + self.n3 * _SumOfCubes.apply(squares)
                if self.l2:
                    losses = losses + self.l2 * squares.sum(1)
        return losses

    def _against_pool(
        self, scorer: Scorer, queries: Tensor, positives: Tensor, candidates: Tensor, known: Tensor
    ) -> Tensor:
        count, is_large = len(queries), len(queries) * candidates.numel() >= SMALLEST_16_BIT_PRODUCT
        # Cosines differ only in their last bits before the temperature spreads them, so they keep all 32.
        if self.precision == "fp32" or scorer.normalize or not (is_large and scorer.decoder.is_dot_product):
            negatives = scorer.score(queries, candidates)
            return scorer.loss(
                positives, negatives.index_put(tuple(known), negatives.new_full((), -torch.inf))
            )
        # A CPU compiles a kernel for each new shape of a 16-bit product, and a GPU likes round sizes too.
        with autocast(queries.device, self.precision):
            negatives = scorer.score(_padded(queries, 32), _padded(candidates, 64))
        with torch.no_grad():  # In place and unseen by autograd, as a loss has no gradient at -inf.
            negatives[:, len(candidates) :] = -torch.inf
            negatives[known[0], known[1]] = -torch.inf
        return scorer.loss(_padded(positives, 32), negatives)[:count]

    def of_outputs(
        self, scorer: Scorer, heads: Encoded, relations: Tensor, tails: Encoded, extras: dict[str, Tensor]
    ) -> Tensor | float:
        """The further loss [m] of a decoder that has outputs."""
        outputs = scorer.decoder.outputs(heads, relations, tails)
        losses = None if outputs is None else scorer.loss.of_outputs(outputs, extras)
        return 0.0 if losses is None else losses


def _padded(rows: Tensor, multiple: int) -> Tensor:
    return torch.cat([rows, rows.new_zeros(-len(rows) % multiple, *rows.shape[1:])])


class _SumOfCubes(torch.autograd.Function):
    """squares [m, any] -> the sum [m] of their powers of 1.5, which `pow` computes ten times as slowly."""

    @staticmethod
    def forward(ctx: Any, squares: Tensor) -> Tensor:
        roots = squares.sqrt()
        ctx.save_for_backward(roots)
        return (squares * roots).sum(1)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        return ctx.saved_tensors[0] * (1.5 * gradients[0])[:, None]
