"""A sampled neighbourhood, as one small graph for each layer that passes messages.

It is drawn from the inside out. The last layer encodes the entities that were asked for, its targets, from
themselves and some of their neighbours, its sources. Those are the targets of the layer before it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from kglink.batching.neighbours.link_sampler import LinkSampler
from kglink.schema import Schema


@dataclass(frozen=True)
class Hop:
    """What one layer reads to encode n targets.

    own:    [n], each target's own place among the sources.
    edges:  [2, k], each link's source and its target. They are sorted by target.
    labels: [k], each link's relation and direction, as `Adjacency` numbers them.
    ends:   [n], for each target the number of links up to its last. It stays on the host.
    """

    own: Tensor
    edges: Tensor
    labels: Tensor
    ends: np.ndarray

    def part(self, start: int, stop: int) -> "Hop":
        """The same for the targets from `start` up to `stop`, of which there must be some."""
        first, last = int(self.ends[start - 1]) if start else 0, int(self.ends[stop - 1])
        edges = torch.stack([self.edges[0, first:last], self.edges[1, first:last] - start])
        return Hop(self.own[start:stop], edges, self.labels[first:last], self.ends[start:stop] - first)

    def reading(self, places: np.ndarray) -> "Hop":
        """The same, for sources that have moved to `places [sources]`."""
        moved = torch.from_numpy(places)
        return replace(self, own=moved[self.own], edges=torch.stack([moved[self.edges[0]], self.edges[1]]))


def sample_hops(
    links: LinkSampler, nodes: np.ndarray, fanout: Sequence[int], before: np.ndarray | None = None
) -> tuple[list[Hop], list[np.ndarray]]:
    """The hops that encode `nodes [n]`, the first layer's first, and the nodes of each hop's sources.

    `fanout` has the most links of a node at each distance from these. With `before [n]`, all links that reach
    a node, by however many hops, are earlier than its time there. A neighbour of nodes with different times
    is then a target once for each time. The sources of the first layer are sorted, and each is there once.
    """
    times, moments = np.unique(np.full(len(nodes), np.inf) if before is None else before, return_inverse=True)
    hops, sources, count = [], [], max(len(times), 1)
    for distance, most in enumerate(fanout, 1):
        drawn = links.draw(nodes, most, times[moments])
        keys = np.concatenate([nodes, drawn.neighbours]) * count
        if distance < len(fanout):  # The first layer reads vectors that know of no links, and so of no time.
            keys += np.concatenate([moments, moments[drawn.rows]])
        keys, places = np.unique(keys, return_inverse=True)
        own, edges = places[: len(nodes)], np.stack([places[len(nodes) :], drawn.rows])
        ends = np.bincount(drawn.rows, minlength=len(nodes)).cumsum()
        hops.append(Hop(torch.from_numpy(own), torch.from_numpy(edges), torch.from_numpy(drawn.labels), ends))
        nodes, moments = np.divmod(keys, count)
        sources.append(nodes)
    return hops[::-1], sources[::-1]


def types_within(schema: Schema, type: str, links: int) -> list[str]:
    """The types that so many links or fewer may lead to from `type`, in the schema's order."""
    reached, ends = {type}, [{pair.head, pair.tail} for pair in schema.pairs.values()]
    for _ in range(links):
        reached = reached.union(*(both for both in ends if both & reached))
    return [name for name in schema.entities if name in reached]


def by_type(links: LinkSampler, nodes: np.ndarray) -> dict[str, np.ndarray]:
    """Sorted nodes [n] -> the numbers of the entities of each type among them."""
    parts = np.split(nodes, nodes.searchsorted(links.starts[1:]))
    return {type: part - start for (type, start), part in zip(links.nodes.starts.items(), parts, strict=True)}
