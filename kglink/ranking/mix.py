"""The weights by which a pair's score is mixed from its terms: its scorers' scores, then any evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kglink.model.scorer import Scorer
from kglink.ranking.evidence.paths import OF_CANDIDATES, OF_WALKS
from kglink.ranking.evidence.rules import Rules
from kglink.schema import Pair

RECORD = "mix"


@dataclass(frozen=True)
class Mix:
    """`weights [2 * relations, terms]` have a row for each relation, and then for each one's inverse."""

    weights: np.ndarray
    rules: Rules | None = None

    @classmethod
    def unfitted(cls, pair: Pair, scorers: Sequence[Scorer], rules: Rules | None = None) -> "Mix":
        weights = [1.0 if scorer.weight is None else scorer.weight for scorer in scorers]
        weights += [0.5 * (term == "all_rules") for term in OF_WALKS + OF_CANDIDATES if rules]
        return cls(np.tile(weights, (2 * len(pair.relations), 1)).astype(np.float64), rules)

    def to_dict(self) -> dict[str, Any]:
        rules = self.rules and {name: np.asarray(value).tolist() for name, value in vars(self.rules).items()}
        return {"weights": self.weights.tolist(), "rules": rules}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Mix":
        if rules := values["rules"]:
            rules = Rules(
                rules["longest"], np.array(rules["paths"], np.uint64), np.array(rules["confidences"])
            )
        return cls(np.array(values["weights"]), rules)
