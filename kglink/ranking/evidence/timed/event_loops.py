"""The loops behind the evidence of recency, which Numba compiles. Each query's work has a fixed bound.

All fill `features [m, n, f]` for the nodes in `lists [m, n]`. If `room.span` is a range of nodes, they first
fill `lists` with the strongest candidates in it. None reads an event at or after a query's `until`.
"""

import math
from typing import NamedTuple

import numpy as np

from kglink.data.history.events import Events
from kglink.ranking.evidence.counting import Span, kernel, take_place

OWN_EVENTS, PARTNERS, THEIR_EVENTS = 2048, 32, 96
LATEST_OF_LABEL = 256
OWN_ANSWERS, PEERS, AROUND = 32, 48, 12
NEVER = 1e4  # The age of what has not happened, in spans of training.


class Clocked(NamedTuple):
    """m queries: their `nodes [m]` and `labels [m]`, and the times `until [m]` which they see events.

    Ages count from `now [m]`, the latest event that each sees. The three `scales` of time are short to long.
    """

    nodes: np.ndarray
    labels: np.ndarray
    until: np.ndarray
    now: np.ndarray
    scales: np.ndarray
    repeats: bool


class Rules(NamedTuple):
    """A link of label l follows one of `labels[offsets[l]:offsets[l + 1]]` with these `confidences`."""

    offsets: np.ndarray
    labels: np.ndarray
    confidences: np.ndarray


class Room(NamedTuple):
    """`sums [nodes, f + 1]` has the features and last the strength. It is left as zeros."""

    sums: np.ndarray
    touched: np.ndarray
    span: Span


@kernel
def recurrence(
    events: Events, asked: Clocked, room: Room, lists: np.ndarray, features: np.ndarray, rules: Rules
) -> None:
    """From the entity's own events, and from those of its latest partners."""
    sums, confidences, decays = room.sums, np.zeros(len(events.opposites)), np.ones(4)
    for row in range(len(lists)):
        node, label, now, count = asked.nodes[row], asked.labels[row], asked.now[row], 0
        for rule in range(rules.offsets[label], rules.offsets[label + 1]):
            confidences[rules.labels[rule]] = rules.confidences[rule]
        first, stop = _seen(events, node, asked.until[row])
        same = np.full(4, 0.1)
        for event in range(stop - 1, max(stop - OWN_EVENTS, first) - 1, -1):
            age, found = now - events.times[event], sums[events.targets[event]]
            confidence, freshness = confidences[events.labels[event]], 1 / (1 + age / asked.scales[1])
            for scale in range(3):
                decays[scale] = math.exp(-age / asked.scales[scale])
            is_same = events.labels[event] == label
            for scale in range(4):
                same[scale] += is_same * decays[scale]
                found[scale] += is_same * decays[scale]
                found[4 + scale] += decays[scale]
                found[8 + scale] += confidence * decays[scale]
            found[12], found[13] = max(found[12], is_same * freshness), max(found[13], freshness)
            found[14] = max(found[14], confidence * freshness)
            count = _strengthen(room, events.targets[event], (confidence + is_same + 0.01) * freshness, count)
        partners = room.touched[: min(count, PARTNERS)]
        for partner in room.touched[:count]:
            sums[partner, 15] = sums[partner, 2] / same[2]
            sums[partner, 16] = sums[partner, 3] / same[3]
        for partner in partners:
            first, stop = _seen(events, partner, asked.until[row])
            start, total = max(stop - THEIR_EVENTS, first), 1.0
            for event in range(start, stop):
                total += 1 / (1 + (now - events.times[event]) / asked.scales[1])
            for event in range(start, stop):
                target = events.targets[event]
                if target != node:
                    weight = sums[partner, 13] / (1 + (now - events.times[event]) / asked.scales[1])
                    sums[target, 17] += weight
                    sums[target, 18] += weight / total
                    sums[target, 19] += weight / total * (events.labels[event] == label)
                    count = _strengthen(room, target, 0.01 * weight / total, count)
        confidences[:] = 0
        _finish(events, asked, row, room, count, lists[row], features[row])


@kernel
def activity(events: Events, asked: Clocked, room: Room, lists: np.ndarray, features: np.ndarray) -> None:
    """How busy a candidate is now, and around the time at which the query's entity was last active."""
    for row in range(len(lists)):
        label, until, now, count = asked.labels[row], asked.until[row], asked.now[row], 0
        first, stop = _seen(events, asked.nodes[row], until)
        clock, unit = events.times[stop - 1] if stop > first else now, 10 * asked.scales[2]
        if room.span[1] > room.span[0]:
            start, end = events.label_offsets[label], events.label_offsets[label + 1]
            end = _before(events, events.by_label, start, end, until)
            for middle in (end, _before(events, events.by_label, start, end, clock)):
                for place in range(max(middle - LATEST_OF_LABEL, start), min(middle + LATEST_OF_LABEL, end)):
                    count = _strengthen(room, events.targets[events.by_label[place]], 1.0, count)
            _finish(events, asked, row, room, count, lists[row], features[row])
        for column in range(lists.shape[1]):
            found, candidate = features[row, column], lists[row, column]
            start, end = _seen(events, candidate, until)
            low, high = _of_label(events, candidate, events.opposites[label], until)
            for scale in range(3):
                since, width = now - asked.scales[scale], 3 * asked.scales[scale]
                found[scale] = end - start - np.searchsorted(events.times[start:end], since)
                found[3 + scale] = high - _before(events, events.by_kind, low, high, since)
                around = _before(events, events.by_kind, low, high, clock + width)
                found[6 + scale] = around - _before(events, events.by_kind, low, high, clock - width)
            later = high - _before(events, events.by_kind, low, high, clock)
            found[9], found[10] = (later + 0.5) / (high - low + 1), found[8] / (high - low + 1)
            found[11] = (now - events.times[end - 1]) / unit if end > start else NEVER
            found[12] = (now - events.times[events.by_kind[high - 1]]) / unit if high > low else NEVER
            found[13] = (clock - events.times[start]) / unit if end > start else -NEVER
            found[14] = (now - clock) / unit if stop > first else NEVER
            found[15] = stop - first - np.searchsorted(events.times[first:stop], clock - asked.scales[1])


@kernel
def succession(events: Events, asked: Clocked, room: Room, lists: np.ndarray, features: np.ndarray) -> None:
    """A peer has one of the query's latest answers too. Which answers had it just before and after that?"""
    sums = room.sums
    for row in range(len(lists)):
        node, label, until, count = asked.nodes[row], asked.labels[row], asked.until[row], 0
        first, stop = _of_label(events, node, label, until)
        for back in range(min(stop - first, OWN_ANSWERS)):
            own = events.by_kind[stop - 1 - back]
            answer, time = events.targets[own], events.times[own]
            latest, lasting = 0.7**back, 0.95**back
            low, high = _of_label(events, answer, events.opposites[label], until)
            # Of many peers, those that had the answer at about the same time stand for the rest.
            middle = _before(events, events.by_kind, low, high, time)
            start = max(min(middle - PEERS // 2, high - PEERS), low)
            end = min(start + PEERS, high)
            share = 1 / math.sqrt(end - start + 2)
            for theirs in events.by_kind[start:end]:
                peer = events.targets[theirs]
                if peer == node:
                    continue
                low, high = _of_label(events, peer, label, until)
                middle = _place_of(events, low, high, events.times[theirs], answer)
                at_once = 1 / (1 + abs(events.times[theirs] - time) / asked.scales[1])
                for place in range(max(middle - AROUND, low), min(middle + AROUND + 1, high)):
                    candidate, near = events.targets[events.by_kind[place]], share / (2 + abs(place - middle))
                    if candidate != answer:
                        found = sums[candidate]
                        found[0] += latest * near
                        found[1] += lasting * near
                        found[2] += latest * near * (place > middle)
                        found[3] += lasting * near * (place > middle)
                        found[4] += latest * near * at_once
                        found[5] += lasting * near * at_once
                        count = _strengthen(room, candidate, (latest + 0.3 * lasting) * near, count)
        for candidate in room.touched[:count]:
            size = math.sqrt(_seen(events, candidate, until)[1] - events.offsets[candidate] + 2)
            sums[candidate, 6], sums[candidate, 7] = sums[candidate, 0] / size, sums[candidate, 1] / size
        _finish(events, asked, row, room, count, lists[row], features[row])


@kernel
def _seen(events: Events, node: int, until: float) -> Span:
    """The range of a node's events before a time."""
    first = events.offsets[node]
    return first, first + np.searchsorted(events.times[first : events.offsets[node + 1]], until)


@kernel
def _of_label(events: Events, node: int, label: int, until: float) -> Span:
    """The same for one label, as a range of `by_kind`."""
    first = _first_of(events, events.offsets[node], events.offsets[node + 1], label)
    stop = _first_of(events, first, events.offsets[node + 1], label + 1)
    return first, _before(events, events.by_kind, first, stop, until)


@kernel
def _first_of(events: Events, low: int, high: int, label: int) -> int:
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if events.labels[events.by_kind[middle]] < label else (low, middle)
    return low


@kernel
def _before(events: Events, order: np.ndarray, low: int, high: int, time: float) -> int:
    """Where the events before a time end, in a range of `order`."""
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if events.times[order[middle]] < time else (low, middle)
    return low


@kernel
def _place_of(events: Events, low: int, high: int, time: float, target: int) -> int:
    """Where one event is in a range of `by_kind`. Those of one time are sorted by their targets."""
    while low < high:
        middle = (low + high) // 2
        event = events.by_kind[middle]
        is_before = (events.times[event], events.targets[event]) < (time, target)
        low, high = (middle + 1, high) if is_before else (low, middle)
    return low


@kernel
def _strengthen(room: Room, node: int, strength: float, count: int) -> int:
    """A node that had no strength joins the `count` that are `touched`. Returns the new count."""
    room.touched[count] = node
    count += room.sums[node, -1] == 0
    room.sums[node, -1] += max(strength, 1e-30)
    return count


@kernel
def _finish(
    events: Events, asked: Clocked, row: int, room: Room, count: int, listed: np.ndarray, features: np.ndarray
) -> None:
    """Propose the strongest if that is wanted, copy the features of the `listed [n]`, and clear the sums."""
    sums, reached = room.sums, room.touched[:count]
    if room.span[1] > room.span[0]:
        if not asked.repeats:
            first, stop = _of_label(events, asked.nodes[row], asked.labels[row], asked.until[row])
            for event in events.by_kind[first:stop]:
                sums[events.targets[event], -1] = 0
        bars = np.zeros(len(listed))
        for candidate in reached:
            if sums[candidate, -1] > bars[-1] and room.span[0] <= candidate < room.span[1]:
                take_place(listed, bars, candidate, sums[candidate, -1])
    for column in range(len(listed)):
        for feature in range(features.shape[1]):
            features[column, feature] = sums[listed[column], feature]
    for candidate in reached:
        for feature in range(sums.shape[1]):
            sums[candidate, feature] = 0
