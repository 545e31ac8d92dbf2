"""The probability that a top candidate is a missing link of its query, and how well it tells "none".

Each held-out query is asked twice: with its held-out answers among the candidates, and without them. So a
probability is for a query that is as likely to have a missing link as not.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from kglink.ranking.catalogue import Catalogue
from kglink.ranking.changes.viewing import at_start_of
from kglink.ranking.final_order import final_retriever
from kglink.ranking.logistic import Fitted, Logistic, calibration_error
from kglink.ranking.retriever import Retriever, TopK
from kglink.schema import ANSWER, GIVEN, Pair, Side, Split
from kglink.support.hashing import seed_of

POOL = 10
FEWEST_QUERIES, MOST_QUERIES, MOST_SCORES = 250, 2000, 250_000_000
REPORTED_THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.9)
CURVE_POINTS = 100


class Examples(NamedTuple):
    """2m lists of candidates, the first m with their answers in reach. `labels [2m, POOL]` marks those."""

    relations: np.ndarray
    pool: TopK
    labels: np.ndarray


ExamplesOf = Callable[[Pair, Side, Split], Examples]


def pool_of(retriever: Retriever, given: np.ndarray, relations: np.ndarray, top: TopK | None = None) -> TopK:
    """The best candidates that could be new links, by which any candidate is judged.

    `top` saves the search, if it is the retriever's answer for a k above POOL.
    """
    top, exact = top or retriever.top(given, relations, POOL + 1), retriever.exact
    return top.without(exact.catalogue.is_new_loop(exact.pair, given, relations, top.ids)).first(POOL)


def candidate_probabilities(matcher: Fitted, relations: np.ndarray, top: TopK, pool: TopK) -> np.ndarray:
    """[m, k] for the candidates in `top`, which need not be in the pool."""
    return Logistic.from_dict(matcher)(_features(top, pool), relations[:, None])


def examples_in(catalogue: Catalogue) -> ExamplesOf:
    """The first call for a pair, side and split is collective, and costs about as much as ranking them."""
    return cache(partial(_examples, catalogue))


def fit_matcher(pair: Pair, examples: Examples) -> Fitted:
    """Fit to the top candidates of validation queries."""
    relations, pool, labels = examples
    real = pool.ids >= 0
    features, listed = _features(pool, pool)[real], relations[real.nonzero()[0]]
    matcher = Logistic.fit(features, listed, labels[real], count=len(pair.relations), rising=3).to_dict()
    firsts = _firsts(matcher, examples)
    curve = [_precision_recall(*firsts, point / CURVE_POINTS) for point in range(CURVE_POINTS + 1)]
    return matcher | {name: [point.get(name) for point in curve] for name in ("precision", "recall")}


def on_validation(matcher: Fitted, threshold: float) -> str:
    """In words: the precision and the recall of the first candidate at about `threshold`."""
    precision, recall = (matcher[name][round(threshold * CURVE_POINTS)] for name in ("precision", "recall"))
    found = "no answers" if precision is None else f"precision {precision:.3f} and recall {recall:.3f}"
    return f"On validation queries, half of which have no answer, {threshold:.2f} gives {found}."


def matching_metrics(
    catalogue: Catalogue, matchers: dict[tuple[str, Side], Fitted], split: Split, examples: ExamplesOf
) -> dict[str, Any] | None:
    """How good each query's first candidate is as its answer, where its probability reaches a threshold."""
    parts = []
    for (name, side), matcher in matchers.items():
        pair = catalogue.graph.schema.pairs[name]
        if side in pair.sides and len(catalogue.graph.triples(name, split)):
            parts.append(_firsts(matcher, examples(pair, side, split)))
    if not parts:
        return None
    found, correct = map(np.concatenate, zip(*parts, strict=True))
    return {
        "calibration_error": calibration_error(found, correct),
        "queries": len(found),
        "by_threshold": {str(at): _precision_recall(found, correct, at) for at in REPORTED_THRESHOLDS},
    }


def _features(top: TopK, pool: TopK) -> np.ndarray:
    """[m, k, 3]: a candidate's score, its lead over all of its rivals, and any lead over the best of them."""
    scores = np.where(top.ids >= 0, top.scores, 0).astype(np.float64)
    is_rival = (pool.ids[:, None] != top.ids[..., None]) & (pool.ids[:, None] >= 0)
    is_rival &= is_rival.cumsum(-1) < POOL  # As many for a candidate outside of the pool as inside.
    rivals = np.where(is_rival, pool.scores[:, None], -np.inf).astype(np.float64)
    rivals[..., 0] = np.where(is_rival.any(-1), rivals[..., 0], scores)  # With no rival there is no lead.
    leads = scores - np.logaddexp.reduce(rivals, -1), (scores - rivals.max(-1)).clip(min=0)
    return np.stack([scores, *leads], -1)


def _examples(catalogue: Catalogue, pair: Pair, side: Side, split: Split) -> Examples:
    catalogue = at_start_of(catalogue, pair, split)
    triples = pair.both_ways(np.asarray(catalogue.graph.triples(pair.name, split), np.int64))
    if pair.symmetric or pair.repeats:  # A self-link is its own reverse.
        triples = np.unique(triples, axis=0)
    codes = triples[:, GIVEN[side]] * len(pair.relations) + triples[:, 1]
    affordable = MOST_SCORES // catalogue.graph.schema.entities[pair.answer_type(side)]
    count = min(max(affordable, FEWEST_QUERIES), MOST_QUERIES)
    queries = np.sort(np.random.default_rng(seed_of("matching")).permutation(np.unique(codes))[:count])
    given, relations = np.divmod(queries, len(pair.relations))
    retriever = final_retriever(catalogue, pair, side, "all")
    rivals, without = pool_of(retriever, given, relations), retriever.with_no_answers()
    absent = rivals if without is retriever else pool_of(without, given, relations)

    # Merge each query's held-out answers into its list.
    asked = np.isin(codes, queries)
    rows = np.concatenate([np.arange(len(queries)).repeat(POOL), np.searchsorted(queries, codes[asked])])
    ids = np.concatenate([rivals.ids.ravel(), triples[asked, ANSWER[side]]])
    scores = np.concatenate([rivals.scores.ravel(), retriever.score_triples(triples[asked])])
    order = np.lexsort((ids, -scores, rows))
    best = order[np.searchsorted(rows[order], np.arange(len(queries)))[:, None] + np.arange(POOL)]

    pool = TopK(np.concatenate([ids[best], absent.ids]), np.concatenate([scores[best], absent.scores]))
    labels = np.concatenate([best >= absent.ids.size, np.zeros(best.shape, bool)])
    return Examples(np.tile(relations, 2), pool, labels)


def _firsts(matcher: Fitted, examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """The probability [2m] of each list's first candidate, and whether it is right [2m]."""
    first = examples.pool.first(1)
    found = candidate_probabilities(matcher, examples.relations, first, examples.pool)
    return np.where(first.ids >= 0, found, 0)[:, 0], examples.labels[:, 0]


def _precision_recall(found: np.ndarray, correct: np.ndarray, threshold: float) -> dict[str, float]:
    right = correct[found >= threshold]
    recall = {"recall": float(2 * right.sum() / len(correct))}  # Half of the lists have an answer.
    return {"precision": float(right.mean()), **recall} if len(right) else recall
