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


class Extended(Graph):
    """A view whose training links are those of `base`, if it has one, and for each pair some `further`."""

    base: Graph | None
    further: dict[str, np.ndarray]


class Labels:
    """The numbers of a graph's nodes and labels. A label is a pair's relation in one direction.

    `meanings` says which, and `opposites` has the label that leads back. The last node has no links, and
    stands for every entity that was added later.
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

    def label(self, pair: str, side: Side, relations: np.ndarray) -> np.ndarray:
        """The labels [m] of the links that answer queries for `side` with `relations [m]`."""
        return self.first_labels[pair] + self.pairs[pair].directed(relations, side)

    def nodes(self, type: str, numbers: np.ndarray) -> np.ndarray:
        """Entity numbers [...] -> their nodes [...]. Like a new entity, -1 gets the node without links."""
        has_node = (numbers >= 0) & (numbers < self.sizes[type])
        return np.where(has_node, numbers.astype(np.int64) + self.starts[type], self.count - 1)

    def entities(self, type: str, nodes: np.ndarray) -> np.ndarray:
        """nodes [k] -> their entity numbers [k], or -1 where they are of another type."""
        numbers = nodes - self.starts[type]
        return np.where((numbers >= 0) & (numbers < self.sizes[type]), numbers, -1)

    def nodes_of(self, old: "Labels") -> np.ndarray:
        """The nodes that the entities of a smaller graph have here, in the order of their old nodes."""
        return np.concatenate([self.nodes(type, np.arange(size)) for type, size in old.sizes.items()])

    def both_ways(self, triples: Arrays) -> tuple[np.ndarray, ...]:
        """Each pair's triples -> the sources [2n], labels [2n] and targets [2n] of their links."""
        links = []
        for name, own in triples.items():
            heads, tails = (
                self.nodes(self.pairs[name].head, own[:, 0]),
                self.nodes(self.pairs[name].tail, own[:, 2]),
            )
            links.append((heads, self.label(name, "tail", own[:, 1]), tails))
            links.append((tails, self.label(name, "head", own[:, 1]), heads))
        return tuple(map(np.concatenate, zip(*links, strict=True)))


class Adjacency(Labels):
    """Node n's links are `offsets[n]:offsets[n + 1]` of `targets` and `labels`, sorted by target.

    A link that repeats is there once. Of an `Extended` graph, `inserted` has the links that its base lacks.
    """

    inserted: tuple[np.ndarray, np.ndarray, np.ndarray]  # Their sources, labels and targets.

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        if isinstance(graph, Extended):
            arrays = self._extend(graph)
        else:
            arrays = index_of(graph, "adjacency", partial(self._sort_links, graph))
        self.offsets, self.targets, self.labels = arrays["offsets"], arrays["targets"], arrays["labels"]

    @classmethod
    def of(cls, graph: Graph) -> "Adjacency":
        if (graph := graph.before_additions or graph) not in _made:
            _made[graph] = cls(graph)
        return _made[graph]

    def degrees(self, nodes: np.ndarray) -> np.ndarray:
        return self.offsets[nodes + 1] - self.offsets[nodes]

    def links(self, nodes: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The first `counts [m]` links of each of `nodes [m]`: rows [k] of those, labels [k], targets [k]."""
        places = ranges(self.offsets[nodes], counts)
        return np.repeat(np.arange(len(nodes)), counts), self.labels[places], self.targets[places]

    def _sort_links(self, graph: Graph) -> Arrays:
        triples = {name: graph.triples(name, "train") for name in self.pairs}
        for name in (name for name, pair in self.pairs.items() if pair.repeats):
            triples[name] = triples[name][np.diff(triples[name], axis=0, prepend=-1).any(1)]
        sources, labels, targets = self.both_ways(triples)
        order = np.lexsort((targets, sources))
        offsets = np.searchsorted(sources[order], np.arange(self.count + 1))
        return {"offsets": offsets, "targets": targets[order], "labels": labels[order].astype(np.int32)}

    def _extend(self, graph: Extended) -> Arrays:
        """Inserts the further links among those of the base, which takes no sorting of these."""
        degrees, targets, labels = (
            np.zeros(self.count, np.int64),
            np.empty(0, np.int64),
            np.empty(0, np.int32),
        )
        if graph.base:
            old = Adjacency.of(graph.base)
            moved = self.nodes_of(old)
            degrees[moved] = np.diff(old.offsets)[:-1]
            targets, labels = old.targets if old.starts == self.starts else moved[old.targets], old.labels
        keys = np.repeat(np.arange(self.count) * self.count, degrees) + targets
        sources, new_labels, new_targets = self.both_ways(graph.further)
        new = np.stack([sources * self.count + new_targets, new_labels], 1)[
            np.lexsort((new_labels, new_targets, sources))
        ]
        new = new[np.diff(new, axis=0, prepend=-1).any(1)]
        starts, stops = (np.searchsorted(keys, new[:, 0], side) for side in ("left", "right"))
        rows = np.repeat(np.arange(len(new)), stops - starts)
        is_new = np.bincount(rows, labels[ranges(starts, stops - starts)] == new[rows, 1], len(new)) == 0
        (sources, new_targets), places = np.divmod(new[is_new, 0], self.count), stops[is_new]
        self.inserted = sources, new[is_new, 1], new_targets
        return {
            "offsets": np.append(0, np.cumsum(degrees + np.bincount(sources, minlength=self.count))),
            "targets": np.insert(targets, places, new_targets),
            "labels": np.insert(labels, places, new[is_new, 1]),
        }


def index_of(graph: Graph, name: str, make: Callable[[], Arrays]) -> Arrays:
    """Read-only arrays over a graph's links. One process of a machine makes large ones, and all map them."""

    def write(folder: Path) -> None:
        for part, array in make().items():
            np.save(folder / f"{part}.npy", array)

    is_view = isinstance(graph, HeldOut | Rehearsal | Extended)  # Those would only fill the cache.
    if not is_view and sum(len(graph.triples(name, "train")) for name in graph.schema.pairs) >= FEWEST_MAPPED:
        return {path.stem: read_array(path) for path in graph.cached(name, write).glob("*.npy")}
    for array in (arrays := make()).values():
        array.flags.writeable = False
    return arrays
