"""The paths that join two entities in the training graph, found from both ends at once."""

from typing import NamedTuple

import numpy as np

from kglink.data.adjacency import Adjacency
from kglink.data.ragged import ranges

LONGEST, LONGEST_IF_NONE = 3, 4


class Connections(NamedTuple):
    """k paths of n links: their `nodes [k, n + 1]`, and the `labels [k, n]` between those."""

    nodes: np.ndarray
    labels: np.ndarray

    def rarities(self, adjacency: Adjacency) -> np.ndarray:
        """The log-probability [k] that a random walk takes each. A path through a hub says little."""
        return -np.log(adjacency.degrees(self.nodes[:, :-1])).sum(1)


def connections(adjacency: Adjacency, start: int, asked: int, end: int, most: int) -> list[Connections]:
    """For each length, the paths that visit no node twice, but never the link `asked` itself.

    No step of the search holds more than `most` paths. Where there are more, those through hubs are left out.
    """
    found: list[Connections] = []
    for length in range(1, LONGEST_IF_NONE + 1 if start != end else 0):
        if length > LONGEST and any(len(paths.nodes) for paths in found):
            break
        left = _walks(adjacency, start, (length + 1) // 2, most)
        nodes, labels = _joined(adjacency, left, _walks(adjacency, end, length // 2, most), most)
        kept = (np.diff(np.sort(nodes), axis=1) != 0).all(1) & ((labels[:, 0] != asked) | (length > 1))
        found.append(Connections(nodes[kept], labels[kept]))
    return found


def _walks(adjacency: Adjacency, start: int, length: int, most: int) -> Connections:
    nodes, labels = np.array([[start]]), np.empty((1, 0), np.int64)
    for step in range(length):
        degrees = adjacency.degrees(nodes[:, -1])
        rows, own, targets = adjacency.links(
            nodes[:, -1], _within(degrees, degrees, most) if step else degrees
        )
        nodes, labels = np.column_stack([nodes[rows], targets]), np.column_stack([labels[rows], own])
    return Connections(nodes, labels)


def _joined(adjacency: Adjacency, left: Connections, right: Connections, most: int) -> Connections:
    """Each walk from the start, followed by each walk from the end that meets it, turned round."""
    order, middles = right.nodes[:, -1].argsort(kind="stable"), left.nodes[:, -1]
    starts, stops = (np.searchsorted(right.nodes[order, -1], middles, side) for side in ("left", "right"))
    counts = _within(stops - starts, adjacency.degrees(middles), most)
    rows, others = np.repeat(np.arange(len(counts)), counts), order[ranges(starts, counts)]
    nodes = np.hstack([left.nodes[rows, :-1], right.nodes[others, ::-1]])
    return Connections(nodes, np.hstack([left.labels[rows], adjacency.opposites[right.labels[others, ::-1]]]))


def _within(counts: np.ndarray, degrees: np.ndarray, most: int) -> np.ndarray:
    """The `counts [m]`, with 0 for those of the greatest `degrees [m]`, until `most` bounds their sum."""
    if counts.sum() <= most:
        return counts
    order, kept = degrees.argsort(kind="stable"), counts.copy()
    kept[order[counts[order].cumsum() > most]] = 0
    return kept
