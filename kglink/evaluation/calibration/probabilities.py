"""A model's probabilities: what is fitted after training, and kept in its `records`."""

from functools import partial
from typing import Any

from kglink.evaluation.calibration.classification import classification_metrics, fit_classifier
from kglink.evaluation.calibration.matching import ExamplesOf, examples_in, fit_matcher, matching_metrics
from kglink.evaluation.calibration.partners import measure_assignment
from kglink.ranking.catalogue import Catalogue, ModelCatalogue
from kglink.ranking.changes.viewing import at_start_of
from kglink.ranking.matching.contest import contest_of
from kglink.schema import GIVEN, Split

RECORD = "calibration"
FIRST_STAGE = "first_stage"
FEWEST_TRIPLES = 10


def fit_calibration(catalogue: Catalogue, examples: ExamplesOf | None = None) -> dict[str, dict[str, Any]]:
    """Fit every pair that has validation triples, unless its scores are log-probabilities. Collective."""
    fitted: dict[str, dict[str, Any]] = {}
    examples = examples or examples_in(catalogue)
    for name, pair in catalogue.graph.schema.pairs.items():
        if len(catalogue.graph.triples(name, "valid")) >= FEWEST_TRIPLES and not contest_of(catalogue, name):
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
    """`classification`, `matching` and `assignment` of a held-out split, as far as they can be measured."""
    if split == "train":
        return {}
    fitted = catalogue.model.records.get(RECORD, {})
    classifiers = {pair: own["triples"] for pair, own in fitted.items() if own.get("triples")}
    contests = [pair for name, pair in catalogue.graph.schema.pairs.items() if contest_of(catalogue, name)]
    classifiers |= {pair.name: {} for pair in contests}
    matchers = {(pair, side): own[side] for pair, own in fitted.items() for side in GIVEN if side in own}
    found = {"classification": classification_metrics(catalogue, classifiers, split)}
    found["matching"] = matching_metrics(catalogue, matchers, split, examples or examples_in(catalogue))
    assigned = {p.name: measure_assignment(at_start_of(catalogue, p, split), p, split) for p in contests}
    found["assignment"] = {name: metrics for name, metrics in assigned.items() if metrics}
    return {name: metrics for name, metrics in found.items() if metrics}
