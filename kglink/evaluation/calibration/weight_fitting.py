"""Fitting the weights of a pair's terms to its validation triples.

Each query lists its best candidates, and the weights maximise the answer's softmax probability in that list.
A query whose answer is not listed is left out: it can gain little in rank, yet would outweigh the rest.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from kglink.data.known import KnownAnswers
from kglink.evaluation.calibration.probabilities import FEWEST_TRIPLES
from kglink.ranking.catalogue import Catalogue
from kglink.ranking.changes.viewing import at_start_of
from kglink.ranking.evidence.base import Evidence
from kglink.ranking.evidence.link_counts import LinkCounts
from kglink.ranking.evidence.paths import Paths
from kglink.ranking.exact_scores import QUERY_CHUNK, chunks, exact_arithmetic
from kglink.ranking.first_order import retriever_for
from kglink.ranking.logistic import minimise
from kglink.ranking.score_weights import ScoreWeights
from kglink.schema import ANSWER, GIVEN, Pair, Side
from kglink.support.hashing import seed_of

MOST_TRIPLES = 10_000
ROUNDS, LISTED = 2, 40  # Each round adds to the lists the best candidates under the weights so far.
SHARED_PENALTY, RELATION_PENALTY = 1.0, 3.0


def fit_score_weights(
    catalogue: Catalogue,
    *,
    by_relation: bool = True,
    paths: int = 0,
    link_counts: bool = True,
    sample: int | None = None,
    custom: Sequence[Evidence] = (),
) -> dict[str, ScoreWeights]:
    """For each pair that has validation triples, and a weight to fit. Collective."""
    graph, world, fitted = catalogue.graph, catalogue.world, {}
    sources = [Paths(paths), LinkCounts(), *custom] if paths else custom
    for name, pair in graph.schema.pairs.items():
        scorers, count = catalogue.scorers[name], len(graph.triples(name, "valid"))
        free = [scorer.weight is None for scorer in scorers]
        for source in sources:
            free += [link_counts or not isinstance(source, LinkCounts)] * len(source.names)
        if count >= FEWEST_TRIPLES and len(free) > 1 and any(free):
            evidence = [source.fit(graph, world, pair) for source in sources]
            start = ScoreWeights.unfitted(pair, scorers, evidence)
            order = np.random.default_rng(seed_of("mix")).permutation(count)
            rows, weights = np.sort(order[: min(sample or count, MOST_TRIPLES)]), start.weights
            unfitted = at_start_of(catalogue, pair, "valid").with_weights({name: start})
            shortlists = [Shortlists(unfitted, pair, side, rows) for side in pair.trained_sides]
            for _ in range(ROUNDS):
                found = zip(*(own.extend(weights) for own in shortlists), strict=True)
                weights = _fit(start.weights, free, by_relation, [np.concatenate(parts) for parts in found])
                weights = world.gather_objects(weights)[0]  # Machines may round differently.
            fitted[name] = ScoreWeights(weights, evidence)
    return fitted


def listed_bytes(valid: int, sample: int | None) -> float:
    """About the memory that fitting takes, with evidence: both sides' lists of ten terms, six times over."""
    return 2 * min(valid, sample or valid, MOST_TRIPLES) * ROUNDS * LISTED * 10 * 8 * 6


class Shortlists:
    """The candidates of some validation queries. The test split has no part in them, even as a filter."""

    def __init__(self, catalogue: Catalogue, pair: Pair, side: Side, rows: np.ndarray) -> None:
        valid = catalogue.graph.triples(pair.name, "valid")
        given, relations, self.answers = valid[rows][:, [GIVEN[side], 1, ANSWER[side]]].astype(np.int64).T
        known = KnownAnswers.in_triples(catalogue.graph.schema, pair, side, valid)
        self.is_valid = partial(known.contains, given[:, None], relations[:, None])
        self.directed, self.chunks = pair.directed(relations, side), chunks(len(rows), QUERY_CHUNK)
        self.retriever = retriever_for(catalogue, pair, side, "train")
        self.ids, self.terms = np.empty((len(rows), 0), np.int64), list[np.ndarray]()
        with exact_arithmetic(catalogue.world.device):
            self.queries = [self.retriever.exact.encode(given[c], relations[c]) for c in self.chunks]

    def extend(self, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        """Returns terms [m, c, terms], which are rivals [m, c] and the answer [m, c], and relations [m]."""
        exact, ids, terms = self.retriever.exact, [], []
        with exact_arithmetic(exact.world.device):
            for chunk, queries in zip(self.chunks, self.queries, strict=True):
                own = torch.from_numpy(weights[self.directed[chunk]]).to(queries.weights)
                ids.append(self.retriever.search(replace(queries, weights=own), LISTED).ids)
                terms.append(exact.terms_of_lists(queries, ids[-1]).cpu().numpy())
        new = np.concatenate(ids)
        self.ids = np.hstack([self.ids, np.where((new[:, :, None] == self.ids[:, None]).any(2), -1, new)])
        self.terms.append(np.concatenate(terms))
        rivals = (self.ids >= 0) & ~self.is_valid(self.ids)
        return np.hstack(self.terms), rivals, self.ids == self.answers[:, None], self.directed


def _fit(start: np.ndarray, free: list[bool], by_relation: bool, shortlists: list[np.ndarray]) -> np.ndarray:
    """A relation's weights are the shared ones plus its own, which stay small where it has few queries."""
    terms, rivals, answers, relations = map(torch.from_numpy, shortlists)
    listed = answers.any(1)
    terms, rivals, answers, relations = (part[listed] for part in (terms, rivals, answers, relations))
    gaps = terms - terms[answers][:, None]
    masked = torch.zeros_like(gaps[..., 0]).masked_fill(~(rivals | answers), -torch.inf)
    shared, own = (gaps.new_zeros(shape, requires_grad=True) for shape in (start.shape[1], start.shape))

    def weights() -> Tensor:
        return torch.from_numpy(start) + (shared + own * by_relation) * torch.tensor(free)

    def loss() -> Tensor:
        logits = (gaps * weights().index_select(0, relations)[:, None]).sum(2) + masked
        penalty = SHARED_PENALTY * shared.square().sum() + RELATION_PENALTY * own.square().sum()
        return logits.logsumexp(1).sum() + penalty

    minimise(loss, [shared, own])
    return weights().detach().numpy().round(6)
