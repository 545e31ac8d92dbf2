"""The links of all pairs that have times, in the order in which they happened."""

from collections.abc import Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from kglink.data.adjacency import SIDES, Labels
from kglink.data.graph import Graph
from kglink.data.history.moments import Links, Moment, links_at, recall
from kglink.data.ragged import insertion_places, places_after_inserting

KEPT = 3

_kept: WeakKeyDictionary[Graph, dict[Moment, "Events"]] = WeakKeyDictionary()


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
    def empty(cls, names: Labels) -> "Events":
        none, offsets = np.empty(0, np.int64), np.zeros(names.count + 1, np.int64)
        label_offsets, clock = np.zeros(len(names.meanings) + 1, np.int64), np.array([-np.inf])
        return cls(offsets, none, none, np.empty(0), none, label_offsets, none, names.opposites, clock)

    def renumbered(self, old: Labels, names: Labels) -> "Events":
        """For the nodes of a graph with further entities."""
        if old.sizes == names.sizes:
            return self
        moved, counts = names.nodes_of(old), np.zeros(names.count + 1, np.int64)
        counts[moved + 1] = np.diff(self.offsets)[:-1]
        targets = self.targets if old.starts == names.starts else moved[self.targets]
        return self._replace(offsets=counts.cumsum(), targets=targets)

    def with_links(self, names: Labels, links: Mapping[str, Links]) -> "Events":
        """With those of some pairs too. They are inserted, so the old events are not sorted again.

        Events of one time go by their ends, so that their order never depends on which split holds them.
        """
        if not any(len(own.times) for own in links.values()):
            return self
        sources, labels, targets = names.both_ways({name: own.triples for name, own in links.items()})
        times = np.concatenate([own.times for own in links.values() for _ in SIDES])
        order = np.lexsort((labels, targets, times, sources))
        sources, labels, targets, times = (column[order] for column in (sources, labels, targets, times))

        old, new = (self.times, self.targets, self.labels), (times, targets, labels)
        spans = self.offsets[sources], self.offsets[sources + 1]
        places = insertion_places(*spans, lambda at: tuple(column[at] for column in old), new)
        all_times, all_targets, all_labels = (np.insert(a, places, b) for a, b in zip(old, new, strict=True))
        moved, numbers = places_after_inserting(len(self.times), places), places + np.arange(len(places))

        def listed(
            events: np.ndarray, offsets: np.ndarray, owners: np.ndarray, key: np.ndarray
        ) -> np.ndarray:
            """Each owner's span of `events` is sorted by their `key`, and then by their numbers."""
            events, order = moved[events], np.lexsort((key[numbers], owners))
            own, spans = numbers[order], (offsets[owners[order]], offsets[owners[order] + 1])
            places = insertion_places(*spans, lambda at: (key[events[at]], events[at]), (key[own], own))
            return np.insert(events, places, own)

        return self._replace(
            offsets=_grown(self.offsets, sources),
            labels=all_labels,
            targets=all_targets,
            times=all_times,
            by_kind=listed(self.by_kind, self.offsets, sources, all_labels),
            label_offsets=_grown(self.label_offsets, labels),
            by_label=listed(self.by_label, self.label_offsets, labels, all_times),
            clock=np.union1d(self.clock, times),
        )


def events_at(graph: Graph, moment: Moment) -> Events:
    """Those of the stored links are kept, and shared by all graphs that have grown from one."""
    first, timed = (
        graph.before_additions or graph,
        [pair for pair in graph.schema.pairs.values() if pair.time],
    )
    old, names, stored = Labels(first), Labels(graph), moment._replace(added=-np.inf)

    def of_stored() -> Events:
        return Events.empty(old).with_links(old, {pair.name: links_at(first, pair, stored) for pair in timed})

    events = recall(_kept.setdefault(first, {}), stored, of_stored, KEPT).renumbered(old, names)
    return events.with_links(names, {pair.name: links_at(graph, pair, moment, ("added",)) for pair in timed})


def _grown(offsets: np.ndarray, owners: np.ndarray) -> np.ndarray:
    return offsets + np.bincount(owners + 1, minlength=len(offsets)).cumsum()
