"""The neighbourhoods that the collate attaches to a batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from kglink.batching.neighbours.hops import Hop, by_type, sample_hops, types_within
from kglink.batching.neighbours.step_links import StepLinks
from kglink.batching.neighbours.timeline import Timeline
from kglink.batching.sampler import Share
from kglink.data.adjacency import Adjacency
from kglink.data.graph import Graph
from kglink.data.ragged import distinct
from kglink.support.hashing import scramble

Ids = dict[str, np.ndarray]  # For each type, the sorted numbers of some of its entities.


class Reach(NamedTuple):
    """The entities of a `type` are encoded from up to `fanout[0]` neighbours, those from `fanout[1]`, ..."""

    type: str
    fanout: Sequence[int]


@dataclass(frozen=True)
class Neighbourhood:
    """How to encode those of a batch's entities of one type that its triples and candidates name.

    targets: [n], their indices among the batch's entities of that type.
    types:   those whose attached entities, one type after another, are the sources of the first hop.
    hops:    by layer, from 0. The targets of each are the sources of the next.
    draws:   by layer, a random number [sources] for each, which depends only on the step and the entity.
    seed:    one for the step, which is the same on every process.
    """

    targets: Tensor
    types: Sequence[str]
    hops: dict[int, Hop]
    draws: dict[int, Tensor]
    seed: int


class Surroundings:
    """Samples a neighbourhood for each of the `reaches`. It makes its indexes at once, for all workers."""

    def __init__(self, graph: Graph, reaches: Mapping[Any, Reach]) -> None:
        self.graph, self.reaches, self.timeline = graph, reaches, Timeline.of(graph)
        Adjacency.of(graph)

    def around(self, share: Share, named: Ids) -> tuple[Ids, dict[Any, Neighbourhood]]:
        """The `named` entities with all that they need, and their neighbourhoods in terms of those."""
        links, sampled = StepLinks(self.graph, share, self.timeline), {}
        nodes = {type: ids + links.nodes.starts[type] for type, ids in named.items()}
        for key, (type, fanout) in self.reaches.items():
            sampled[key] = sample_hops(links, nodes[type], fanout, links.cutoffs(nodes[type]))
        everything = np.concatenate([*nodes.values(), *(sources[0] for _, sources in sampled.values())])
        attached, neighbourhoods = by_type(links, distinct(everything)), {}

        for key, (type, fanout) in self.reaches.items():
            (hops, sources), types = sampled[key], types_within(share.schema, type, len(fanout))
            inputs = np.concatenate([attached[name] + links.nodes.starts[name] for name in types])
            hops[0], sources[0] = hops[0].reading(inputs.searchsorted(sources[0])), inputs
            draws = [scramble(links.bits(own), layer) >> np.uint64(1) for layer, own in enumerate(sources)]
            neighbourhoods[key] = Neighbourhood(
                targets=torch.from_numpy(attached[type].searchsorted(named[type])),
                types=types,
                hops=dict(enumerate(hops)),
                draws={layer: torch.from_numpy(own.astype(np.int64)) for layer, own in enumerate(draws)},
                seed=links.seed,
            )
        return attached, neighbourhoods
