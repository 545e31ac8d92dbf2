"""Working out from a step's plan which table rows travel where.

The processes would otherwise ask each other in two more collectives, and a GPU would wait for the answer.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.reduction import ForkingPickler

import numpy as np
from torch import Tensor

from kglink.batching.batch import Batch, sent_by_worker
from kglink.batching.collate import Collate, Inputs
from kglink.batching.sampler import Share
from kglink.data.graph import Graph
from kglink.distributed.routes import Route
from kglink.schema import Side

# A pair, the number of one of its scorers, and the side that is asked for.
Asking = tuple[str, int, Side]


@dataclass(frozen=True)
class RoutedBatch(Batch):
    """`routes` lead to the id vectors of some types' `entities`. `queries` are for `QueryCollate` to fill."""

    routes: dict[str, Route]
    queries: dict[Asking, dict[str, Tensor]]


ForkingPickler.register(RoutedBatch, sent_by_worker)


class RoutingCollate(Collate):
    def __init__(self, graph: Graph, inputs: Mapping[str, Inputs], types: Sequence[str], processes: int):
        super().__init__(graph, inputs)
        self.types, self.processes = types if processes > 1 else (), processes

    def __call__(self, share: Share) -> RoutedBatch:
        batch, routes = super().__call__(share), {}
        for type in self.types:
            own = batch.entities[type].ids.numpy()
            routes[type] = Route.planned(own, *self._requests(share, type), share.rank, self.processes)
        return RoutedBatch(**vars(batch), routes=routes, queries={})

    def _requests(self, share: Share, type: str) -> tuple[np.ndarray, np.ndarray]:
        """The entities [k] of a type that all processes attach, and the process [k] that attaches each."""
        provided = share.candidates.get(type, [])
        ids = [np.empty(0, np.int64), *provided]
        askers = [ids[0], *(np.full(len(own), rank) for rank, own in enumerate(provided))]
        for number, pair in enumerate(self.schema.pairs.values()):
            for column in (place for place, end in ((0, pair.head), (2, pair.tail)) if end == type):
                of_pair = share.triples.pairs == number
                ids.append(share.triples.rows[:, column][of_pair])
                askers.append(share.owners[of_pair])
        return np.concatenate(ids), np.concatenate(askers)
