"""The links that a training step may see. From the others it could read off its answers."""

from functools import partial

import numpy as np

from kglink.batching.neighbours.link_sampler import Drawn, LinkSampler
from kglink.batching.neighbours.timeline import Timeline
from kglink.batching.sampler import Share
from kglink.data.graph import Graph
from kglink.data.ragged import distinct, ranges
from kglink.support.hashing import scramble, seed_of


class StepLinks(LinkSampler):
    """The training links without the triples of the whole step, on all processes, and their reverses.

    A reverse is any triple from a triple's tail to its head, whatever its relation or pair: graphs often hold
    each link once more under a name such as `liked_by`. With a `timeline`, a triple's earlier occurrences and
    earlier reverses are history, and are not hidden.
    """

    def __init__(self, graph: Graph, share: Share, timeline: Timeline | None) -> None:
        super().__init__(graph, seed_of(share.seed, "neighbours", share.number))
        self.timeline, self.ends = timeline, self.nodes.of(share.triples)
        if timeline:
            self.targets, self.labels = timeline.targets, timeline.labels
        own = np.empty(len(self.ends), np.int64)  # The label of each triple's link from its head.
        for number, name in enumerate(graph.schema.pairs):
            is_of_pair = share.triples.pairs == number
            own[is_of_pair] = self.adjacency.label(name, "tail", share.triples.rows[is_of_pair, 1])

        # The links between each triple's ends. They stand at both: the second end has the opposite labels.
        heads, tails = self.ends.T
        rows, places = self._between(heads, tails)
        back_rows, back_places = self._between(tails, heads)
        labels = np.concatenate([self.labels[places], self.adjacency.opposites[self.labels[back_places]]])
        is_own = self.labels[places] == own[rows]
        self.times = self._times_of(rows[is_own], places[is_own])
        rows, places = np.concatenate([rows, back_rows]), np.concatenate([places, back_places])

        # A symmetric relation's label is its own opposite, so it counts as leading both ways.
        leads_back = np.array([side == "tail" for _, side, _ in self.adjacency.meanings])[
            self.adjacency.opposites
        ]
        is_hidden = (labels == own[rows]) | leads_back[labels] | leads_back[own[rows]]
        if timeline:
            times = timeline.times[places]
            is_hidden &= ~(np.isfinite(times) & (times < self.times[rows]))
        self.hidden = distinct(places[is_hidden])
        self._visible_before = self.hidden - np.arange(len(self.hidden))

    def draw(self, nodes: np.ndarray, most: int, before: np.ndarray) -> Drawn:
        first, stop = self.span(nodes)
        if self.timeline:
            stop = _search(self.timeline.times, first, stop, before)
        # Number the links as if the hidden ones were not there, draw among those, and go back to places.
        first, stop = (places - self.hidden.searchsorted(places) for places in (first, stop))
        rows, ranks = self.ranks(nodes, stop - first, most)
        visible = first[rows] + ranks
        return self.at(rows, visible + self._visible_before.searchsorted(visible, "right"))

    def cutoffs(self, nodes: np.ndarray) -> np.ndarray | None:
        """The time [n] as of which each node is encoded: that of its earliest timed triple in the step.

        Any other node takes the time of one of those triples at random. If it saw all of its links, the model
        would learn to tell answers from other candidates by their short histories.
        """
        is_timed = np.isfinite(self.times)
        if not is_timed.any():
            return None
        times, ends = self.times[is_timed], self.ends[is_timed]
        cutoffs = times[scramble(self.bits(nodes), 1) % np.uint64(len(times))]
        order = times.argsort(kind="stable")
        named, firsts = np.unique(ends[order], return_index=True)
        _, rows, places = np.intersect1d(nodes, named, assume_unique=True, return_indices=True)
        cutoffs[rows] = times[order][firsts[places] // 2]
        return cutoffs

    def _between(self, sources: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """All links from `sources [m]` to `targets [m]`: the rows [k] of those, and their places [k]."""
        search = partial(_search, self.adjacency.targets, *self.span(sources))
        targets = self.in_adjacency(targets)
        first, stop = search(targets), search(targets + 1)
        places = ranges(first, stop - first)
        rows = np.repeat(np.arange(len(sources)), stop - first)
        return rows, self.timeline.by_target[places] if self.timeline else places

    def _times_of(self, rows: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Each triple's time [m], or -inf, given the `places [k]` at which the triples `rows [k]` stand.

        The occurrences of a repeated triple are alike but for their time, so each use of it draws one.
        """
        times = np.full(len(self.ends), -np.inf)
        if self.timeline:
            stored, firsts, counts = np.unique(rows, return_index=True, return_counts=True)
            drawn = (scramble(stored, self.seed) % counts.astype(np.uint64)).astype(np.int64)
            times[stored] = self.timeline.times[places[firsts + drawn]]
        return times


def _search(values: np.ndarray, first: np.ndarray, stop: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each sorted run `values[first:stop]`, the place [n] of the first that is not below `wanted [n]`."""
    first, stop = first.copy(), stop.copy()
    rows = np.flatnonzero(first < stop)
    while len(rows):
        middle = (first[rows] + stop[rows]) // 2
        is_below = values[middle] < wanted[rows]
        first[rows[is_below]] = middle[is_below] + 1
        stop[rows[~is_below]] = middle[~is_below]
        rows = rows[first[rows] < stop[rows]]
    return first
