"""From a step's encoded entities to its loss."""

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
from kglink.training.compiled import ComplexQueries, is_plain_complex, kernels_for
from kglink.training.fused import Penalty, fused_losses, products
from kglink.training.stacks import Stack, joined, stacks_of

SMALLEST_16_BIT_PRODUCT = 1 << 24  # Multiplications. Below this, casting costs more than it saves.

Vectors = dict[Any, Encoded]  # This process's own, under a view or a `Call.query`.
Pools = dict[View, Tensor]  # The candidates of all processes.


class QueryLosses(NamedTuple):
    """The `losses [sides, m]` of the queries of a stack."""

    stack: Stack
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

    def loss(self, batch: Batch, vectors: Vectors, pools: Pools) -> tuple[Tensor, list[QueryLosses]]:
        """This process's share of the step's mean loss, and each query's loss.

        Sums over the step's global count add up to its mean, however uneven the processes' shares are.
        """
        pairs = self.model.schema.pairs.values()
        queries = sum(batch.totals[pair.name] * len(pair.trained_sides) for pair in pairs)
        sums, details = [], []
        for stack in stacks_of(self.model, batch):
            losses = self._of_stack(stack, vectors, pools)
            if (weights := stack.extra("weight")) is not None:
                losses = losses * weights
            sums.append(losses.sum() * (stack.members[0].pair.weight / queries))
            details.append(QueryLosses(stack, losses.detach()))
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

    def _of_stack(self, stack: Stack, vectors: Vectors, pools: Pools) -> Tensor:
        """The losses [sides, m] of a stack's triples."""
        heads = vectors[stack.scorer.views[stack.members[0].pair.head]].vectors
        is_compiled = is_plain_complex(stack.scorer) and kernels_for(heads)  # Just faster.
        queries, positives, others = (self._compiled_queries if is_compiled else self._queries)(
            stack, vectors
        )
        return (self._against_pools(stack, queries, positives, pools) + others).view(len(stack.sides), -1)

    def _queries(self, stack: Stack, vectors: Vectors) -> tuple[Tensor, Tensor, Tensor]:
        """The queries [q, width], their answers' scores [q], and the other terms [q] of their losses."""
        scorer, decoder, (pair, number, _) = stack.scorer, stack.scorer.decoder, stack.members[0]
        head, relations, tail = stack.ends(vectors)

        # Both sides have the entities' penalty in common, and any loss of the decoder's further outputs.
        common = sum(self._penalty(scorer, decoder.factors(end.vectors)) for end in (head, tail))
        if (outputs := decoder.outputs(head, relations, tail)) is not None:
            further = scorer.loss.of_outputs(outputs, stack.batch.extras[pair.name])
            common = common if further is None else common + further

        queries, positives, others = [], [], []
        for side in stack.sides:
            given, answers = (head.vectors, tail.vectors) if side == "tail" else (tail.vectors, head.vectors)
            if scorer.query:
                given = vectors[pair.name, number, side].vectors
            queries.append(scorer.queries(given, relations, side))
            positives.append(scorer.score_each(queries[-1], scorer.candidates(answers)))
            of_relations = self._of_relations(scorer, scorer.directed(relations, side))
            others.append(given.new_zeros(len(given)) + common + of_relations)
        return joined(queries), joined(positives), joined(others)

    def _compiled_queries(self, stack: Stack, vectors: Vectors) -> tuple[Tensor, Tensor, Tensor]:
        entities, (heads, relations, tails) = stack.indexed(vectors)
        scorer, ends = stack.scorer, {"tail": (heads, tails), "head": (tails, heads)}
        asked = [
            torch.stack([ends[side][0], scorer.directed(relations, side), ends[side][1]], 1)
            for side in stack.sides
        ]
        queries, positives, penalties = ComplexQueries.apply(
            entities, scorer.decoder.relations, joined(asked), self.n3, self.l2
        )
        return queries, scorer.tempered(positives), penalties

    def _against_pools(self, stack: Stack, queries: Tensor, positives: Tensor, pools: Pools) -> Tensor:
        """queries [q, width], positives [q] -> [q]. All that ask for one pool are scored in one product."""
        (order, asked), scorer, precision = stack.by_pool(), stack.scorer, self.model.precision
        if order is not None:
            queries, positives = queries.index_select(0, order), positives.index_select(0, order)
        sizes, losses = [own.size for own in asked], []
        for (view, _, known), *own in zip(asked, queries.split(sizes), positives.split(sizes), strict=True):
            candidates, shifts = scorer.candidates(pools[view]), stack.batch.pools[view[0]].log_weights
            losses.append(query_losses(scorer, own[0], own[1], candidates, known, shifts, precision))
        return joined(losses) if order is None else joined(losses).index_select(0, order.argsort())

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
    precision = precision if in_16_bits else "fp32"
    if scorer.decoder.is_dot_product and type(scorer.loss) is Softmax and precision != "fp16":
        return fused_losses(scorer, queries, positives, candidates, known, shifts, precision)  # Just faster.

    if in_16_bits:
        negatives = products(scorer.tempered(queries), candidates, precision)
    else:
        negatives = scorer.score(queries, candidates)
    if shifts is not None:
        negatives = negatives + shifts
    negatives = negatives.index_put(tuple(known), negatives.new_full((), -torch.inf))
    return scorer.loss(positives, negatives)
