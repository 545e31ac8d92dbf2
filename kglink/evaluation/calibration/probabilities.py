"""A model's probabilities: what is fitted after training, and kept in its `records`."""

from typing import Any

from kglink.evaluation.calibration.classification import classification_metrics, fit_classifier
from kglink.evaluation.calibration.matching import ExamplesOf, examples_in, fit_matcher, matching_metrics
from kglink.ranking.catalogue import Catalogue, ModelCatalogue
from kglink.schema import GIVEN, Split

RECORD = "calibration"
FEWEST_TRIPLES = 10


def fit_calibration(catalogue: Catalogue, examples: ExamplesOf | None = None) -> dict[str, dict[str, Any]]:
    """Fit every pair that has validation triples. Collective."""
    fitted: dict[str, dict[str, Any]] = {}
    examples = examples or examples_in(catalogue)
    for name, pair in catalogue.graph.schema.pairs.items():
        if len(catalogue.graph.triples(name, "valid")) >= FEWEST_TRIPLES:
            fitted[name] = {"triples": fit_classifier(catalogue, pair)}
            fitted[name] |= {s: fit_matcher(pair, examples(pair, s, "valid")) for s in pair.trained_sides}
    return fitted


def calibration_of(catalogue: ModelCatalogue, pair: str) -> dict[str, Any]:
    """JSON values, as far as fitted: a classifier under `triples`, and a matcher under each trained side."""
    return catalogue.model.records.get(RECORD, {}).get(pair, {})


def calibration_metrics(
    catalogue: ModelCatalogue, split: Split, examples: ExamplesOf | None = None
) -> dict[str, Any]:
    """`classification` and `matching` of a held-out split, where there is something to measure."""
    if split == "train":
        return {}
    fitted = catalogue.model.records.get(RECORD, {})
    classifiers = {pair: own["triples"] for pair, own in fitted.items() if own.get("triples")}
    matchers = {(pair, side): own[side] for pair, own in fitted.items() for side in GIVEN if side in own}
    found = {"classification": classification_metrics(catalogue, classifiers, split)}
    found["matching"] = matching_metrics(catalogue, matchers, split, examples or examples_in(catalogue))
    return {name: metrics for name, metrics in found.items() if metrics}
