"""From a step's encoded entities to its loss."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from kglink.batching.batch import Batch
from kglink.batching.exchange import exchange
from kglink.model.calls import ANCHOR, Call, seed_dropout
from kglink.model.encoders.base import Encoded
from kglink.model.link_model import LinkModel
from kglink.model.losses import Softmax
from kglink.model.precision import Precision
from kglink.model.scorer import Scorer, View
from kglink.schema import Pair, Side
from kglink.training.fused import Penalty, fused_losses, products

SMALLEST_16_BIT_PRODUCT = 1 << 24  # Multiplications. Below this, casting costs more than it saves.

Vectors = dict[Any, Encoded]  # This process's own, under a view or a `Call.query`.
Pools = dict[View, Tensor]  # The candidates of all processes.


class QueryLosses(NamedTuple):
    """The `losses [m]` of some of this process's queries, with their `relations [m]`."""

    pair: str
    side: Side
    relations: Tensor
    losses: Tensor


class Objective:
    """`n3` and `l2` weigh the penalties, which a scorer that normalises its vectors does without."""

    def __init__(self, model: LinkModel, n3: float = 0.0, l2: float = 0.0) -> None:
        self.model, self.n3, self.l2 = model, n3, l2
        self.views = [*dict.fromkeys(v for _, scorer in model.each_scorer() for v in scorer.views.values())]

    def exchange(self, batch: Batch, encoded: dict[Call, Encoded]) -> tuple[Vectors, Pools]:
        """Sum the encoders of each view, and exchange the candidates among the processes. Collective."""
        own: Vectors = {view: self._sum(view, batch, encoded) for view in self.views}
        own |= {call.query: Encoded(e.vectors) for call, e in encoded.items() if call.query or call == ANCHOR}
        tensors: dict = {(key, place): each[place] for key, each in own.items() for place in (0, 1)}
        pools = {(view, 0): batch.pools[view[0]] for view in self.views if view[0] in batch.pools}
        tensors, candidates = exchange(self.model.world, tensors, pools)
        seed_dropout(self.model.world.device, batch.seed)  # For the decoders.
        own = {key: Encoded(tensors[key, 0], tensors[key, 1], each.mask) for key, each in own.items()}
        return own, {view: rows for (view, _), rows in candidates.items()}

    def loss(
        self, batch: Batch, vectors: Vectors, pools: Pools, part: int = 0, parts: int = 1
    ) -> tuple[Tensor, list[QueryLosses]]:
        """This process's share of the step's mean loss, and each query's loss: for one `part` of its triples.

        Sums over the step's global count add up to its mean, however uneven the processes' shares are.
        """
        pairs = self.model.schema.pairs.values()
        queries = sum(batch.totals[pair.name] * len(pair.trained_sides) for pair in pairs)
        sums, details = [], []
        for pair in pairs:
            count = len(batch.pairs[pair.name])
            rows = slice(count * part // parts, count * (part + 1) // parts)
            if rows.start == rows.stop:
                continue
            scorers = range(len(self.model.scorers[pair.name]))
            by_scorer = [self._of_scorer(batch, pair, number, rows, vectors, pools) for number in scorers]
            for side, first, *others in zip(pair.trained_sides, *by_scorer, strict=True):
                losses = sum(others, first)
                if (weights := batch.extras[pair.name].get("weight")) is not None:
                    losses = losses * weights[rows]
                sums.append(losses.sum() * (pair.weight / queries))
                details.append(QueryLosses(pair.name, side, batch.pairs[pair.name][rows, 1], losses.detach()))
        # Without triples the loss is 0. It still hangs on the candidates, as the others send their gradients.
        return torch.stack(sums or [next(iter(pools.values()))[:0].sum()]).sum(), details

    def _sum(self, view: View, batch: Batch, encoded: dict[Call, Encoded]) -> Encoded:
        """The sum of a view's encoders, with the states of the first that has any."""
        (type, names), parts = view, []
        for name in names:
            part = encoded[Call(type, name)]
            if len(names) > 1 and self.model.encoders[type][name].abilities.by_id:
                part = Encoded(part.vectors * batch.per_step[Call(type, name)]["kept"][:, None])
            parts.append(part)
        vectors = sum((part.vectors for part in parts[1:]), parts[0].vectors)
        return next((part for part in parts if part.states is not None), parts[0])._replace(vectors=vectors)

    def _of_scorer(
        self, batch: Batch, pair: Pair, number: int, rows: slice, vectors: Vectors, pools: Pools
    ) -> Iterator[Tensor]:
        """For each side, the losses [m] that one scorer gives some rows of the batch's triples of a pair."""
        scorer = self.model.scorers[pair.name][number]
        decoder, (heads, relations, tails) = scorer.decoder, batch.pairs[pair.name][rows].T
        ends = [vectors[scorer.views[type]] for type in (pair.head, pair.tail)]
        if not decoder.has_outputs:
            ends = [Encoded(end.vectors) for end in ends]
        head, tail = ends[0].at(heads), ends[1].at(tails)

        # Both sides have the entities' penalty in common, and any loss of the decoder's further outputs.
        common = sum(self._penalty(scorer, decoder.factors(end.vectors)) for end in (head, tail))
        if (outputs := decoder.outputs(head, relations, tail)) is not None:
            extras = {name: column[rows] for name, column in batch.extras[pair.name].items()}
            if (further := scorer.loss.of_outputs(outputs, extras)) is not None:
                common = common + further

        for side in pair.trained_sides:
            given, answers = (head.vectors, tail.vectors) if side == "tail" else (tail.vectors, head.vectors)
            if scorer.query:
                given = vectors[pair.name, number, side].vectors[rows]
            known, type = batch.known[pair.name, side], pair.answer_type(side)
            if len(relations) < len(batch.pairs[pair.name]):
                known = known[:, (known[0] >= rows.start) & (known[0] < rows.stop)]
                known = torch.stack([known[0] - rows.start, known[1]])
            queries = scorer.queries(given, relations, side)
            positives = scorer.score_each(queries, scorer.candidates(answers))
            candidates = scorer.candidates(pools[scorer.views[type]])
            shifts = batch.pools[type].log_weights
            losses = query_losses(scorer, queries, positives, candidates, known, shifts, self.model.precision)
            yield losses + self._of_relations(scorer, scorer.directed(relations, side)) + common

    def _of_relations(self, scorer: Scorer, relations: Tensor) -> Tensor | float:
        if (factors := scorer.decoder.relation_factors()) is None:
            return 0.0
        if len(factors) > len(relations):
            return self._penalty(scorer, factors.index_select(0, relations))
        each = self._penalty(scorer, factors)
        return each.index_select(0, relations) if isinstance(each, Tensor) else each

    def _penalty(self, scorer: Scorer, factors: Tensor) -> Tensor | float:
        is_penalised = (self.n3 or self.l2) and not scorer.normalize
        return Penalty.apply(factors, self.n3, self.l2) if is_penalised else 0.0


def query_losses(
    scorer: Scorer,
    queries: Tensor,
    positives: Tensor,
    candidates: Tensor,
    known: Tensor,
    log_weights: Tensor | None,
    precision: Precision,
) -> Tensor:
    """queries [m, width], positives [m], candidates [n, width], known [2, k], log_weights [n] -> [m]."""
    shifts = log_weights if isinstance(scorer.loss, Softmax) else None
    is_large = len(queries) * candidates.numel() >= SMALLEST_16_BIT_PRODUCT
    # Cosines differ only in their last bits before the temperature spreads them, so they keep all 32.
    in_16_bits = precision != "fp32" and is_large and scorer.decoder.is_dot_product and not scorer.normalize
    if in_16_bits and precision == "bf16" and type(scorer.loss) is Softmax:
        return fused_losses(scorer, queries, positives, candidates, known, shifts)  # The same, but faster.

    if in_16_bits:
        negatives = products(scorer.tempered(queries), candidates, precision)
    else:
        negatives = scorer.score(queries, candidates)
    if shifts is not None:
        negatives = negatives + shifts
    negatives = negatives.index_put(tuple(known), negatives.new_full((), -torch.inf))
    return scorer.loss(positives, negatives)
