"""Building the indexes of a catalogue, finding the least effort that reaches a recall, and measuring that."""

import time
from bisect import bisect_left
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kglink.errors import InputError
from kglink.ranking.catalogue import Catalogue
from kglink.ranking.exact_scores import ExactScores, exact_arithmetic
from kglink.ranking.index.cells import Effort, Index
from kglink.ranking.index.index_retriever import IndexRetriever
from kglink.ranking.index.space import SearchMetric, metric_of, query_vectors
from kglink.ranking.retriever import ExactRetriever, TopK
from kglink.schema import GIVEN, Pair, Side, Split
from kglink.support.hashing import seed_of

RECALL, K = 0.95, 10
MOST_QUERIES, FEWEST_QUERIES = 2000, 20
SURPLUSES = (2, 4, 8, 16, 32, 64)
MARGIN = 2  # Standard errors, so that the recall also holds for other queries.
Indexes = dict[tuple[str, str], Index]  # By pair and type.
Asked = tuple[np.ndarray, np.ndarray]  # Given entities [m] and relations [m].


def check_recall(recall: float) -> None:
    if isinstance(recall, bool) or not isinstance(recall, int | float) or not 0 < recall <= 1:
        raise InputError(f"recall: must be above 0 and at most 1 (got {recall!r})")


def index_metric(catalogue: Catalogue, pair: Pair) -> SearchMetric | None:
    """None if no index can search for this pair's scores."""
    metric = metric_of(catalogue.scorers[pair.name], catalogue.weights_of(pair).weights[:, 0].min())
    return None if metric == "l1" else metric


def build_indexes(catalogue: Catalogue, pairs: Iterable[Pair], recall: float, split: Split) -> Indexes:
    """For those pairs that can have one, tuned on queries from `split`. Collective."""
    indexes = Indexes()
    for pair in pairs:
        if (metric := index_metric(catalogue, pair)) is None:
            continue
        for side in pair.trained_sides:
            exact, type = ExactScores(catalogue, pair, side, "train"), pair.answer_type(side)
            source, asked = _queries(catalogue, pair, side, split)
            with exact_arithmetic(catalogue.world.device):
                if (pair.name, type) not in indexes:
                    indexes[pair.name, type] = Index.of(
                        catalogue, pair, type, metric, _scales(exact, asked, metric)
                    )
            index = indexes[pair.name, type]
            halves = [(asked[0][start::2], asked[1][start::2]) for start in (0, 1)]
            index.efforts[side] = _least_effort(exact, index, halves[0], recall)
            index.measured.append(_measure(exact, index, halves[1]) | {"split": source})
    return indexes


def _queries(catalogue: Catalogue, pair: Pair, side: Side, split: Split) -> tuple[str, Asked]:
    """Distinct ones in random order, and where they are from. With too few triples, they are made up."""
    random, relations = np.random.default_rng(seed_of("index queries")), len(pair.relations)
    for source in (split, "train"):
        triples = catalogue.graph.triples(pair.name, source)
        triples = triples[random.choice(len(triples), min(len(triples), 4 * MOST_QUERIES), replace=False)]
        codes = np.unique(triples[:, GIVEN[side]].astype(np.int64) * relations + triples[:, 1])
        if len(codes) >= FEWEST_QUERIES:
            return source, np.divmod(random.permutation(codes)[:MOST_QUERIES], relations)
    count = catalogue.graph.schema.entities[pair.given_type(side)] * relations
    return "random", np.divmod(random.integers(count, size=max(min(count, MOST_QUERIES), 2)), relations)


def _scales(exact: ExactScores, asked: Asked, metric: SearchMetric) -> Tensor:
    vectors = query_vectors(exact, exact.encode(*asked), metric)
    sizes = vectors.square().mean(0).sqrt().float()
    if metric != "inner_product" or not sizes.any():
        return torch.ones_like(sizes)
    return (sizes / sizes.mean()).clamp(min=0.01)


def _least_effort(exact: ExactScores, index: Index, asked: Asked, recall: float) -> Effort:
    """Rough scores may lose a quarter of what may be lost, and the cells that are not read lose the rest."""

    def top(probes: int, surplus: int) -> TopK:
        return IndexRetriever(exact, index, Effort(probes, surplus)).top(*asked, K)

    cells, truth = len(index.centres), ExactRetriever(exact).top(*asked, K)
    some = max(cells // 32, min(cells, 32))  # Reading all cells would take as long as exact search.
    best_there = top(some, SURPLUSES[-1])
    enough = (own for own in SURPLUSES if _reaches(top(some, own), best_there, 1 - (1 - recall) / 4))
    surplus = next(enough)
    return Effort(_least(cells, lambda probes: _reaches(top(probes, surplus), truth, recall)), surplus)


def _reaches(found: TopK, truth: TopK, recall: float) -> bool:
    recalls = recalls_of(found, truth)
    return bool(recalls.mean() - MARGIN * recalls.std() / len(recalls) ** 0.5 >= recall)


def _least(most: int, is_enough: Callable[[int], bool]) -> int:
    """From 1 up. Large values are slow to try, so they come last."""
    high = 1
    while high < most and not is_enough(high):
        high *= 2
    between = range(high // 2 + 1, min(high, most))
    return min(between.start + bisect_left(between, True, key=is_enough), most)


def _measure(exact: ExactScores, index: Index, asked: Asked) -> dict[str, Any]:
    found, seconds = [], []
    for retriever in (IndexRetriever(exact, index), ExactRetriever(exact)):
        start = time.perf_counter()
        found.append(retriever.top(*asked, K))
        seconds.append(exact.world.gather_objects(time.perf_counter() - start)[0])
    return {
        "pair": exact.pair.name,
        "side": exact.side,
        "candidates": index.cells.total,
        "cells": len(index.centres),
        "probes": index.efforts[exact.side].probes,
        f"recall@{K}": float(recalls_of(*found).mean()),
        "times_as_fast": round(seconds[1] / seconds[0], 1),
        "queries": len(asked[0]),
    }


def recalls_of(found: TopK, truth: TopK) -> np.ndarray:
    """The share [m] of each query's true best that was found. A tie with the last of them is as good."""
    return (found.scores >= truth.scores[:, -1:]).mean(1)
