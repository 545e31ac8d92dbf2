"""Drawing some of each node's training links, at a cost that does not grow with the number that it has."""

from typing import NamedTuple

import numpy as np

from kglink.data.adjacency import Adjacency
from kglink.data.graph import Graph
from kglink.data.ragged import ranges
from kglink.data.triples import Nodes
from kglink.support.hashing import scramble


class Drawn(NamedTuple):
    """k links, by row: the `rows [k]` of the nodes that were asked for, `labels [k]` and `neighbours [k]`."""

    rows: np.ndarray
    labels: np.ndarray
    neighbours: np.ndarray


class LinkSampler:
    """Draws from all training links of a graph. Its nodes are numbered as by `Nodes`.

    A node's draw depends only on the `seed`, its type and number, and its links. A smaller draw is the start
    of a larger one, so an entity that two layers encode brings no further neighbours for the second.
    """

    def __init__(self, graph: Graph, seed: int) -> None:
        self.seed, self.adjacency, self.nodes = seed, Adjacency.of(graph), Nodes(graph)
        self.offsets = self.adjacency.offsets
        self.targets, self.labels = self.adjacency.targets, self.adjacency.labels
        self.starts, self.sizes = np.array([*self.nodes.starts.values()]), graph.schema.entities
        # The adjacency has no nodes for entities that were added without links, so its numbers may differ.
        self._their_starts = np.array([*self.adjacency.starts.values()])
        self._their_sizes = np.array([*self.adjacency.sizes.values()])

    def draw(self, nodes: np.ndarray, most: int, before: np.ndarray) -> Drawn:
        """Up to `most` different links of each of `nodes [n]`. A step draws only from `before [n]`."""
        first, stop = self.span(nodes)
        rows, ranks = self.ranks(nodes, stop - first, most)
        return self.at(rows, first[rows] + ranks)

    def span(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The place [n] of each node's first link, and the place [n] after its last."""
        own = self.in_adjacency(nodes)
        return self.offsets[own], self.offsets[own + 1]

    def in_adjacency(self, nodes: np.ndarray) -> np.ndarray:
        types, ids = self._split(nodes, self.starts)
        has_node = ids < self._their_sizes[types]
        return np.where(has_node, ids + self._their_starts[types], self.adjacency.count - 1)

    def ranks(self, nodes: np.ndarray, choices: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
        """For each node, up to `most` different numbers below its `choices [n]`: rows [k] and numbers [k].

        They go round from a random start in random strides. A stride that has no factor in common with the
        number of choices comes to each of them once, so no list of them all has to be shuffled.
        """
        counts, sizes = np.minimum(choices, most), np.maximum(choices, 1)
        bits = self.bits(nodes)
        starts, strides = (
            (half % sizes.astype(np.uint64)).astype(np.int64) for half in divmod(bits, 1 << 32)
        )
        unfit = np.flatnonzero(np.gcd(strides, sizes) > 1)
        while len(unfit):
            strides[unfit] += 1
            unfit = unfit[np.gcd(strides[unfit], sizes[unfit]) > 1]
        rows = np.repeat(np.arange(len(nodes)), counts)
        return rows, (starts[rows] + strides[rows] * ranges(np.zeros_like(counts), counts)) % sizes[rows]

    def bits(self, nodes: np.ndarray) -> np.ndarray:
        """Random uint64 [n]. They go by type and entity, as adding entities renumbers later types' nodes."""
        types, ids = self._split(nodes, self.starts)
        return scramble((types << 40) + ids, self.seed)

    def at(self, rows: np.ndarray, places: np.ndarray) -> Drawn:
        neighbours = self.targets[places]
        if not np.array_equal(self.starts, self._their_starts):
            types, ids = self._split(neighbours, self._their_starts)
            neighbours = ids + self.starts[types]
        return Drawn(rows, self.labels[places].astype(np.int64), neighbours)

    @staticmethod
    def _split(nodes: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        types = starts.searchsorted(nodes, "right") - 1
        return types, nodes - starts[types]
