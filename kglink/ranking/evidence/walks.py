"""Walks through the training graph, from a query's entity to its candidates."""

from typing import NamedTuple

import numpy as np

from kglink.data.adjacency import Adjacency
from kglink.schema import Pair, Side
from kglink.support.hashing import scramble

# A walk goes on while each next link would be taken with this probability. So a query has at most
# 1 / LEAST_MASS walks of each length, however large the graph and its hubs are.
LEAST_MASS = 1 / 2048


class Walks(NamedTuple):
    """For each walk [k]: the row of its query, the entity where it ends, its length and its probability.

    `paths` are hashes of the query's label and then the walk's. Saved models hold them.
    """

    rows: np.ndarray
    ends: np.ndarray
    lengths: np.ndarray
    mass: np.ndarray
    paths: np.ndarray


def walk(
    adjacency: Adjacency,
    pair: Pair,
    side: Side,
    given: np.ndarray,
    relations: np.ndarray,
    longest: int,
    hidden: np.ndarray | None = None,
) -> Walks:
    """The walks of 0 to `longest` links that end at a candidate. None turns straight back, or comes home.

    With `hidden [m]` answers, each query walks as if its triple with that answer were held out.
    """
    homes = given.astype(np.int64) + adjacency.starts[pair.given_type(side)]
    asked, type = adjacency.label(pair.name, side, relations), pair.answer_type(side)
    rows, nodes, before = np.arange(len(homes)), homes, homes
    mass, paths, found = np.ones(len(homes)), scramble(asked, 1), []
    for length in range(longest + 1):
        ends = adjacency.entities(type, nodes)
        found.append([column[ends >= 0] for column in (rows, ends, np.full(len(rows), length), mass, paths)])
        if length == longest:
            break
        degrees = adjacency.degrees(nodes)
        mass = mass / np.maximum(degrees, 1)
        last, labels, targets = adjacency.links(nodes, np.where(mass >= LEAST_MASS, degrees, 0))
        goes = (targets != before[last]) & (targets != homes[rows[last]])
        if hidden is not None and length == 0:
            goes &= (labels != asked[last]) | (adjacency.entities(type, targets) != hidden[last])
        last = last[goes]
        rows, before, nodes, mass = rows[last], nodes[last], targets[goes], mass[last]
        paths = scramble(paths[last] + labels[goes].astype(np.uint64), 1)
    return Walks(*map(np.concatenate, zip(*found, strict=True)))


def distinct_paths(walks: Walks) -> np.ndarray:
    """Marks [k] one of the walks that take a query along one path to one end."""
    keys = scramble(walks.paths + scramble((walks.rows << 32) + walks.ends, 2), 3)
    marks = np.zeros(len(keys), bool)
    marks[np.unique(keys, return_index=True)[1]] = True
    return marks
