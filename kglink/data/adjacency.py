"""The training triples of all pairs as one graph, in which a link can be followed both ways."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np

from kglink.data.graph import Graph
from kglink.data.held_out import HeldOut, Rehearsal
from kglink.data.ragged import ranges
from kglink.data.store import read_array
from kglink.data.triples import Nodes
from kglink.schema import Pair, Side

FEWEST_MAPPED = 100_000  # The index of fewer triples takes a few megabytes, and is made in a moment.
SIDES: tuple[Side, ...] = ("tail", "head")
Arrays = dict[str, np.ndarray]

_made: WeakKeyDictionary[Graph, "Adjacency"] = WeakKeyDictionary()


class Adjacency:
    """Node n's links are `offsets[n]:offsets[n + 1]` of `targets` and `labels`, sorted by target.

    A label is a pair's relation in one direction: `meanings` says which, and `opposites` has the label that
    leads back. The last node has no links, and stands for every entity that was added after training.
    """

    def __init__(self, graph: Graph) -> None:
        nodes, self.pairs = Nodes(graph), graph.schema.pairs
        self.starts, self.sizes, self.count = nodes.starts, graph.schema.entities, nodes.count + 1
        counts = [2 * len(pair.relations) for pair in self.pairs.values()]
        self.first_labels = dict(zip(self.pairs, np.cumsum([0, *counts]).tolist(), strict=False))
        self.meanings: list[tuple[Pair, Side, int]] = []
        opposites = []
        for name, pair in self.pairs.items():
            relations = np.arange(len(pair.relations))
            self.meanings += [(pair, side, relation) for side in SIDES for relation in relations.tolist()]
            opposites += [self.label(name, side, relations) for side in reversed(SIDES)]
        self.opposites = np.concatenate(opposites)
        arrays = index_of(graph, "adjacency", partial(self._sort_links, graph))
        self.offsets, self.targets, self.labels = arrays["offsets"], arrays["targets"], arrays["labels"]

    @classmethod
    def of(cls, graph: Graph) -> "Adjacency":
        if (graph := graph.before_additions or graph) not in _made:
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

    def nodes(self, type: str, numbers: np.ndarray) -> np.ndarray:
        """Entity numbers [...] -> their nodes [...]. Like a new entity, -1 gets the node without links."""
        has_node = (numbers >= 0) & (numbers < self.sizes[type])
        return np.where(has_node, numbers.astype(np.int64) + self.starts[type], self.count - 1)

    def entities(self, type: str, nodes: np.ndarray) -> np.ndarray:
        """nodes [k] -> their entity numbers [k], or -1 where they are of another type."""
        numbers = nodes - self.starts[type]
        return np.where((numbers >= 0) & (numbers < self.sizes[type]), numbers, -1)

    def _sort_links(self, graph: Graph) -> Arrays:
        links = []
        for name, pair in self.pairs.items():
            triples = graph.triples(name, "train")
            heads, tails = self.nodes(pair.head, triples[:, 0]), self.nodes(pair.tail, triples[:, 2])
            links.append((heads, self.label(name, "tail", triples[:, 1]), tails))
            links.append((tails, self.label(name, "head", triples[:, 1]), heads))
        sources, labels, targets = map(np.concatenate, zip(*links, strict=True))
        order = np.lexsort((targets, sources))
        offsets = np.searchsorted(sources[order], np.arange(self.count + 1))
        return {"offsets": offsets, "targets": targets[order], "labels": labels[order].astype(np.int32)}


def index_of(graph: Graph, name: str, make: Callable[[], Arrays]) -> Arrays:
    """Read-only arrays over a graph's links. One process of a machine makes large ones, and all map them."""

    def write(folder: Path) -> None:
        for part, array in make().items():
            np.save(folder / f"{part}.npy", array)

    is_large = sum(len(graph.triples(pair, "train")) for pair in graph.schema.pairs) >= FEWEST_MAPPED
    if is_large and not isinstance(graph, HeldOut | Rehearsal):  # Those would only fill the cache.
        return {path.stem: read_array(path) for path in graph.cached(name, write).glob("*.npy")}
    for array in (arrays := make()).values():
        array.flags.writeable = False
    return arrays
