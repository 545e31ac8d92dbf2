"""Each node's training links in the order of their times, so that those before a time are one run."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from kglink.data.adjacency import Adjacency, Arrays, index_of
from kglink.data.graph import Graph


@dataclass(frozen=True)
class Timeline:
    """The links of `Adjacency`, with the same offsets. One without a time stands first, at -inf.

    Where the adjacency has a link from one node to another at place i, this has one at `by_target[i]`.
    """

    targets: np.ndarray
    labels: np.ndarray
    times: np.ndarray
    by_target: np.ndarray

    @classmethod
    def of(cls, graph: Graph) -> "Timeline | None":
        """None for a graph without time."""
        if not any(getattr(pair, "time", None) for pair in graph.schema.pairs.values()):
            return None
        return cls(**index_of(graph, "timeline", partial(_sort_links, graph)))


def _sort_links(graph: Graph) -> Arrays:
    adjacency, links = Adjacency.of(graph), []
    for name, pair in graph.schema.pairs.items():
        triples, times = graph.triples(name, "train"), graph.times(name, "train")
        times = np.full(len(triples), -np.inf) if times is None else times
        heads, tails = adjacency.nodes(pair.head, triples[:, 0]), adjacency.nodes(pair.tail, triples[:, 2])
        links.append((heads, adjacency.label(name, "tail", triples[:, 1]), tails, times))
        links.append((tails, adjacency.label(name, "head", triples[:, 1]), heads, times))
    sources, labels, targets, times = map(np.concatenate, zip(*links, strict=True))
    order = np.lexsort((targets, times, sources))
    arrays = {"targets": targets[order], "labels": labels[order].astype(np.int32), "times": times[order]}
    return arrays | {"by_target": np.lexsort((arrays["targets"], sources[order]))}
