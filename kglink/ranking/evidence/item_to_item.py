"""EASE (Steck 2019): a linear model of which entities are answers together."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from kglink.data.adjacency import Adjacency
from kglink.data.graph import Graph
from kglink.data.ragged import places_in_lists, ranges
from kglink.distributed.world import World
from kglink.ranking.evidence.base import Evidence, Queries, Reason, in_adjacency, link_of
from kglink.ranking.evidence.link_groups import link_groups
from kglink.schema import Pair

ITEMS = 3000  # Fitting inverts a square matrix, so of a larger type only the most linked entities take part.
LARGEST_BASKET, KEPT_WEIGHTS, PENALTY = 1000, 256, 10
MOST_KNOWN, PROPOSED, SHOWN = 512, 64, 3
PARTS = ("items", "columns", "weights")


class ItemToItem(Evidence):
    """For each side: the sorted `items [n]`, and each one's largest `weights [n, k]` with their `columns`."""

    kind = "item_to_item"
    names = dict.fromkeys(("sum", "mean"), 0.0)

    def __init__(self, arrays: Mapping[str, np.ndarray] | None = None) -> None:
        self.arrays = dict(arrays or {})

    def fit(self, graph: Graph, world: World, pair: Pair) -> Self:
        types = {side: pair.answer_type(side) for side in pair.trained_sides}
        own = {name: _fit(graph, name) for name in set(types.values())} if world.is_main else {}
        fitted = world.gather_objects(own)[0]
        parts = [(side, zip(PARTS, fitted[name], strict=True)) for side, name in types.items()]
        return type(self)({f"{side}_{name}": array for side, named in parts for name, array in named})

    def propose(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        items, (scores, known) = self.arrays[f"{queries.side}_items"], self._scores(queries)
        best = np.argsort(-scores, axis=1, kind="stable")[:, :PROPOSED]
        sums = np.take_along_axis(scores, best, 1).clip(min=0)
        return np.where(sums > 0, items[best], -1), np.stack([sums, sums / known], -1)

    def features(self, queries: Queries, candidates: np.ndarray) -> np.ndarray:
        items, (scores, known) = self.arrays[f"{queries.side}_items"], self._scores(queries)
        places = np.searchsorted(items, candidates).clip(max=len(items) - 1)
        sums = np.take_along_axis(scores, places, 1) * (items[places] == candidates)
        return np.stack([sums, sums / known], -1)

    def why(self, query: Queries, candidate: int) -> list[Reason]:
        graph, pair, side, (given,), (relation,) = query
        items, columns, weights = (self.arrays[f"{side}_{part}"] for part in PARTS)
        _, known = self._known(query)
        places = places_in_lists(items[columns[known]], np.full((len(known), 1), candidate))[:, 0]
        gains = weights[known, places] * (places >= 0)
        best = known[[row for row in np.argsort(-gains, kind="stable")[:SHOWN] if gains[row] > 0]]
        links = [link_of(graph, pair, side, given, relation, item) for item in items[best]]
        return [Reason("These known answers often go together with the candidate.", links)] if links else []

    def save(self) -> dict[str, Any]:
        return self.arrays

    @classmethod
    def load(cls, record: Mapping[str, Any]) -> Self:
        return cls(record)

    def _known(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        """The queries' known answers that are items: rows [k], and places [k] among the items."""
        items, groups = self.arrays[f"{queries.side}_items"], link_groups(queries.graph)
        starts, sizes = groups.find(*in_adjacency(queries))
        sizes, type = sizes.clip(max=MOST_KNOWN), queries.pair.answer_type(queries.side)
        answers = Adjacency.of(queries.graph).entities(type, groups.members[ranges(starts, sizes)])
        places = np.searchsorted(items, answers).clip(max=len(items) - 1)
        is_item = items[places] == answers
        return np.repeat(np.arange(len(sizes)), sizes)[is_item], places[is_item]

    def _scores(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        """Each item's score [m, n], 0 for known answers, and the number [m, 1] of those, at least 1."""
        items, columns, weights = (self.arrays[f"{queries.side}_{part}"] for part in PARTS)
        (rows, known), count = self._known(queries), len(queries.given)
        cells = rows[:, None] * len(items) + columns[known]
        scores = np.bincount(cells.ravel(), weights[known].ravel(), count * len(items))
        scores = scores.reshape(count, len(items))
        scores[rows, known] = 0
        return scores, np.bincount(rows, minlength=count).clip(min=1)[:, None]


def _fit(graph: Graph, type: str) -> tuple[np.ndarray, ...]:
    """The answers of each training query, of any relation, are one basket."""
    from scipy import sparse

    adjacency, groups = Adjacency.of(graph), link_groups(graph)
    nodes = adjacency.nodes(type, np.arange(adjacency.sizes[type]))
    items = np.sort(np.argsort(-adjacency.degrees(nodes), kind="stable")[:ITEMS])
    # The twin of an item's link is a basket that holds the item.
    degrees = adjacency.degrees(nodes[items])
    baskets = groups.twins[ranges(adjacency.offsets[nodes[items]], degrees)]
    _, baskets, sizes = np.unique(baskets, return_inverse=True, return_counts=True)
    kept = sizes[baskets] <= LARGEST_BASKET
    cells = baskets[kept], np.repeat(np.arange(len(items)), degrees)[kept]
    holds = sparse.csr_array((np.ones(kept.sum()), cells), (len(sizes), len(items)))
    weights = ease_weights(holds)
    columns = np.argsort(-np.abs(weights), axis=1, kind="stable")[:, :KEPT_WEIGHTS]
    return items, columns.astype(np.int16), np.take_along_axis(weights, columns, 1)


def ease_weights(holds: Any) -> np.ndarray:
    """A sparse matrix of which items each basket `holds [baskets, n]` -> what each says of each [n, n]."""
    from scipy import linalg

    together = (holds.T @ holds).toarray()
    together[np.diag_indices(len(together))] += PENALTY * max(together.diagonal().mean(), 1)
    weights = linalg.inv(together, overwrite_a=True)
    weights /= -weights.diagonal()
    np.fill_diagonal(weights, 0)
    return weights.round(5).astype(np.float32)  # The last bits vary with the number of threads.
