"""Fitting the weights of a pair's terms to its validation triples.

Each query lists its best candidates, and the weights maximise the answer's softmax probability in that list.
A query whose answer is not listed is left out: it can gain little in rank, yet would outweigh the rest.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from kglink.data.known import KnownAnswers
from kglink.evaluation.calibration.logistic import minimise
from kglink.evaluation.calibration.probabilities import FEWEST_TRIPLES
from kglink.ranking.catalogue import Catalogue
from kglink.ranking.evidence.paths import OF_CANDIDATES, OF_WALKS
from kglink.ranking.evidence.rules import count_rules
from kglink.ranking.exact_scores import QUERY_CHUNK, Queries, Sweep, exact_arithmetic
from kglink.ranking.mix import Mix
from kglink.ranking.topk import top_of_shared
from kglink.schema import ANSWER, GIVEN, Pair, Side
from kglink.support.hashing import seed_of

MOST_TRIPLES = 10_000
ROUNDS, LISTED = 2, 40  # Each round adds to the lists the best candidates under the weights so far.
SHARED_PENALTY, RELATION_PENALTY = 1.0, 3.0


def fit_mixes(
    catalogue: Catalogue,
    *,
    by_relation: bool = True,
    paths: int = 0,
    link_counts: bool = True,
    sample: int | None = None,
) -> dict[str, Mix]:
    """For each pair that has validation triples, and a weight to fit. Collective."""
    graph, mixes = catalogue.graph, {}
    for name, pair in graph.schema.pairs.items():
        scorers, triples = catalogue.scorers[name], graph.triples(name, "valid")
        free = [scorer.weight is None for scorer in scorers]
        if len(triples) >= FEWEST_TRIPLES and (paths or (len(free) > 1 and any(free))):
            rules = count_rules(graph, catalogue.world, pair, paths) if paths else None
            start, random = Mix.unfitted(pair, scorers, rules), np.random.default_rng(seed_of("mix"))
            if rules:
                free += [True] * len(OF_WALKS) + [link_counts] * len(OF_CANDIDATES)
            rows = np.sort(random.permutation(len(triples))[: min(sample or MOST_TRIPLES, MOST_TRIPLES)])
            lists = [Lists(catalogue.mixed({name: start}), pair, side, rows) for side in pair.trained_sides]
            weights = start.weights
            for _ in range(ROUNDS):
                found = [torch.cat(parts) for parts in zip(*(own.add(weights) for own in lists), strict=True)]
                weights = _fit(start.weights, free, by_relation, *found)
                weights = catalogue.world.gather_objects(weights)[0]  # Machines may round differently.
            mixes[name] = Mix(weights, rules)
    return mixes


class Lists:
    """The candidates of some validation queries. The test split has no part in them, even as a filter."""

    def __init__(self, catalogue: Catalogue, pair: Pair, side: Side, rows: np.ndarray) -> None:
        graph, columns = catalogue.graph, [GIVEN[side], 1, ANSWER[side]]
        valid = graph.triples(pair.name, "valid")
        self.given, self.relations, self.answers = valid[rows][:, columns].astype(np.int64).T
        self.directed = torch.from_numpy(pair.directed(self.relations, side))
        self.valid = KnownAnswers.in_triples(graph.schema, pair, side, valid)
        self.ids = np.empty((len(rows), 0), np.int64)
        self.chunks = [slice(start, start + QUERY_CHUNK) for start in range(0, len(rows), QUERY_CHUNK)]
        self.terms: list[Tensor] = []
        with exact_arithmetic(catalogue.world.device):
            self.sweep = Sweep(catalogue, pair.name, side, graph.known(pair.name, side, "train"))
            self.queries = [self.sweep.shared(self.given[c], self.relations[c])[1] for c in self.chunks]

    def add(self, weights: np.ndarray) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Returns terms [m, c, terms], which are rivals [m, c] and the answer [m, c], and relations [m]."""
        ids, terms = [], []
        with exact_arithmetic(self.sweep.world.device):
            for chunk, queries in zip(self.chunks, self.queries, strict=True):
                own = torch.from_numpy(weights)[self.directed[chunk]].to(queries.weights)
                best = self._best(replace(queries, weights=own))
                ids.append(best.cpu().numpy())
                terms.append(self.sweep.terms_of_lists(queries, best).cpu())
        new = np.concatenate(ids)
        self.ids = np.hstack([self.ids, np.where((new[:, :, None] == self.ids[:, None]).any(2), -1, new)])
        self.terms.append(torch.cat(terms))
        rivals = (self.ids >= 0) & ~self.valid.contains(
            self.given[:, None], self.relations[:, None], self.ids
        )
        answers = self.ids == self.answers[:, None]
        return torch.cat(self.terms, 1), torch.from_numpy(rivals), torch.from_numpy(answers), self.directed

    def _best(self, queries: Queries) -> Tensor:
        world = self.sweep.world
        return world.gather_rows(top_of_shared(self.sweep, queries, LISTED)[0], world.split(len(queries)))


def _fit(
    start: np.ndarray,
    free: list[bool],
    by_relation: bool,
    terms: Tensor,
    rivals: Tensor,
    answers: Tensor,
    relations: Tensor,
) -> np.ndarray:
    """A relation's weights are the shared ones plus its own, which stay small where it has few queries."""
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
