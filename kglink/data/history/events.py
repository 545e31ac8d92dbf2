"""The links of all pairs that have times, in the order in which they happened."""

from typing import NamedTuple

import numpy as np

from kglink.data.adjacency import SIDES, Labels
from kglink.data.graph import Graph
from kglink.data.history.moments import Moment, links_at
from kglink.schema import ANSWER, GIVEN


class Events(NamedTuple):
    """Each link is two events, one from each end, with the nodes and labels of `Adjacency`.

    Node n's events are `offsets[n]:offsets[n + 1]` of `labels`, `targets` and `times`, by time. `by_kind`
    lists the same span by label and then by time. Label l's events, of all nodes and by time, are listed in
    `by_label[label_offsets[l]:label_offsets[l + 1]]`. `clock` has -inf and then the distinct times.
    """

    offsets: np.ndarray
    labels: np.ndarray
    targets: np.ndarray
    times: np.ndarray
    by_kind: np.ndarray
    label_offsets: np.ndarray
    by_label: np.ndarray
    opposites: np.ndarray
    clock: np.ndarray

    @classmethod
    def of(cls, graph: Graph, moment: Moment) -> "Events":
        names, none = Labels(graph), np.empty(0, np.int64)
        parts = [(none, none, none, np.empty(0))]
        for pair in (pair for pair in graph.schema.pairs.values() if pair.time):
            triples, times = links_at(graph, pair, moment)
            for side in SIDES:
                sources = names.nodes(pair.given_type(side), triples[:, GIVEN[side]])
                targets = names.nodes(pair.answer_type(side), triples[:, ANSWER[side]])
                parts.append((sources, names.label(pair.name, side, triples[:, 1]), targets, times))
        sources, labels, targets, times = map(np.concatenate, zip(*parts, strict=True))
        # Events of one time go by their ends, so that their order never depends on which split holds them.
        in_time = np.lexsort((labels, sources * names.count + targets, times))
        places = sources[in_time].argsort(kind="stable")
        sources, labels, targets, times = (own[in_time[places]] for own in (sources, labels, targets, times))
        in_time = np.empty_like(places)
        in_time[places] = np.arange(len(places))
        by_label, count = in_time[labels[in_time].argsort(kind="stable")], len(names.meanings)
        by_kind = (sources * count + labels).argsort(kind="stable")
        offsets = np.searchsorted(sources, np.arange(names.count + 1))
        label_offsets = np.searchsorted(labels[by_label], np.arange(count + 1))
        clock = np.unique(np.append(-np.inf, times))
        return cls(offsets, labels, targets, times, by_kind, label_offsets, by_label, names.opposites, clock)
