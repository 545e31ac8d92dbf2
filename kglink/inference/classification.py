"""The probability that a given triple is true, and triple classification by it."""

from typing import Any

import numpy as np

from kglink.data.graph import Graph
from kglink.hashing import seed_of
from kglink.inference.catalogue import Catalogue
from kglink.inference.logistic import Logistic, calibration_error
from kglink.inference.ranker import Ranker
from kglink.schema import ANSWER, GIVEN, Pair, Split

MOST_TRIPLES = 50_000


def fit_classifier(catalogue: Catalogue, pair: Pair) -> dict[str, Any] | None:
    """Fit to the validation triples, and its false triples or else as many sampled ones. Collective."""
    true, false = _labelled(catalogue.graph, pair, "valid")
    is_given = len(false) > 0
    if not is_given:
        false = _corrupted(catalogue.graph, pair, true)
    if not (len(true) and len(false)):
        return None
    triples, labels = np.concatenate([true, false]), np.arange(len(true) + len(false)) < len(true)
    features = _features(catalogue, pair, triples, with_counts=is_given)
    logistic = Logistic.fit(
        features, triples[:, 1], labels, count=len(pair.relations), rising=len(pair.trained_sides)
    )
    return {"false_triples": "given" if is_given else "sampled", **logistic.to_dict()}


def triple_probabilities(
    catalogue: Catalogue, pair: Pair, classifier: dict[str, Any], triples: np.ndarray
) -> np.ndarray:
    """triples [m, 3] -> [m]. Collective."""
    features = _features(catalogue, pair, triples, with_counts=classifier["false_triples"] == "given")
    return Logistic.from_dict(classifier)(features, triples[:, 1])


def classification_metrics(
    catalogue: Catalogue, classifiers: dict[str, dict[str, Any]], split: Split
) -> dict[str, Any] | None:
    """Over the pairs that have false triples in the split. A triple is called true from 0.5 up."""
    probabilities, labels = [], []
    for name, classifier in classifiers.items():
        pair = catalogue.graph.schema.pairs[name]
        true, false = _labelled(catalogue.graph, pair, split)
        if len(false):
            probabilities.append(
                triple_probabilities(catalogue, pair, classifier, np.concatenate([true, false]))
            )
            labels.append(np.arange(len(true) + len(false)) < len(true))
    if not labels:
        return None
    found, truth = np.concatenate(probabilities), np.concatenate(labels)
    called = found >= 0.5
    return {
        "accuracy": float((called == truth).mean()),
        "f1": float(2 * (called & truth).sum() / max(called.sum() + truth.sum(), 1)),
        "calibration_error": calibration_error(found, truth),
        "brier": float(np.square(found - truth).mean()),
        "triples": len(truth),
    }


def _features(catalogue: Catalogue, pair: Pair, triples: np.ndarray, with_counts: bool) -> np.ndarray:
    """Each trained side's score, and maybe how many answers its query has in training: [m, f].

    A softmax spreads one unit over all answers of a query, so their number says what a score is worth.
    Against sampled false triples the counts would only tell how those were sampled.
    """
    triples = np.array(triples, np.int64)
    symmetric = np.isin(triples[:, 1], [pair.relations.index(name) for name in pair.symmetric])
    triples[symmetric, ::2] = np.sort(triples[symmetric, ::2])  # One probability for both directions.
    columns = [Ranker(catalogue, pair, side).scores(triples) for side in pair.trained_sides]
    for side in GIVEN if with_counts else ():
        known = catalogue.graph.known(pair.name, side, "train")
        columns.append(np.log1p(known.counts(triples[:, GIVEN[side]], triples[:, 1])))
    return np.stack(columns, 1).astype(np.float64)


def _labelled(graph: Graph, pair: Pair, split: Split) -> tuple[np.ndarray, np.ndarray]:
    """The split's true and false triples, or an equal share of each."""
    both = graph.triples(pair.name, split), graph.false_triples(pair.name, split)
    share = min(MOST_TRIPLES / max(sum(map(len, both)), 1), 1)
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
