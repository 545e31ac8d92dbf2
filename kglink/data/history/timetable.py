"""The queries of a split in rounds. All queries of a round can be asked of one view of the graph."""

from collections.abc import Iterator
from functools import cached_property
from math import inf
from typing import NamedTuple

import numpy as np

from kglink.data.graph import Graph
from kglink.data.history.moments import (
    NOW,
    PARTS,
    Links,
    Moment,
    earlier_held_out,
    has_history,
    links_at,
    links_in,
    start_of,
)
from kglink.data.history.snapshot import History, Snapshot
from kglink.data.known import KnownAnswers
from kglink.data.ragged import distinct, ranges
from kglink.schema import ANSWER, GIVEN, Pair, Side, Split

# Under `history: rolling`, a new snapshot is taken whenever the links have grown by this share. Only the
# evidence of recency sees those in between. A snapshot for every second of a log would take hours.
GROWTH = 1 / 1000


class Asked(NamedTuple):
    """m queries: their `given [m]` entities, `relations [m]` and `times [m]`."""

    given: np.ndarray
    relations: np.ndarray
    times: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Asked":
        return Asked._make(column[rows] for column in self)


class Round(NamedTuple):
    """The `rows` of some queries, those `queries`, and their `graph`. None is asked at two times."""

    graph: Graph
    rows: np.ndarray
    queries: Asked


class Timetable:
    """For the queries that ask for one side of a pair, in one split. `at_once` ignores their times."""

    def __init__(self, history: History, pair: Pair, side: Side, split: Split, at_once: bool = False) -> None:
        self.history, self.graph, self.pair, self.side, self.split = history, history.graph, pair, side, split
        self.links = links_in(self.graph, pair.name, split)
        self.is_rolling = bool(pair.time) and pair.history == "rolling" and split != "train" and not at_once
        # Whether the same query at another time is another query.
        self.is_dated = self.is_rolling or (pair.repeats and not at_once)
        # Validation never sees a test link, even an earlier one, as it chooses weights and fits trees.
        rolling = NOW._replace(test=inf if split == "test" else -inf)
        self.horizon = rolling if self.is_rolling else start_of(self.graph, pair, split)

    def queries_of(self, links: Links) -> Asked:
        """One for each of these links of the split."""
        given, relations = links.triples[:, [GIVEN[self.side], 1]].astype(np.int64).T
        return Asked(given, relations, links.times if self.is_dated else np.full(len(given), inf))

    def distinct_queries(self, rows: np.ndarray | slice, sides: tuple[Side, ...]) -> Asked:
        """Each query of these triples once. Of two `sides`, the tails ask those of symmetric relations."""
        asked = self.queries_of(self.links.take(rows).both_ways(self.pair))
        if self.side == "head" and "tail" in sides:
            asked = asked.take(~self.pair.is_symmetric(asked.relations))
        asked = asked.take(np.lexsort((asked.times, self._keys(asked))))
        is_first = np.diff(self._keys(asked), prepend=-1) != 0
        is_first[1:] |= asked.times[1:] != asked.times[:-1]
        return asked.take(is_first)

    def rounds(self, asked: Asked) -> Iterator[Round]:
        if not (self.is_dated and len(asked.given)):
            yield Round(at_start(self.history, self.pair, self.split), np.arange(len(asked.given)), asked)
            return
        keys, starts = self._keys(asked), self._snapshot_times(asked.times)
        order = np.lexsort((asked.times, keys, starts))
        # A query's turn is the number of earlier times at which its snapshot is asked the same.
        is_first = np.append(True, (np.diff(keys[order]) != 0) | (starts[order][1:] != starts[order][:-1]))
        counts = np.append(0, np.cumsum(np.diff(asked.times[order]) != 0))
        turns = counts - np.maximum.accumulate(counts * is_first)
        _, snapshots = np.unique(starts[order], return_inverse=True)
        codes = snapshots * (turns.max() + 1) + turns
        by_code = codes.argsort(kind="stable")
        for rows in np.split(order[by_code], np.flatnonzero(np.diff(codes[by_code])) + 1):
            view = self.history.at(self._moment(starts[rows[0]])).asking(self.pair, self.split)
            if self.is_rolling:
                view = view.with_clock(self.horizon, keys[rows], asked.times[rows])
            yield Round(view, rows, asked.take(rows))

    def answers(self, round: Round) -> KnownAnswers:
        """What the split has as the answers of the round's queries."""
        return self._of_split.at(round.queries) if self.is_dated else self._all_of_split

    def no_rivals(self, round: Round) -> KnownAnswers:
        """The filter of ranks: the known answers, or with `repeats` only those of a query's own time."""
        if self.pair.repeats:
            return self._of_all.at(round.queries)
        return round.graph.known(self.pair.name, self.side, "all")

    def earlier(self, round: Round) -> KnownAnswers:
        """What a list leaves out: the answers that were known before."""
        if self.pair.repeats or self.split == "train":
            return self._known(self.links.triples[:0])
        known = round.graph.known(self.pair.name, self.side, "train")
        if self.is_rolling:
            known |= self.past.known(round.queries, *self.past.before(round.queries)[:2])
        return known | self._known(earlier_held_out(self.graph, self.pair, self.split))

    @cached_property
    def past(self) -> "DatedAnswers":
        """All that a query of the split may see of its pair."""
        return DatedAnswers(self, links_at(self.graph, self.pair, self.horizon))

    @cached_property
    def _of_split(self) -> "DatedAnswers":
        return DatedAnswers(self, self.links)

    @cached_property
    def _of_all(self) -> "DatedAnswers":
        moment = NOW._replace(test=inf if self.split == "test" else -inf)
        return DatedAnswers(self, links_at(self.graph, self.pair, moment))

    @cached_property
    def _all_of_split(self) -> KnownAnswers:
        return self._known(self.links.triples)

    def _known(self, triples: np.ndarray) -> KnownAnswers:
        return KnownAnswers.in_triples(self.graph.schema, self.pair, self.side, triples)

    def _keys(self, asked: Asked) -> np.ndarray:
        return asked.given * len(self.pair.relations) + asked.relations

    def _snapshot_times(self, times: np.ndarray) -> np.ndarray:
        """For the times [m] of queries, those [m] of their snapshots. Nothing later has a say in them."""
        if not self.is_rolling:
            return np.full(len(times), inf)
        timed = [pair for pair in self.graph.schema.pairs.values() if pair.time]
        arrivals = [links_at(self.graph, pair, self.horizon, PARTS[1:]).times for pair in timed]
        own, step = np.unique(self.links.times), max(int(GROWTH * self.history.trained), 1)
        grown = np.searchsorted(np.sort(np.concatenate(arrivals)), own) // step
        return own[np.searchsorted(grown, grown)][np.searchsorted(own, times)]

    def _moment(self, time: float) -> Moment:
        """With a cut for each head, the model has learned all training links, so they all stay."""
        moment = self.horizon.before(time)
        return moment if self.pair.cut == "global" else moment._replace(train=self.horizon.train)


def at_start(history: History, pair: Pair, split: Split) -> Graph:
    """The graph as a split's queries see it under `history: split`."""
    if not has_history(history.graph):
        return history.graph
    view: Snapshot = history.at(start_of(history.graph, pair, split))
    return view.asking(pair, split)


class DatedAnswers:
    """Some links as answers, by query and then by time."""

    def __init__(self, timetable: Timetable, links: Links) -> None:
        pair, side = timetable.pair, timetable.side
        self.packing = KnownAnswers.packing_of(timetable.graph.schema, pair, side)
        triples, times = links.both_ways(pair)
        keys = triples[:, GIVEN[side]].astype(np.int64) * self.packing.relations + triples[:, 1]
        self.clock = np.unique(times)
        self.queries, numbers = np.unique(keys, return_inverse=True)
        codes = numbers * (len(self.clock) + 1) + np.searchsorted(self.clock, times)
        order = np.lexsort((triples[:, ANSWER[side]], codes))
        self.codes, self.answers, self.times = codes[order], triples[order, ANSWER[side]], times[order]

    def at(self, asked: Asked) -> KnownAnswers:
        """The answers of each query at its own time."""
        first, last = (np.searchsorted(self.clock, asked.times, side) for side in ("left", "right"))
        return self.known(asked, *self._between(asked, first, last)[:2])

    def before(self, asked: Asked) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Those before its time: rows [k] of the queries, answers [k] and times [k]."""
        return self._between(asked, 0, np.searchsorted(self.clock, asked.times))

    def known(self, asked: Asked, rows: np.ndarray, answers: np.ndarray) -> KnownAnswers:
        keys = self.packing.pack(asked.given[rows], asked.relations[rows], answers)
        return KnownAnswers(distinct(keys), self.packing)

    def _between(
        self, asked: Asked, first: np.ndarray | int, last: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        keys = asked.given * self.packing.relations + asked.relations
        numbers, after = (np.searchsorted(self.queries, keys, side) for side in ("left", "right"))
        starts, stops = (
            np.searchsorted(self.codes, numbers * (len(self.clock) + 1) + at) for at in (first, last)
        )
        counts = (stops - starts) * (after > numbers)
        places = ranges(starts, counts)
        return np.repeat(np.arange(len(keys)), counts), self.answers[places], self.times[places]
