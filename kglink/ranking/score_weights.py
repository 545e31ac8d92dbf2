"""A pair's score is a weighted sum of terms: its scorers' scores, and then the features of any evidence."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from kglink.model.scorer import Scorer
from kglink.ranking.evidence.base import Evidence
from kglink.ranking.evidence.link_counts import LinkCounts
from kglink.ranking.evidence.paths import Paths
from kglink.schema import Pair

RECORD = "mix"


class ScoreWeights(NamedTuple):
    """`weights [2 * relations, terms]` have a row for each relation, and then for each one's inverse."""

    weights: np.ndarray
    evidence: Sequence[Evidence] = ()

    @classmethod
    def unfitted(cls, pair: Pair, scorers: Sequence[Scorer], evidence: Sequence[Evidence] = ()) -> Self:
        weights = [1.0 if scorer.weight is None else scorer.weight for scorer in scorers]
        weights += [weight for source in evidence for weight in source.names.values()]
        return cls(np.tile(weights, (2 * len(pair.relations), 1)).astype(np.float64), evidence)

    def to_dict(self) -> dict[str, Any]:
        fitted = {key: value for source in self.evidence for key, value in source.save().items()}
        return {"weights": self.weights.tolist(), "rules": None} | fitted

    @classmethod
    def from_dict(cls, record: Mapping[str, Any], custom: Sequence[type[Evidence]] = ()) -> Self:
        kinds: list[type[Evidence]] = [Paths, LinkCounts] if record["rules"] else []
        return cls(np.array(record["weights"]), [kind.load(record) for kind in (*kinds, *custom)])
