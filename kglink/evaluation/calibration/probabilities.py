"""A model's probabilities: what is fitted after training, and kept in its `records`."""

from functools import partial
from typing import Any

from kglink.evaluation.calibration.classification import classification_metrics, fit_classifier
from kglink.evaluation.calibration.matching import ExamplesOf, examples_in, fit_matcher, matching_metrics
from kglink.ranking.catalogue import Catalogue, ModelCatalogue
from kglink.schema import GIVEN, Split

RECORD = "calibration"
FIRST_STAGE = "first_stage"
FEWEST_TRIPLES = 10


def fit_calibration(catalogue: Catalogue, examples: ExamplesOf | None = None) -> dict[str, dict[str, Any]]:
    """Fit every pair that has validation triples. Collective."""
    fitted: dict[str, dict[str, Any]] = {}
    examples = examples or examples_in(catalogue)
    for name, pair in catalogue.graph.schema.pairs.items():
        if len(catalogue.graph.triples(name, "valid")) >= FEWEST_TRIPLES:
            fitted[name] = {"triples": fit_classifier(catalogue, pair)}
            fitted[name] |= {s: fit_matcher(pair, examples(pair, s, "valid")) for s in pair.trained_sides}
            if name in catalogue.second_stages:
                first = partial(examples_in(catalogue.first_stage()), pair)
                fitted[name][FIRST_STAGE] = {
                    s: fit_matcher(pair, first(s, "valid")) for s in pair.trained_sides
                }
    return fitted


def calibration_of(catalogue: ModelCatalogue, pair: str) -> dict[str, Any]:
    """JSON values, as far as fitted: a classifier under `triples`, and a matcher under each trained side."""
    fitted = catalogue.model.records.get(RECORD, {}).get(pair, {})
    return fitted if pair in catalogue.second_stages else fitted.get(FIRST_STAGE, fitted)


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
