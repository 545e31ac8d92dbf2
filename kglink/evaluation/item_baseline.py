"""The baseline `item_to_item` of recommending: EASE (Steck 2019) over the answers of training queries."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from kglink.data.graph import Graph
from kglink.data.history.timetable import Asked, Timetable
from kglink.data.known import KnownAnswers
from kglink.ranking.evidence.item_to_item import ITEMS, LARGEST_BASKET, ease_weights

FEWEST_ANSWERS = 5  # Of a training query on average. With fewer, a query has too little to go by.
MOST_TRIPLES = 20_000_000


class Ease(NamedTuple):
    """The sorted `items [n]`, the commonest answers, and what each says of each: `weights [n, n]`."""

    items: np.ndarray
    weights: np.ndarray


_FITTED: WeakKeyDictionary[Graph, dict[tuple[str, str], Ease | None]] = WeakKeyDictionary()


def item_baseline(timetable: Timetable, allowed: np.ndarray | None) -> "AlsoLinked | None":
    """None where queries have few answers. Where links repeat, the baseline is recurrency instead."""
    graph, pair, side = timetable.graph, timetable.pair, timetable.side
    if (pair.name, side) not in (found := _FITTED.setdefault(graph, {})):
        found[pair.name, side] = None if pair.repeats else _fit(graph.known(pair.name, side, "train"))
    return AlsoLinked(ease, timetable, allowed) if (ease := found[pair.name, side]) else None


def _fit(known: KnownAnswers) -> Ease | None:
    from scipy import sparse

    if not 0 < len(known) <= MOST_TRIPLES:
        return None
    queries, answers = np.divmod(known.keys, known.packing.answers)
    baskets = np.cumsum(np.diff(queries, prepend=queries[0]) != 0)
    if (sizes := np.bincount(baskets)).mean() < FEWEST_ANSWERS:
        return None
    items, places, counts = np.unique(answers, return_inverse=True, return_counts=True)
    commonest, kept = np.sort(np.argsort(-counts, kind="stable")[:ITEMS]), sizes[baskets] <= LARGEST_BASKET
    holds = sparse.csr_array((np.ones(kept.sum()), (baskets[kept], places[kept])), (len(sizes), len(items)))
    return Ease(items[commonest], ease_weights(holds[:, commonest]))


class AlsoLinked:
    """A candidate's score is the sum of its weights from the query's known answers, or 0 if it is no item."""

    def __init__(self, ease: Ease, timetable: Timetable, allowed: np.ndarray | None) -> None:
        (self.items, self.weights), self.pair, self.side = ease, timetable.pair, timetable.side
        count = timetable.graph.schema.entities[self.pair.answer_type(self.side)]
        self.is_allowed = np.full(count, allowed is None)
        if allowed is not None:
            self.is_allowed[allowed] = True

    def ranks(self, graph: Graph, hidden: KnownAnswers, asked: Asked, answers: np.ndarray) -> np.ndarray:
        from scipy import sparse

        (given, relations, _), count = asked, len(answers)
        rows, known = graph.known(self.pair.name, self.side, "train").of(given, relations)
        is_item, places = self._places(known)
        cells = np.ones(is_item.sum(), np.float32), (rows[is_item], places[is_item])
        scores = sparse.csr_array(cells, (count, len(self.items))) @ self.weights
        is_item, places = self._places(answers)
        own = scores[np.arange(count), places] * is_item

        rivals = self.is_allowed[self.items] & ~hidden.contains(
            given[:, None], relations[:, None], self.items
        )
        rows, known = hidden.of(given, relations)
        others = self.is_allowed.sum() - np.bincount(rows, self.is_allowed[known], count) - rivals.sum(1)
        halves = (np.sign(scores - own[:, None]) + 1).sum(1, where=rivals) + others * (np.sign(-own) + 1)
        return 1 + halves / 2

    def _places(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places = np.searchsorted(self.items, ids).clip(max=len(self.items) - 1)
        return self.items[places] == ids, places
