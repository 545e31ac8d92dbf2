"""The order of an epoch's triples. It depends on the data, the seed and the epoch, and on no process.

An order yields windows: consecutive triples, each with the number of its group. Triples of one group follow
one another. No order holds more than a window of triples in memory.
"""

from collections.abc import Iterator
from itertools import count, zip_longest
from pathlib import Path

import numpy as np

from kglink.batching.groups import Order, anchors, node_order
from kglink.data.graph import Graph
from kglink.data.ragged import places_in_runs
from kglink.data.triples import Nodes, StoredTriples, Triples, training_triples
from kglink.support.files import create_array
from kglink.support.hashing import scramble, seed_of

WINDOW = 65_536

Window = tuple[Triples, np.ndarray]


def make_order(graph: Graph, order: Order) -> "RandomOrder | GroupedOrder | StreamOrder":
    """Its `windows(seed, start)` are the triples from place `start` on, of the epoch that has this seed."""
    if training_triples(graph) is None:
        return StreamOrder(graph, order)
    return RandomOrder(graph) if order == "random" else GroupedOrder(graph, order)


def places(start: int, stop: int) -> Iterator[np.ndarray]:
    return (np.arange(first, min(first + WINDOW, stop)) for first in range(start, stop, WINDOW))


def permute(numbers: np.ndarray, total: int, seed: int) -> np.ndarray:
    """Where a random permutation of `range(total)` sends `numbers`, without making the permutation.

    A Feistel network permutes all numbers of its width; one that lands past `total` goes through again.
    """
    half = np.uint64((total.bit_length() + 1) // 2)
    mask = (np.uint64(1) << half) - np.uint64(1)
    result, pending = numbers.astype(np.uint64), np.arange(len(numbers))
    while len(pending):
        left, right = result[pending] >> half, result[pending] & mask
        for turn in range(4):
            left, right = right, left ^ (scramble(right, seed_of(seed, turn)) & mask)
        result[pending] = (left << half) | right
        pending = pending[result[pending] >= total]
    return result.astype(np.int64)


class RandomOrder:
    """A shuffle of all triples. Each is a group of its own."""

    def __init__(self, graph: Graph) -> None:
        self.stored = StoredTriples(graph)

    def windows(self, seed: int, start: int) -> Iterator[Window]:
        for numbers in places(start, len(self.stored)):
            yield self.stored[permute(numbers, len(self.stored), seed)], numbers


class GroupedOrder:
    """A shuffle of nodes, each followed by the triples that are anchored at it."""

    def __init__(self, graph: Graph, order: Order) -> None:
        self.order, self.stored, self.nodes = order, StoredTriples(graph), Nodes(graph)
        self.degree = np.concatenate([graph.entities[name].degree for name in graph.schema.entities])
        folder = graph.cached(f"triples-{order}", self._sort_by_anchor)
        self.sizes = np.load(folder / "sizes.npy")
        self.numbers = np.load(folder / "numbers.npy", mmap_mode="r")

    def windows(self, seed: int, start: int) -> Iterator[Window]:
        nodes = node_order(self.order, self._edges, self.degree, seed)
        ends, firsts = np.cumsum(self.sizes[nodes]), np.cumsum(self.sizes) - self.sizes
        for numbers in places(start, len(self.stored)):
            group = nodes[np.searchsorted(ends, numbers, side="right")]
            # A group's place in the epoch turns it, so one that spans steps is cut anew in each epoch.
            yield self.stored[self.numbers[firsts[group] + numbers % self.sizes[group]]], group

    def _edges(self) -> Iterator[np.ndarray]:
        return (self.nodes.of(self.stored[numbers]) for numbers in places(0, len(self.stored)))

    def _sort_by_anchor(self, folder: Path) -> None:
        """A counting sort of the triples' numbers, into a file."""
        sizes = np.zeros(self.nodes.count, np.int64)
        for ends in self._edges():
            np.add.at(sizes, anchors(self.order, ends, self.degree), 1)
        np.save(folder / "sizes.npy", sizes)
        result = create_array(folder / "numbers.npy", np.int64, (len(self.stored),))
        free = np.cumsum(sizes) - sizes
        for numbers, ends in zip(places(0, len(self.stored)), self._edges(), strict=True):
            group = anchors(self.order, ends, self.degree)
            by_group = np.lexsort((scramble(numbers, 0), group))
            group = group[by_group]
            result[free[group] + places_in_runs(group)] = numbers[by_group]
            np.add.at(free, group, 1)
        result.flush()


class StreamOrder:
    """A window from each stream and one from the store, shuffled or grouped together; then the next.

    Every reader reads all of a stream and keeps its own share. So there is one order and one cursor,
    however unequal the stream's files or shards are.
    """

    def __init__(self, graph: Graph, order: Order) -> None:
        self.graph, self.order, self.nodes = graph, order, Nodes(graph)

    def windows(self, seed: int, start: int) -> Iterator[Window]:
        stored = (triples for triples, _ in RandomOrder(self.graph).windows(seed, 0))
        streams = [self._read(number, name) for number, name in enumerate(self.graph.schema.pairs)]
        place = 0
        for turn, parts in zip(count(), zip_longest(stored, *streams)):
            triples = Triples.join([part for part in parts if part is not None])
            if place + len(triples) > start:
                index, groups = self._arrange(triples, place, seed_of(seed, turn))
                skipped = max(start - place, 0)
                yield triples[index[skipped:]], groups[index[skipped:]]
            place += len(triples)

    def _arrange(self, triples: Triples, place: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The order [n] of a window's triples, and their groups [n]."""
        numbers = place + np.arange(len(triples))
        if self.order == "random":
            return scramble(numbers, seed).argsort(), numbers
        nodes, ends = np.unique(self.nodes.of(triples), return_inverse=True)
        degree = np.bincount(ends.ravel())
        groups = anchors(self.order, ends, degree)
        turns = node_order(self.order, lambda: [ends], degree, seed).argsort()
        return np.lexsort((scramble(numbers, seed), turns[groups])), nodes[groups]

    def _read(self, number: int, name: str) -> Iterator[Triples]:
        """A pair's stream in windows of one size, whatever the size of its chunks."""
        stream = self.graph.stream(name)
        waiting: list[Triples] = []
        for rows, extras in stream.chunks() if stream else ():
            waiting.append(Triples.of_pair(number, rows, extras))
            while sum(map(len, waiting)) >= WINDOW:
                triples = Triples.join(waiting)
                yield triples[:WINDOW]
                waiting = [triples[WINDOW:]]
        if sum(map(len, waiting)):
            yield Triples.join(waiting)
