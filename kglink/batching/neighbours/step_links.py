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
        triples, self.timeline = share.triples, timeline
        self.ends = self.nodes.of(triples)
        self.times = np.full(len(triples), -np.inf) if triples.times is None else triples.times
        if timeline:
            self.offsets, self.targets, self.labels = timeline.offsets, timeline.targets, timeline.labels
        labels = np.empty(len(triples), np.int64)
        for number, name in enumerate(graph.schema.pairs):
            is_of_pair = triples.pairs == number
            labels[is_of_pair] = self.adjacency.label(name, "tail", triples.rows[is_of_pair, 1])
        self.hidden = self._revealing(labels)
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
        """The time [n] as of which each of some distinct nodes is encoded: that of its earliest triple.

        A node without a timed triple in the step takes the time of any of them, at random. If it saw all of
        its links, the model would learn to tell answers from other candidates by their short histories.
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

    def _revealing(self, own: np.ndarray) -> np.ndarray:
        """The sorted places of the links to hide, given the label [m] of each triple's link from its head."""
        # A link stands at both of its ends. Those at the tail are labelled here as the head would see them.
        (heads, tails), opposites = self.ends.T, self.adjacency.opposites
        (rows, places), (back_rows, back_places) = self._between(heads, tails), self._between(tails, heads)
        labels = np.concatenate([self.labels[places], opposites[self.labels[back_places]]])
        rows, places = np.concatenate([rows, back_rows]), np.concatenate([places, back_places])

        # A symmetric relation's label is its own opposite, so it counts as leading both ways.
        leads_back = np.array([side == "tail" for _, side, _ in self.adjacency.meanings])[opposites]
        is_hidden = (labels == own[rows]) | leads_back[labels] | leads_back[own[rows]]
        if self.timeline:
            times = self.timeline.times[places]
            is_hidden &= ~(np.isfinite(times) & (times < self.times[rows]))
        return distinct(places[is_hidden])

    def _between(self, sources: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """All links from `sources [m]` to `targets [m]`: the rows [k] of those, and their places [k]."""
        in_order = self.timeline.sorted_targets if self.timeline else self.targets
        search = partial(_search, in_order, *self.span(sources))
        targets = self.in_adjacency(targets)
        first, stop = search(targets), search(targets + 1)
        places = ranges(first, stop - first)
        rows = np.repeat(np.arange(len(sources)), stop - first)
        return rows, self.timeline.places[places] if self.timeline else places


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
