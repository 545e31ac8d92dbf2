"""Each node's training links in the order of their times, so that those before a time are one run."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from kglink.data.adjacency import Adjacency, Arrays, index_of
from kglink.data.graph import Graph


@dataclass(frozen=True)
class Timeline:
    """Node n's links are `offsets[n]:offsets[n + 1]` of `targets`, `labels` and `times`, as in `Adjacency`.

    A link that repeats is there once, at its first time. One without a time stands first, at -inf. To find a
    link by its ends, `sorted_targets` has each node's targets in ascending order, and `places` their places.
    """

    offsets: np.ndarray
    targets: np.ndarray
    labels: np.ndarray
    times: np.ndarray
    sorted_targets: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, graph: Graph) -> "Timeline | None":
        """None for a graph without time."""
        if not any(pair.time for pair in graph.schema.pairs.values()):
            return None
        return cls(**index_of(graph, "timeline", partial(_sort_links, graph)))


def _sort_links(graph: Graph) -> Arrays:
    adjacency, links = Adjacency.of(graph), []
    for name, pair in graph.schema.pairs.items():
        triples, times = graph.triples(name, "train"), graph.times(name, "train")
        is_first = np.diff(triples, axis=0, prepend=-1).any(1)  # Equal triples follow one another by time.
        triples = triples[is_first]
        times = np.full(len(triples), -np.inf) if times is None else times[is_first]
        heads, tails = adjacency.nodes(pair.head, triples[:, 0]), adjacency.nodes(pair.tail, triples[:, 2])
        links.append((heads, adjacency.label(name, "tail", triples[:, 1]), tails, times))
        links.append((tails, adjacency.label(name, "head", triples[:, 1]), heads, times))
    sources, labels, targets, times = map(np.concatenate, zip(*links, strict=True))
    order = np.lexsort((targets, times, sources))
    sources, targets = sources[order], targets[order]
    places = np.lexsort((targets, sources))
    return {
        "offsets": sources.searchsorted(np.arange(adjacency.count + 1)),
        "targets": targets,
        "labels": labels[order].astype(np.int32),
        "times": times[order],
        "sorted_targets": targets[places],
        "places": places,
    }
