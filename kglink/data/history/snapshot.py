"""A view of a graph, whose training links are all that count at one moment."""

import copy
from collections.abc import Callable
from functools import cached_property
from math import inf
from pathlib import Path
from typing import Any, Self

import numpy as np

from kglink.data.adjacency import Extended
from kglink.data.graph import Graph
from kglink.data.history.events import KEPT, Events, events_at
from kglink.data.history.moments import PARTS, Links, Moment, earlier_held_out, links_at, recall
from kglink.data.known import KnownAnswers
from kglink.data.store import Which
from kglink.schema import SPLITS, Pair, Side, Split
from kglink.support.hashing import digest

KEPT_TRIPLES = 4_000_000  # Fitting goes through the same moments several times, so some are kept.


class History:
    """Makes the snapshots of a graph, and keeps what they share."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.trained = sum(len(graph.triples(name, "train")) for name in graph.schema.pairs)
        self.capacity = max(KEPT_TRIPLES // max(self.trained, 1), 2)
        self._snapshots: dict[Moment, Snapshot] = {}
        self._events: dict[Moment, Events] = {}

    @cached_property
    def last_trained(self) -> float:
        """The time of the latest training link."""
        times = (self.graph.times(name, "train") for name in self.graph.schema.pairs)
        return max((float(own.max(initial=-inf)) for own in times if own is not None), default=-inf)

    def at(self, moment: Moment) -> "Snapshot":
        if moment.train > self.last_trained:
            moment = moment._replace(train=inf)
        return recall(self._snapshots, moment, lambda: Snapshot(self, moment), self.capacity)

    def events(self, moment: Moment) -> Events:
        return recall(self._events, moment, lambda: events_at(self.graph, moment), KEPT)


class Snapshot(Extended):
    """Whatever reads `triples(pair, "train")`, the known answers or the adjacency reads the graph of then.

    An entity's `degree` still counts the links that the model was trained on.
    """

    def __init__(self, history: History, moment: Moment) -> None:
        graph = history.graph
        vars(self).update({key: value for key, value in vars(graph).items() if key != "fingerprint"})
        self.history, self.whole, self.moment, self.before_additions = history, graph, moment, None
        self.horizon, self.asked, self.clock = moment, ("", "train"), (np.empty(0, np.int64), np.empty(0))
        self.base = graph if moment.train == inf else None
        parts = PARTS[1:] if self.base else PARTS
        self.further = {
            name: links_at(graph, p, moment, parts).triples for name, p in self.schema.pairs.items()
        }
        self._links: dict[str, Links] = {}
        self._known: dict[tuple, KnownAnswers] = {}

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.whole.fingerprint, self.schema.entities, list(map(str, self.moment)))

    def cached(self, key: Any, build: Callable[[Path], None]) -> Path:
        """Only what encoders read is kept on disk, and that does not depend on the moment."""
        return self.whole.cached(key, build)

    def triples(self, pair: str, split: Split) -> np.ndarray:
        return self._visible(pair).triples if split == "train" else self.whole.triples(pair, split)

    def times(self, pair: str, split: Split) -> np.ndarray | None:
        is_merged = split == "train" and self.schema.pairs[pair].time
        return self._visible(pair).times if is_merged else self.whole.times(pair, split)

    def false_triples(self, pair: str, split: Split) -> np.ndarray:
        return self.whole.false_triples(pair, split)

    def known(self, pair: str, side: Side, which: Which) -> KnownAnswers:
        """With times, `all` has nothing that is yet to come, apart from the split that is `asking`."""
        if which == "false":
            return self.whole.known(pair, side, which)
        key = (pair, side, which, self.asked if which == "all" else None)
        if key not in self._known:
            self._known[key] = self._answers(self.schema.pairs[pair], side, which)
        return self._known[key]

    def asking(self, pair: Pair, split: Split) -> Self:
        """The same links, for the queries of one split."""
        view = self._twin()
        view.asked = (pair.name, split)
        return view

    def with_clock(self, horizon: Moment, keys: np.ndarray, times: np.ndarray) -> Self:
        """For queries that each see the events of `horizon` before their own time. See `until`."""
        view, order = self._twin(), keys.argsort()
        view.horizon, view.clock = horizon, (keys[order], times[order])
        return view

    def until(self, pair: Pair, given: np.ndarray, relations: np.ndarray) -> np.ndarray:
        """The time [m] before which each query sees the events."""
        keys, times = self.clock
        if not len(keys):
            return np.full(len(given), inf)
        return times[np.searchsorted(keys, given.astype(np.int64) * len(pair.relations) + relations)]

    def has_seen(self, pair: Pair, split: Split) -> bool:
        """Whether all links of a held-out split are evidence."""
        times = self.times(pair.name, split)
        return times is not None and getattr(self.moment, split) > times.max(initial=-inf)

    def with_entities(self, type: str, source: Any) -> Self:
        view = self._twin()
        view.whole = self.whole.with_entities(type, source)
        view.entities, view.schema, view._known = view.whole.entities, view.whole.schema, dict(self._known)
        return view

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a snapshot cannot be pickled, but its graph can")

    def __copy__(self) -> Self:
        view = object.__new__(type(self))
        vars(view).update(vars(self))
        return view

    def _twin(self) -> Self:
        view = copy.copy(self)
        view.before_additions = self.before_additions or self
        return view

    def _visible(self, name: str) -> Links:
        if name not in self._links:
            pair = self.schema.pairs[name]
            triples, times = links_at(self.whole, pair, self.moment)
            keys = KnownAnswers.packing_of(self.schema, pair, "tail").pack_side(triples, "tail")
            if pair.repeats:
                order = np.lexsort((times, keys))
            else:
                order = keys.argsort(kind="stable")
                order = order[np.diff(keys[order], prepend=-1) != 0]
            self._links[name] = Links(triples[order], times[order])
        return self._links[name]

    def _answers(self, pair: Pair, side: Side, which: Which) -> KnownAnswers:
        name, nothing = pair.name, self.further[pair.name][:0]

        def of(*parts: np.ndarray) -> KnownAnswers:
            return KnownAnswers.in_triples(self.schema, pair, side, np.concatenate([nothing, *parts]))

        if which == "train" or not pair.time:
            further = of(self.further[name])
            return self.whole.known(name, side, which) | further if self.base or not pair.time else further
        asked: tuple[Split, ...] = SPLITS[: SPLITS.index(self.asked[1]) + 1] if self.asked[0] == name else ()
        if pair.repeats:
            return of(*(self.whole.triples(name, split) for split in asked[-1:]))
        held_out = [self.whole.triples(name, split) for split in asked[-1:] if split != "train"]
        held_out += [earlier_held_out(self.whole, pair, split) for split in asked[-1:]]
        known = self.known(name, side, "train") | of(*held_out)
        return known | self.whole.known(name, side, "train") if asked and not self.base else known


def events_seen(graph: Graph) -> Events:
    """All that any query of this graph may see. Outside of a snapshot, those are the training links."""
    if isinstance(graph, Snapshot):
        return graph.history.events(graph.horizon)
    return events_at(graph.before_additions or graph, Moment(added=-inf))
