"""Which triples belong together under `train.order`."""

from collections.abc import Callable, Iterable
from typing import Literal

import numpy as np

from kglink.support.hashing import scramble, seed_of, uniform

Order = Literal["random", "by_head", "by_tail", "neighbourhood"]

NEIGHBOURHOOD = 64  # The mean number of triples in one.
RADIUS = 8


def anchors(order: Order, ends: np.ndarray, degree: np.ndarray) -> np.ndarray:
    """Head and tail nodes [n, 2] -> the node [n] that each triple stays with."""
    if order == "neighbourhood":
        # The rarer end: a hub is in nearly every step, whichever triples go with it.
        return np.where(degree[ends[:, 0]] <= degree[ends[:, 1]], ends[:, 0], ends[:, 1])
    return ends[:, 0 if order == "by_head" else 1]


def node_order(
    order: Order, edges: Callable[[], Iterable[np.ndarray]], degree: np.ndarray, seed: int
) -> np.ndarray:
    """All nodes in a random order, in which a neighbourhood's nodes follow one another."""
    nodes = np.arange(len(degree))
    labels = _neighbourhoods(edges, degree, seed) if order == "neighbourhood" else nodes
    return np.lexsort((scramble(nodes, seed), scramble(labels, seed_of(seed, "labels"))))


def _neighbourhoods(edges: Callable[[], Iterable[np.ndarray]], degree: np.ndarray, seed: int) -> np.ndarray:
    """Label each node with the nearest of some random centres: a breadth-first search from all at once.

    It passes over the edges a few times and keeps one number for each node, so the edges can stay on disk.
    """
    nodes = np.arange(len(degree))
    labels = np.where(uniform(nodes, seed) < degree / (2 * NEIGHBOURHOOD), nodes, -1)
    for _ in range(RADIUS):
        reached = labels.copy()
        for ends in edges():
            for source, target in (ends.T, ends.T[::-1]):
                new = labels[target] < 0
                np.maximum.at(reached, target[new], labels[source[new]])
        if np.array_equal(reached, labels):
            break
        labels = reached
    return np.where(labels < 0, nodes, labels)
