"""The training triples of all pairs as one graph, in which a link can be followed both ways."""

from weakref import WeakKeyDictionary

import numpy as np

from kglink.data.graph import Graph
from kglink.data.ragged import ranges
from kglink.data.triples import Nodes
from kglink.schema import Side

_made: WeakKeyDictionary[Graph, "Adjacency"] = WeakKeyDictionary()


class Adjacency:
    """Node n's links are `offsets[n]:offsets[n + 1]` of `targets` and `labels`, sorted by target.

    A label is a pair's relation in one direction. It is all in memory, at 24 bytes a triple.
    """

    def __init__(self, graph: Graph) -> None:
        nodes, self.pairs = Nodes(graph), graph.schema.pairs
        self.starts, self.sizes = nodes.starts, graph.schema.entities
        counts = [2 * len(pair.relations) for pair in self.pairs.values()]
        self.first_labels = dict(zip(self.pairs, np.cumsum([0, *counts]).tolist(), strict=False))
        links = []
        for name, offsets in zip(self.pairs, nodes.offsets, strict=True):
            triples = graph.triples(name, "train")
            heads, tails = (triples[:, ::2] + offsets).T
            links.append((heads, self.label(name, "tail", triples[:, 1]), tails))
            links.append((tails, self.label(name, "head", triples[:, 1]), heads))
        sources, labels, targets = map(np.concatenate, zip(*links, strict=True))
        order = np.lexsort((targets, sources))
        self.targets, self.labels = targets[order], labels[order].astype(np.int32)
        self.offsets = np.searchsorted(sources[order], np.arange(nodes.count + 1))

    @classmethod
    def of(cls, graph: Graph) -> "Adjacency":
        if graph not in _made:
            _made[graph] = cls(graph)
        return _made[graph]

    def label(self, pair: str, side: Side, relations: np.ndarray) -> np.ndarray:
        """The labels [m] of the links that answer queries for `side` with `relations [m]`."""
        return self.first_labels[pair] + self.pairs[pair].directed(relations, side)

    def degrees(self, nodes: np.ndarray) -> np.ndarray:
        return self.offsets[nodes + 1] - self.offsets[nodes]

    def links(self, nodes: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The first `counts [m]` links of each of `nodes [m]`: rows [k] of those, labels [k], targets [k]."""
        places = ranges(self.offsets[nodes], counts)
        return np.repeat(np.arange(len(nodes)), counts), self.labels[places], self.targets[places]

    def entities(self, type: str, nodes: np.ndarray) -> np.ndarray:
        """nodes [k] -> their entity numbers [k], or -1 where they are of another type."""
        numbers = nodes - self.starts[type]
        return np.where((numbers >= 0) & (numbers < self.sizes[type]), numbers, -1)
