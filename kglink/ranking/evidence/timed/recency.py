"""The sources of the kind `recency`. They read the graph's events when they are asked. See docs/time.md."""

from typing import Any, Self

import numpy as np

from kglink.data.adjacency import Adjacency
from kglink.data.graph import Graph
from kglink.data.history.events import Events
from kglink.data.history.moments import time_span
from kglink.data.history.snapshot import Snapshot, events_seen
from kglink.data.values.times import spell_time
from kglink.distributed.world import World
from kglink.ranking.evidence.base import Queries, Reason, answer_nodes, in_adjacency, link_at
from kglink.ranking.evidence.neighbourhoods import Counted
from kglink.schema import Pair

SHOWN = 3
SCALES = np.array([1 / 1000, 1 / 100, 1 / 10])  # Of the time that training spans.
OVER = ("short", "middle", "long")
RULE_WINDOW, RULE_REACH, RULE_EVENTS, ASSUMED_MISSES = 1 / 30, 24, 500_000, 5


class Timed(Counted):
    """Counts by the `loop` in `event_loops.py`. `span` is the time that its training went on."""

    kind = "recency"

    def __init__(self, span: float = 1.0) -> None:
        self.span = span

    def fit(self, graph: Graph, world: World, pair: Pair) -> Self:
        timed = [pair] if pair.time else [own for own in graph.schema.pairs.values() if own.time]
        return type(self)(max((time_span(graph, own) for own in timed), default=1.0))

    def propose(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        ids, features = super().propose(queries)
        return ids, features * (ids >= 0)[..., None]

    def _count(self, queries: Queries, lists: np.ndarray, span: tuple[int, int]) -> np.ndarray:
        from kglink.ranking.evidence.timed import event_loops as loops  # Numba takes a second to load.

        events, until = _seen_by(queries)
        now = events.clock[np.searchsorted(events.clock, until) - 1]
        asked = loops.Clocked(*in_adjacency(queries), until, now, SCALES * self.span, queries.pair.repeats)
        nodes, width = len(events.offsets), len(self.names)
        # The system gives these their pages only where a query touches them.
        room = loops.Room(np.zeros((nodes, width + 1), np.float32), np.empty(nodes, np.int64), span)
        features = np.zeros((*lists.shape, width), np.float32)
        getattr(loops, self.loop)(events, asked, room, lists, features, *self._arguments(loops))
        return features

    def _arguments(self, loops: Any) -> tuple[Any, ...]:
        return ()


class Recurrence(Timed):
    """What the two ends did together before, and what their partners did. Its arrays are the `Rules`."""

    loop = "recurrence"
    offsets: np.ndarray
    labels: np.ndarray
    confidences: np.ndarray
    names = dict.fromkeys(
        [
            *(f"{links}_{over}" for links in ("same", "any", "preceding") for over in (*OVER, "ever")),
            *("latest_same", "latest_any", "latest_preceding", "share_long", "share_ever"),
            *("through_partners", "share_of_partners", "same_of_partners"),
        ],
        0.0,
    )

    def fit(self, graph: Graph, world: World, pair: Pair) -> Self:
        fitted = super().fit(graph, world, pair)
        fitted.offsets, fitted.labels, fitted.confidences = _rules(
            events_seen(graph), RULE_WINDOW * fitted.span
        )
        return fitted

    def why(self, query: Queries, candidate: int) -> list[Reason]:
        (events, (until,)), ((node,), _) = _seen_by(query), in_adjacency(query)
        own, target = np.arange(*events.offsets[node : node + 2]), int(answer_nodes(query, candidate))
        if not len(own := own[(events.targets[own] == target) & (events.times[own] < until)][::-1]):
            return []
        labels = list(dict.fromkeys(events.labels[own].tolist()))[:SHOWN]
        latest = spell_time(events.times[own[0]], Adjacency.of(query.graph).meanings[labels[0]][0].time)
        links = [link_at(query.graph, node, label, target) for label in labels]
        return [Reason(f"Earlier events between the two: {len(own)}. The latest was at {latest}.", links)]

    def _arguments(self, loops: Any) -> tuple[Any, ...]:
        return (loops.Rules(*map(np.array, (self.offsets, self.labels, self.confidences))),)


class Activity(Timed):
    loop = "activity"
    names = dict.fromkeys(
        [
            *(f"{links}_{over}" for links in ("any", "same", "around") for over in OVER),
            *("share_later", "share_around", "idle", "idle_same", "established", "own_idle", "own_pace"),
        ],
        0.0,
    )


class Succession(Timed):
    loop = "succession"
    names = dict.fromkeys(
        [f"{way}_{own}" for way in ("near", "after", "at_once", "lift") for own in ("latest", "lasting")], 0.0
    )


def _seen_by(queries: Queries) -> tuple[Events, np.ndarray]:
    """The events, and the times [m] before which the queries see them."""
    graph, pair, _, given, relations = queries
    until = (
        graph.until(pair, given, relations) if isinstance(graph, Snapshot) else np.full(len(given), np.inf)
    )
    return events_seen(graph), until


def _rules(events: Events, window: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """How often a link of each label is followed by one of another, between the same two ends and soon."""
    count, nodes = len(events.opposites), len(events.offsets)
    ends = np.repeat(np.arange(nodes - 1), np.diff(events.offsets)) * nodes + events.targets
    kept = np.flatnonzero(events.times >= np.sort(events.times)[-RULE_EVENTS:].min(initial=np.inf))
    order = kept[ends[kept].argsort(kind="stable")]
    ends, labels, times = ends[order], events.labels[order], events.times[order]
    found = [np.empty(0, np.int64)]
    for step in range(1, RULE_REACH + 1):
        gaps = times[step:] - times[:-step]
        firsts = np.flatnonzero((ends[step:] == ends[:-step]) & (gaps > 0) & (gaps <= window))
        found.append(firsts * count + labels[firsts + step])
    firsts, following = np.divmod(np.unique(np.concatenate(found)), count)
    keys, hits = np.unique(following * count + labels[firsts], return_counts=True)
    confidences = hits / (np.bincount(labels, minlength=count)[keys % count] + ASSUMED_MISSES)
    return np.searchsorted(keys, np.arange(count + 1) * count), keys % count, confidences
