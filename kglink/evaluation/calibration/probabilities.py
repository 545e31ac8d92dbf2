"""A model's probabilities: what is fitted after training, and kept in its `records`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from kglink.evaluation.calibration.classification import classification_metrics, fit_classifier
from kglink.evaluation.calibration.matching import fit_matcher, matching_metrics
from kglink.ranking.catalogue import Catalogue
from kglink.schema import GIVEN, Side, Split

RECORD = "calibration"
FEWEST_TRIPLES = 10


@dataclass(frozen=True)
class Calibration:
    """`fitted[pair]` has JSON values: a classifier under `triples`, and a matcher under each trained side."""

    fitted: dict[str, dict[str, Any]]

    @classmethod
    def of(cls, records: Mapping[str, Any]) -> "Calibration":
        return cls(records.get(RECORD, {}))

    @classmethod
    def fit(cls, catalogue: Catalogue) -> "Calibration":
        """Fit every pair that has validation triples. Collective."""
        fitted: dict[str, dict[str, Any]] = {}
        for name, pair in catalogue.graph.schema.pairs.items():
            if len(catalogue.graph.triples(name, "valid")) >= FEWEST_TRIPLES:
                fitted[name] = {"triples": fit_classifier(catalogue, pair)}
                fitted[name] |= {side: fit_matcher(catalogue, pair, side) for side in pair.trained_sides}
        return cls(fitted)

    def classifier(self, pair: str) -> dict[str, Any] | None:
        return self.fitted.get(pair, {}).get("triples")

    def matcher(self, pair: str, side: Side) -> dict[str, Any] | None:
        return self.fitted.get(pair, {}).get(side)

    def metrics(self, catalogue: Catalogue, split: Split) -> dict[str, Any]:
        """`classification` and `matching` of a held-out split, where there is something to measure."""
        if split == "train":
            return {}
        classifiers = {pair: found for pair in self.fitted if (found := self.classifier(pair))}
        matchers = {(p, side): own[side] for p, own in self.fitted.items() for side in GIVEN if side in own}
        metrics = {
            "classification": classification_metrics(catalogue, classifiers, split),
            "matching": matching_metrics(catalogue, matchers, split),
        }
        return {name: found for name, found in metrics.items() if found}
