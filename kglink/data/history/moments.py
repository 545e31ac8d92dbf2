"""Which links count as evidence at some moment."""

from collections.abc import Callable
from math import inf
from typing import Any, Literal, NamedTuple

import numpy as np

from kglink.data.graph import Graph
from kglink.schema import Pair, Split

Part = Literal["train", "valid", "test", "later", "added"]
PARTS: tuple[Part, ...] = ("train", "valid", "test", "later", "added")


class Moment(NamedTuple):
    """For each part of a graph, the time before which its links count.

    Of a pair without times, the training links and the added ones always count, and no others.
    """

    train: float = inf
    valid: float = -inf
    test: float = -inf
    later: float = -inf
    added: float = inf

    def before(self, time: float) -> "Moment":
        return Moment._make(min(limit, time) for limit in self)


NOW = Moment(inf, inf, inf, inf, inf)


class Links(NamedTuple):
    """`triples [n, 3]` and their `times [n]`, which are -inf in a pair without times."""

    triples: np.ndarray
    times: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Links":
        return Links(self.triples[rows], self.times[rows])

    def both_ways(self, pair: Pair) -> "Links":
        """These, and after them the reverse of each whose relation is symmetric."""
        times = np.concatenate([self.times, self.times[pair.is_symmetric(self.triples[:, 1])]])
        return Links(pair.both_ways(self.triples), times)


def links_in(graph: Graph, pair: str, part: Part) -> Links:
    if part == "added":
        triples, times = graph.added(pair)
    elif part == "later":
        triples, times = graph.later(pair)
    else:
        triples, times = graph.triples(pair, part), graph.times(pair, part)
    return Links(triples, np.broadcast_to(-inf, len(triples)) if times is None else times)


def links_at(graph: Graph, pair: Pair, moment: Moment, parts: tuple[Part, ...] = PARTS) -> Links:
    """Those of the `parts` that count at this moment, in no order."""
    found = [Links(np.empty((0, 3), np.int32), np.empty(0))]
    for part in parts:
        if (limit := getattr(moment if pair.time else Moment(), part)) > -inf:
            links = links_in(graph, pair.name, part)
            found.append(links if limit == inf else links.take(links.times < limit))
    return Links._make(map(np.concatenate, zip(*found, strict=True)))


def start_of(graph: Graph, pair: Pair, split: Split) -> Moment:
    """What the queries of a split see under `history: split`."""
    times = graph.times(pair.name, split)
    if times is None or split == "train":
        return Moment()
    moment = Moment(valid=inf, later=inf) if split == "test" else Moment()
    return moment._replace(later=inf).before(times.min(initial=inf)) if pair.cut == "global" else moment


def earlier_held_out(graph: Graph, pair: Pair, split: Split) -> np.ndarray:
    """The triples [n, 3] that come before a split without being trained on."""
    parts: tuple[Part, ...] = ("valid", "later") if pair.cut == "mixed" else ("valid",)
    triples = np.concatenate([links_in(graph, pair.name, part).triples for part in parts])
    return triples if split == "test" else triples[:0]


def time_span(graph: Graph, pair: Pair) -> float:
    """How long a pair's training links go on, which is the unit of its time scales. 1 if that is no time."""
    times = links_in(graph, pair.name, "train").times
    return float(np.ptp(times)) or 1.0 if pair.time and len(times) else 1.0


def has_history(graph: Graph) -> bool:
    """Whether anything but the training links can be evidence."""
    return any(pair.time or len(graph.added(name)[0]) for name, pair in graph.schema.pairs.items())


def recall(kept: dict, key: Any, make: Callable[[], Any], capacity: int) -> Any:
    """From a cache. A full one gives up its newest entry, which suits passes that start over."""
    if key not in kept:
        if len(kept) >= capacity:
            kept.popitem()
        kept[key] = make()
    return kept[key]
