"""Id vectors for entities that have links, but had none in training. See docs/new-links.md.

Such a vector takes a few steps down the softmax loss of its own links, with all else fixed. Every process
does the same in float64, and no entity's result depends on the others that are folded in with it.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from kglink.data.history.moments import recall
from kglink.data.history.snapshot import Snapshot
from kglink.distributed.patched import Patch
from kglink.model.scorer import Scorer
from kglink.ranking.catalogue import ModelCatalogue, Patches
from kglink.ranking.exact_scores import chunks
from kglink.schema import Pair, Side
from kglink.support.hashing import seed_of

STEPS, FIRST_STEP, MOMENTUM = 12, 0.4, 0.5  # The first step is that share of a trained vector's length.
MOST_LINKED, DRAWN = 1024, 1024  # A pool of these stands for all candidates.
OTHER_QUERIES = 256
AT_ONCE, KEPT = 256, 100_000
LossOf = Callable[[Tensor], Tensor]  # The vectors [n, dim] of the entities -> a part of their loss.


class Pool(NamedTuple):
    """`candidates [n, width]`, and the log [n] of how many entities each stands for."""

    candidates: Tensor
    log_counts: Tensor

    def log_totals(self, scorer: Scorer, queries: Tensor) -> Tensor:
        """queries [m, width] -> the log [m] of the softmax's denominator."""
        parts = queries.split(4 * AT_ONCE)
        return torch.cat(
            [(scorer.score(own, self.candidates) + self.log_counts).logsumexp(1) for own in parts]
        )


def fold_in(catalogue: ModelCatalogue, graph: Snapshot) -> Patches:
    """The vectors of all such entities of a snapshot. Collective."""
    patches = Patches()
    for type, encoder in catalogue.model.each_encoder():
        if encoder.abilities.by_id and (patch := Folding(catalogue, graph, type, encoder.name).patch()):
            patches[type, encoder.name] = patch
    return patches


class Folding:
    """For the encoder `name` of one type."""

    def __init__(self, catalogue: ModelCatalogue, graph: Snapshot, type: str, name: str) -> None:
        self.catalogue, self.graph, self.type, self.name = catalogue, graph, type, name
        self.device = catalogue.world.device
        # A role is a scorer in which the type asks for one side, or answers the queries for the other.
        # Where it passes messages too, its links reach it that way.
        self.roles: list[tuple[Pair, Side, Scorer]] = [
            (pair, side, scorer)
            for pair in graph.schema.pairs.values()
            for side in ("tail", "head")
            for scorer in catalogue.scorers[pair.name]
            if pair.given_type(side) == type and name in scorer.views[type][1] and scorer.query is None
            if not any((type, other) in catalogue.model.link_readers() for other in scorer.views[type][1])
        ]

    def patch(self) -> Patch | None:
        links = np.concatenate([np.empty((0, 4), np.int64), *map(self._links, range(len(self.roles)))])
        if not len(links := np.unique(links, axis=0)):
            return None
        ids, starts = np.unique(links[:, 0], return_index=True)
        groups, kept = (
            np.split(links, starts[1:]),
            self.catalogue.folding.setdefault((self.type, self.name), {}),
        )
        if len(kept) > KEPT + len(ids):
            kept.clear()
        new = [own for own in groups if own.tobytes() not in kept]
        for chunk in chunks(len(new), AT_ONCE):
            vectors = self._descend(np.concatenate(new[chunk]))
            kept |= {own.tobytes(): vector for own, vector in zip(new[chunk], vectors, strict=True)}
        return Patch(ids, torch.stack([kept[own.tobytes()] for own in groups]))

    def _links(self, role: int) -> np.ndarray:
        """[k, 4]: an entity without training links, the role, a relation, and an entity that has a vector."""
        (pair, side, scorer), catalogue = self.roles[role], self.catalogue
        triples = pair.both_ways(self.graph.further[pair.name])
        own, relations, others = triples.T[:: 1 if side == "tail" else -1]
        type, names = scorer.views[pair.answer_type(side)]
        is_read = any(not catalogue.model.encoders[type][name].abilities.by_id for name in names)
        counts = ~catalogue.seen(self.type, own) & (is_read | catalogue.seen(type, others))
        return np.stack([own, np.full(len(own), role), relations, others], 1, dtype=np.int64)[counts]

    def _descend(self, links: np.ndarray) -> Tensor:
        """Steps of falling length, each straight downhill. The vector grows no longer than a trained one."""
        ids, rows = np.unique(links[:, 0], return_inverse=True)
        losses = [
            loss
            for role in range(len(self.roles))
            for loss in self._losses(role, ids, rows[links[:, 1] == role], links[links[:, 1] == role, 2:])
        ]
        trained = self._sample(self.type)[0][-DRAWN:]
        length = self._fetch(self.type, (self.name,), trained).norm(dim=1).median()
        vectors = torch.zeros(len(ids), self.catalogue.model.dim, dtype=torch.float64, device=self.device)
        heading = torch.zeros_like(vectors)
        for step in range(STEPS):
            with torch.enable_grad():
                vectors.requires_grad_()
                parts = (torch.autograd.grad(loss(vectors), vectors)[0] for loss in losses)
                gradient = sum(parts, torch.zeros_like(heading))
            heading = MOMENTUM * heading + F.normalize(gradient, dim=1, eps=1e-30)
            vectors = vectors.detach() - FIRST_STEP * length * (1 - step / STEPS) * F.normalize(
                heading, dim=1
            )
            vectors = vectors.renorm(2, 0, float(length))
        return vectors.float()

    def _losses(self, role: int, ids: np.ndarray, rows: np.ndarray, links: np.ndarray) -> Iterator[LossOf]:
        """Of k links in one role: `rows [k]` of `ids`, and `links [k, 2]` of a relation and an entity."""
        pair, side, trained = self.roles[role]
        scorer, back = self.catalogue.in_float64(trained), pair.opposite(side)
        rest = self._fetch(self.type, tuple(n for n in trained.views[self.type][1] if n != self.name), ids)
        others = self._vectors(trained, pair.answer_type(side), links[:, 1])
        own, relations = self._moved(rows), self._moved(links[:, 0])
        if side in pair.trained_sides and len(rows):
            asked, copies = torch.stack([own, relations]).unique(dim=1, return_inverse=True)
            pool, answers = self._pool(trained, pair.answer_type(side)), scorer.candidates(others)

            def asking(vectors: Tensor) -> Tensor:
                queries = scorer.queries((vectors + rest)[asked[0]], asked[1], side)
                totals = pool.log_totals(scorer, queries)[copies]
                return F.softplus(totals - scorer.score_each(queries[copies], answers)).sum()

            yield asking
        if back in pair.trained_sides:
            queries = scorer.queries(others, relations, back)
            totals = self._pool(trained, self.type).log_totals(scorer, queries)
            drawn, their_totals, weight = self._kept((role, "queries"), lambda: self._other_queries(role))

            def answering(vectors: Tensor) -> Tensor:
                candidates = scorer.candidates(vectors + rest)
                missed = F.softplus(totals - scorer.score_each(queries, candidates[own])).sum()
                return missed + weight * F.softplus(scorer.score(drawn, candidates) - their_totals).sum()

            yield answering

    def _other_queries(self, role: int) -> tuple[Tensor, Tensor, float]:
        """Training would also push the vector away from the queries that it does not answer.

        These are some of them [m, width], their log totals [m, 1], and how many each stands for.
        """
        pair, side, trained = self.roles[role]
        triples, scorer = self.graph.whole.triples(pair.name, "train"), self.catalogue.in_float64(trained)
        count = min(OTHER_QUERIES, len(triples))
        drawn = triples[np.random.default_rng(seed_of("fold in")).choice(len(triples), count, replace=False)]
        given = self._vectors(trained, pair.answer_type(side), drawn[:, 2 if side == "tail" else 0])
        queries = scorer.queries(given, self._moved(drawn[:, 1]), pair.opposite(side))
        return (
            queries,
            self._pool(trained, self.type).log_totals(scorer, queries)[:, None],
            len(triples) / max(count, 1),
        )

    def _pool(self, scorer: Scorer, type: str) -> Pool:
        def make() -> Pool:
            ids, counts = self._sample(type)
            candidates = self.catalogue.in_float64(scorer).candidates(self._vectors(scorer, type, ids))
            return Pool(candidates, torch.from_numpy(np.log(counts)).to(self.device))

        return self._kept((scorer, type), make)

    def _sample(self, type: str) -> tuple[np.ndarray, np.ndarray]:
        """The most linked of a type's trained entities and then random ones, and how many each stands for."""

        def make() -> tuple[np.ndarray, np.ndarray]:
            degrees = self.graph.entities[type].degree
            trained = np.flatnonzero(degrees) if degrees.any() else np.arange(len(degrees))
            first, rest = np.split(trained[np.argsort(-degrees[trained], kind="stable")], [MOST_LINKED])
            drawn = np.random.default_rng(seed_of("pool")).choice(rest, min(DRAWN, len(rest)), replace=False)
            counts = np.append(np.ones(len(first)), np.full(len(drawn), len(rest) / max(len(drawn), 1)))
            return np.append(first, drawn), counts

        return self._kept(type, make)

    def _vectors(self, scorer: Scorer, type: str, ids: np.ndarray) -> Tensor:
        """As they were before any link was added, so that a result holds for as long as its links do."""
        return self.catalogue.vectors(scorer.views[type]).fetch(self._moved(ids)).double()

    def _fetch(self, type: str, names: tuple[str, ...], ids: np.ndarray) -> Tensor:
        total = torch.zeros(len(ids), self.catalogue.model.dim, dtype=torch.float64, device=self.device)
        return sum((self.catalogue.of_encoder(type, name).fetch(self._moved(ids)) for name in names), total)

    def _kept(self, key: Any, make: Callable[[], Any]) -> Any:
        return recall(self.catalogue.folding, (self.type, self.name, key), make, 1 << 30)

    def _moved(self, numbers: np.ndarray) -> Tensor:
        return torch.tensor(numbers, dtype=torch.int64, device=self.device)
