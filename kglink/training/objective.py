"""The loss of each query of a pair, for one scorer."""

from dataclasses import dataclass

import torch
from torch import Tensor

from kglink.model.encoders.base import Encoded
from kglink.model.precision import Precision, autocast
from kglink.model.scorer import Scorer
from kglink.schema import Side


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
        candidates = scorer.candidates(pool)
        # Cosines differ only in their last bits before the temperature spreads them, so they keep all 32.
        with autocast(pool.device, "fp32" if scorer.normalize else self.precision):
            negatives = scorer.score(queries, candidates)
        negatives = negatives.index_put((known[0], known[1]), negatives.new_full((), -torch.inf))
        losses = scorer.loss(positives, negatives)
        if (self.n3 or self.l2) and not scorer.normalize:
            for squares in scorer.decoder.factors(given, scorer.directed(relations, side), answers):
                if self.n3:
                    losses = losses + self.n3 * _SumOfCubes.apply(squares)
                if self.l2:
                    losses = losses + self.l2 * squares.sum(1)
        return losses

    def of_outputs(
        self, scorer: Scorer, heads: Encoded, relations: Tensor, tails: Encoded, extras: dict[str, Tensor]
    ) -> Tensor | float:
        """The further loss [m] of a decoder that has outputs."""
        outputs = scorer.decoder.outputs(heads, relations, tails)
        losses = None if outputs is None else scorer.loss.of_outputs(outputs, extras)
        return 0.0 if losses is None else losses


class _SumOfCubes(torch.autograd.Function):
    """squares [m, any] -> the sum [m] of their powers of 1.5, which `pow` computes ten times as slowly."""

    @staticmethod
    def forward(ctx: torch.autograd.function.FunctionCtx, squares: Tensor) -> Tensor:
        roots = squares.sqrt()
        ctx.save_for_backward(roots)
        return (squares * roots).sum(1)

    @staticmethod
    def backward(ctx: torch.autograd.function.FunctionCtx, *gradients: Tensor) -> Tensor:
        return ctx.saved_tensors[0] * (1.5 * gradients[0])[:, None]  # type: ignore[attr-defined]
