"""The loss of each query of a pair, for one scorer."""

from dataclasses import dataclass

import torch
from torch import Tensor

from kglink.model.encoders.base import Encoded
from kglink.model.losses import Softmax
from kglink.model.precision import Precision, autocast
from kglink.model.scorer import Scorer
from kglink.schema import Side
from kglink.training.fused import ROUND_CANDIDATES, ROUND_QUERIES, Penalty, SoftmaxOfProducts, padded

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
        log_weights: Tensor | None = None,
    ) -> Tensor:
        """given and answers [m, dim], relations [m], pool [n, dim], known [2, k], log_weights [n] -> [m]."""
        shifts = log_weights if isinstance(scorer.loss, Softmax) else None
        queries = scorer.queries(given, relations, side)
        positives = scorer.score_each(queries, scorer.candidates(answers))
        losses = self._against_pool(scorer, queries, positives, scorer.candidates(pool), known, shifts)
        return losses + self._of_relations(scorer, scorer.directed(relations, side))

    def of_entities(self, scorer: Scorer, heads: Tensor, tails: Tensor) -> Tensor | float:
        """heads and tails [m, dim] -> their penalty [m], which is the same for both sides."""
        return sum(self._penalty(scorer, scorer.decoder.factors(vectors)) for vectors in (heads, tails))

    def _of_relations(self, scorer: Scorer, relations: Tensor) -> Tensor | float:
        if (factors := scorer.decoder.relation_factors()) is None:
            return 0.0
        if len(factors) > len(relations):
            return self._penalty(scorer, factors.index_select(0, relations))
        each = self._penalty(scorer, factors)
        return each.index_select(0, relations) if isinstance(each, Tensor) else each

    def _penalty(self, scorer: Scorer, factors: Tensor) -> Tensor | float:
        return (
            Penalty.apply(factors, self.n3, self.l2) if (self.n3 or self.l2) and not scorer.normalize else 0.0
        )

    def _against_pool(
        self,
        scorer: Scorer,
        queries: Tensor,
        positives: Tensor,
        candidates: Tensor,
        known: Tensor,
        shifts: Tensor | None,
    ) -> Tensor:
        count, is_large = len(queries), len(queries) * candidates.numel() >= SMALLEST_16_BIT_PRODUCT
        # Cosines differ only in their last bits before the temperature spreads them, so they keep all 32.
        if self.precision == "fp32" or scorer.normalize or not (is_large and scorer.decoder.is_dot_product):
            negatives = scorer.score(queries, candidates)
            negatives = negatives if shifts is None else negatives + shifts
            return scorer.loss(
                positives, negatives.index_put(tuple(known), negatives.new_full((), -torch.inf))
            )
        if self.precision == "bf16" and type(scorer.loss) is Softmax:
            return SoftmaxOfProducts.apply(
                positives - scorer.loss.margin, scorer.tempered(queries), candidates, known, shifts
            )
        with autocast(queries.device, self.precision):
            negatives = scorer.score(padded(queries, ROUND_QUERIES), padded(candidates, ROUND_CANDIDATES))
        if shifts is not None:
            negatives = negatives + padded(shifts, ROUND_CANDIDATES, negatives.dtype)
        with torch.no_grad():  # In place and unseen by autograd, as a loss has no gradient at -inf.
            negatives[:, len(candidates) :] = -torch.inf
            negatives.index_put_(tuple(known), negatives.new_full((), -torch.inf))
        return scorer.loss(padded(positives, ROUND_QUERIES), negatives)[:count]

    def of_outputs(
        self, scorer: Scorer, heads: Encoded, relations: Tensor, tails: Encoded, extras: dict[str, Tensor]
    ) -> Tensor | float:
        """The further loss [m] of a decoder that has outputs."""
        outputs = scorer.decoder.outputs(heads, relations, tails)
        losses = None if outputs is None else scorer.loss.of_outputs(outputs, extras)
        return 0.0 if losses is None else losses
