"""Paths as the second stage sees them: with how widely each rule scatters, which the trees can weigh."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from kglink.data.graph import Graph
from kglink.distributed.world import World
from kglink.ranking.evidence.base import Queries
from kglink.ranking.evidence.paths import ASSUMED_MISSES, Paths, Walks, greatest
from kglink.schema import Pair


class PathShares(Paths):
    """A rule says more for a candidate if it reaches few others.

    So each rule also has a chance [n]: how often the answer was among a query's candidates by that rule.
    Those candidates share the chance, each by the probability of its walks.
    """

    names = Paths.names | dict.fromkeys(("nearness", "best_share", "shares", "rule_walk", "rules"), 0.0)

    def __init__(
        self, longest: int, walks: int, paths: Any = (), confidences: Any = (), chances: Any = ()
    ) -> None:
        super().__init__(longest, paths, confidences)
        self.walks, self.chances = walks, np.array(chances)

    @property
    def least_mass(self) -> float:
        return 1 / self.walks

    def fit(self, graph: Graph, world: World, pair: Pair) -> Self:
        rules, (hits, tries, queries) = self._counted_rules(graph, world, pair)
        ratios = (hits / (count + ASSUMED_MISSES) for count in (tries, queries))
        return type(self)(self.longest, self.walks, rules, *ratios)

    def _describe(self, queries: Queries, walks: Walks, places: np.ndarray, rules: np.ndarray) -> np.ndarray:
        known = queries.graph.known(queries.pair.name, queries.side, "train")
        mass = walks.mass * ~known.contains(
            queries.given[walks.rows], queries.relations[walks.rows], walks.ends
        )
        _, groups = np.unique(walks.paths + walks.rows.astype(np.uint64), return_inverse=True)
        totals = np.bincount(groups, mass).clip(min=self.least_mass)
        shares = self._of_rules(self.chances, walks.paths) * mass / totals[groups]
        more = [
            greatest(places, self.longest + 1 - walks.lengths),
            greatest(places, shares),
            np.bincount(places, shares),
            np.bincount(places, self._of_rules(self.confidences, walks.paths) * walks.mass),
            np.bincount(places, rules > 0),
        ]
        # As logarithms, so that a gap to the best in the list is a ratio.
        more[1:4] = [np.log1p(values * self.walks) for values in more[1:4]]
        return np.column_stack([super()._describe(queries, walks, places, rules), *more])

    def save(self) -> dict[str, Any]:
        """As arrays, where a mix keeps its rules in the model's config."""
        return dict(vars(self))

    @classmethod
    def load(cls, record: Mapping[str, Any]) -> Self:
        return cls(**record)
