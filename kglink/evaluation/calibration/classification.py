"""The probability that a given triple is true, and triple classification by it."""

from collections.abc import Sequence

import numpy as np

from kglink.data.graph import Graph
from kglink.data.store import Which
from kglink.ranking.catalogue import Catalogue
from kglink.ranking.changes.viewing import at_start_of
from kglink.ranking.final_order import final_retriever, has_second_stage
from kglink.ranking.logistic import Fitted, Logistic, calibration_error
from kglink.ranking.matching.contest import contest_of
from kglink.schema import ANSWER, GIVEN, Pair, Side, Split
from kglink.support.hashing import seed_of

MOST_TRIPLES = 50_000
MOST_RERANKED = 4000  # For fitting, where each triple takes a shortlist or two.
BEST, MOST_CANDIDATES = 5, 20_000  # The best scores of a query take a pass over all candidates.


def fit_classifier(catalogue: Catalogue, pair: Pair) -> Fitted | None:
    """Fit to the validation triples, and its false triples or else as many sampled ones. Collective."""
    catalogue = at_start_of(catalogue, pair, "valid")
    most = MOST_RERANKED if pair.name in catalogue.second_stages else MOST_TRIPLES
    true, false = _labelled(catalogue.graph, pair, "valid", most)
    if not (is_given := len(false) > 0):
        false = _corrupted(catalogue.graph, pair, true)
    if not (len(true) and len(false)):
        return None
    triples, labels = np.concatenate([true, false]), np.arange(len(true) + len(false)) < len(true)
    names = [("score", side) for side in pair.trained_sides]
    if is_given:  # Against sampled false triples, these would only tell how they were sampled.
        sizes = catalogue.graph.schema.entities
        names += [("answers", side) for side in GIVEN]
        names += [("best", s) for s in pair.trained_sides if sizes[pair.answer_type(s)] <= MOST_CANDIDATES]
    features = _features(catalogue, pair, triples, names)
    count, rising = len(pair.relations), len(pair.trained_sides)
    logistic = Logistic.fit(features, triples[:, 1], labels, count=count, rising=rising)
    described = {"false_triples": "given" if is_given else "sampled", "features": [*map(list, names)]}
    return described | logistic.to_dict()


def triple_probabilities(catalogue: Catalogue, pair: Pair, fitted: Fitted, triples: np.ndarray) -> np.ndarray:
    """triples [m, 3] -> [m]. Collective."""
    if contest_of(catalogue, pair.name):
        scores = final_retriever(catalogue, pair, pair.trained_sides[0], None).score_triples(triples)
        return np.exp(scores.clip(max=0))
    features = _features(catalogue, pair, triples, fitted["features"])
    return Logistic.from_dict(fitted)(features, triples[:, 1])


def classification_metrics(catalogue: Catalogue, classifiers: dict[str, Fitted], split: Split) -> dict | None:
    """Over the pairs that have false triples in the split. A triple is called true from 0.5 up."""
    probabilities, labels = [], []
    for name, classifier in classifiers.items():
        pair = catalogue.graph.schema.pairs[name]
        true, false = _labelled(catalogue.graph, pair, split, MOST_TRIPLES)
        if len(false):
            triples = np.concatenate([true, false])
            probabilities.append(
                triple_probabilities(at_start_of(catalogue, pair, split), pair, classifier, triples)
            )
            labels.append(np.arange(len(triples)) < len(true))
    if not labels:
        return None
    found, truth = np.concatenate(probabilities), np.concatenate(labels)
    called = found >= 0.5
    return {
        "accuracy": float((called == truth).mean()),
        "f1": float(2 * (called & truth).sum() / max(called.sum() + truth.sum(), 1)),
        **(order_metrics(found, truth) if truth.any() else {}),
        "calibration_error": calibration_error(found, truth),
        "brier": float(np.square(found - truth).mean()),
        "triples": len(truth),
    }


def order_metrics(scores: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """How well scores [n] put the true triples [n] before the false ones. Equal scores are one threshold."""
    _, levels = np.unique(-scores, return_inverse=True)
    true, false = np.bincount(levels, truth), np.bincount(levels, ~truth)
    behind = false.sum() - false.cumsum() + false / 2
    precisions = true.cumsum() / (true + false).cumsum()
    return {
        "auroc": float(true @ behind / (true.sum() * false.sum())),
        "average_precision": float(true @ precisions / true.sum()),
    }


def _features(
    catalogue: Catalogue, pair: Pair, triples: np.ndarray, names: Sequence[tuple[str, Side]]
) -> np.ndarray:
    """triples [m, 3] -> [m, len(names)]. Each name is a kind of feature, and the side that it asks for.

    A softmax leaves the level of a query's scores open, and spreads one unit over all of its answers. So its
    `best` scores, and its number of `answers` in training, say what a `score` is worth.
    """
    triples = np.array(triples, np.int64)
    symmetric = pair.is_symmetric(triples[:, 1])
    triples[symmetric, ::2] = np.sort(triples[symmetric, ::2])  # One probability for both directions.
    columns = []
    for kind, side in names:
        queries = triples[:, [GIVEN[side], 1]]
        if kind == "score":
            columns.append(final_retriever(catalogue, pair, side, None).score_triples(triples))
        elif kind == "answers":
            columns.append(np.log1p(catalogue.graph.known(pair.name, side, "train").counts(*queries.T)))
        else:
            distinct, copies = np.unique(queries, axis=0, return_inverse=True)
            # A second stage only puts training answers first, so their scores say nothing.
            hide: Which | None = "train" if has_second_stage(catalogue, pair, side) else None
            top = final_retriever(catalogue, pair, side, hide).top(distinct[:, 0], distinct[:, 1], BEST)
            means = top.scores.sum(1, where=top.ids >= 0) / (top.ids >= 0).sum(1).clip(min=1)
            columns.append(means[copies.ravel()])
    return np.stack(columns, 1).astype(np.float64)


def _labelled(graph: Graph, pair: Pair, split: Split, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The split's true and false triples, or an equal share of each."""
    both = graph.triples(pair.name, split), graph.false_triples(pair.name, split)
    share = min(most / max(sum(map(len, both)), 1), 1)
    random = np.random.default_rng(seed_of("classification"))
    true, false = (t[np.sort(random.choice(len(t), round(share * len(t)), replace=False))] for t in both)
    return true, false


def _corrupted(graph: Graph, pair: Pair, true: np.ndarray) -> np.ndarray:
    """Each triple with a random entity on a side that is predicted, unless that gives a known triple."""
    random, false = np.random.default_rng(seed_of("false triples")), np.array(true, np.int64)
    for number, side in enumerate(pair.sides):
        answers = false[number :: len(pair.sides), ANSWER[side]]
        answers[:] = random.integers(graph.schema.entities[pair.answer_type(side)], size=len(answers))
    return false[~graph.known(pair.name, "tail", "all").contains(*false.T)]
