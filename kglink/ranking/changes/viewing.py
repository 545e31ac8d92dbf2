"""The catalogue as it stands at a snapshot's moment."""

import copy
from typing import TypeVar

import numpy as np

from kglink.data.graph import Graph
from kglink.data.history.moments import recall
from kglink.data.history.snapshot import Snapshot
from kglink.data.history.timetable import at_start
from kglink.distributed.patched import Patch
from kglink.ranking.catalogue import Catalogue, ModelCatalogue, Patches
from kglink.ranking.changes.fold_in import fold_in
from kglink.ranking.exact_scores import exact_arithmetic
from kglink.ranking.linked import encode_linked
from kglink.schema import Pair, Split

AnyCatalogue = TypeVar("AnyCatalogue", bound=Catalogue)


def at_start_of(catalogue: AnyCatalogue, pair: Pair, split: Split) -> AnyCatalogue:
    """For a split's queries, as if they were all asked at its start. Collective."""
    return viewing(catalogue, at_start(catalogue.history, pair, split))


def viewing(catalogue: AnyCatalogue, graph: Graph) -> AnyCatalogue:
    """For the catalogue's own graph, or for a snapshot from its `history`. Collective."""
    if not isinstance(graph, Snapshot):
        return catalogue
    found = catalogue
    if isinstance(catalogue, ModelCatalogue):
        kept, capacity = catalogue.changed, catalogue.history.capacity
        found = recall(kept, graph.moment, lambda: _with_links(catalogue, graph), capacity)
    view = copy.copy(found)
    view.graph, view.indexes = graph, catalogue.indexes
    view.score_weights, view.second_stages = catalogue.score_weights, catalogue.second_stages
    return view


def _with_links(catalogue: ModelCatalogue, graph: Snapshot) -> ModelCatalogue:
    """The ends of links that training lacks pass messages again, and those without an id vector get one."""
    model, patches = catalogue.model, Patches()
    with exact_arithmetic(catalogue.world.device):
        for type, name in (key for key in model.used_encoders() if key in model.link_readers()):
            if len(ids := _ends(graph, type)):
                patches[type, name] = Patch(
                    ids, encode_linked(model, graph, type, name, ids, catalogue.vectors)
                )
        return catalogue.with_patches(graph, patches | fold_in(catalogue, graph))


def _ends(graph: Snapshot, type: str) -> np.ndarray:
    """The sorted entities of a type whose links are not those of training."""
    ends = [np.empty(0, np.int64)]
    for name, pair in graph.schema.pairs.items():
        columns = [column for column, own in ((0, pair.head), (2, pair.tail)) if own == type]
        ends.append(graph.further[name][:, columns].ravel())
        if graph.base is None:
            ends.append(graph.whole.triples(name, "train")[:, columns].ravel())
    return np.unique(np.concatenate(ends))
