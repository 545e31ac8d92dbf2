"""How likely a query is to have a gap: an answer that training lacks.

A softmax over a shortlist gives its best candidate a high score even where nothing is missing, as for a
second birthplace. Adding the log of this probability changes no rank, and makes the scores of different
queries comparable.
"""

import numpy as np

from kglink.data.adjacency import Adjacency
from kglink.ranking.catalogue import Catalogue
from kglink.ranking.evidence.base import Queries, in_adjacency
from kglink.ranking.first_order import retriever_for
from kglink.ranking.logistic import Logistic
from kglink.ranking.second_stage.stage import distinct_queries, query_keys
from kglink.schema import Pair
from kglink.support.hashing import seed_of

MOST_TRIPLES = 1000
LEAST = 1e-9


def fit_gaps(catalogue: Catalogue, pair: Pair, valid: np.ndarray) -> Logistic:
    """Tell validation queries from those of random entities with the same relations. Collective."""
    graph, random, parts = catalogue.graph, np.random.default_rng(seed_of("gaps")), []
    with_gaps = np.concatenate([keys for _, keys, *_ in distinct_queries(pair, valid)])
    for side, _, given, relations in distinct_queries(pair, random.permutation(valid)[:MOST_TRIPLES]):
        if len(given):
            others = random.integers(graph.schema.entities[pair.given_type(side)], size=len(given))
            given, relations = np.append(given, others), np.tile(relations, 2)
            top = retriever_for(catalogue, pair, side, "train").top(given, relations, 1)
            best = np.where(top.ids >= 0, top.scores, 0)[:, 0]
            labels = np.isin(query_keys(pair, side, given, relations), with_gaps)
            features = _features(Queries(graph, pair, side, given, relations), best)
            parts.append((features, pair.directed(relations, side), labels))
    return Logistic.fit(
        *map(np.concatenate, zip(*parts, strict=True)), count=2 * len(pair.relations), rising=1
    )


def log_chance_of_gap(gaps: Logistic, queries: Queries, best: np.ndarray) -> np.ndarray:
    """[m], from the `best [m]` first-stage score among each query's new candidates."""
    relations = queries.pair.directed(queries.relations, queries.side)
    return np.log(gaps(_features(queries, best), relations).clip(min=LEAST))


def _features(queries: Queries, best: np.ndarray) -> np.ndarray:
    graph, pair, side, given, relations = queries
    answers = graph.known(pair.name, side, "train").counts(given, relations)
    links = Adjacency.of(graph).degrees(in_adjacency(queries)[0])
    return np.stack([best, answers == 0, np.log1p(answers), np.log1p(links)], 1, dtype=np.float64)
