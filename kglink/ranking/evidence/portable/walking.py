"""The loops behind `Walks`, which Numba compiles. Each query's work has a fixed bound.

All take the `homes [m]` and the `asked [m]` labels of m queries, whose candidates are the nodes in `span`.
"""

import math
from typing import NamedTuple

import numba
import numpy as np

from kglink.data.adjacency import Adjacency

kernel = numba.njit(cache=True, nogil=True, error_model="numpy")
# Each walk follows four rules: its whole path, its first link, its last link, and its shape.
PATH, FIRST, LAST, SHAPE = range(FAMILIES := 4)
LENGTHS = 4  # Longer walks are described together with those of this length.
# A candidate's features: these of each family, then those of each length, and then the rest.
BEST, SUM, BEST_SHARE, SHARES = range(OF_FAMILY := 4)
BEST_OF_LENGTH = FAMILIES * OF_FAMILY
MASS_OF_LENGTH = BEST_OF_LENGTH + LENGTHS
SECOND, SUPPORT, RULE_WALK, NEARNESS, WALKS, MASS = range(MASS_OF_LENGTH + LENGTHS, WIDTH := 30)
ASSUMED_MISSES, NOMINATED = 5, 128
HALVINGS = 64
Span = tuple[int, int]


class Links(NamedTuple):
    """The arrays of an `Adjacency`, and how far to walk: `longest` links, and `most` walks of each length."""

    offsets: np.ndarray
    targets: np.ndarray
    labels: np.ndarray
    opposites: np.ndarray
    longest: int
    most: int

    @classmethod
    def of(cls, adjacency: Adjacency, longest: int, most: int) -> "Links":
        return cls(adjacency.offsets, adjacency.targets, adjacency.labels, adjacency.opposites, longest, most)


class Room(NamedTuple):
    """One query's walks. Each has the link at its `starts` and at its `stops`, as places in the adjacency.

    The walks that end at a node form a chain, which begins at `chains[node]` and goes on through `next`.
    """

    nodes: np.ndarray
    before: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    lengths: np.ndarray
    next: np.ndarray
    ends: np.ndarray
    mass: np.ndarray
    keys: np.ndarray
    chains: np.ndarray
    is_known: np.ndarray

    @classmethod
    def of(cls, links: Links) -> "Room":
        size, nodes = links.longest * links.most + 1, len(links.offsets)
        numbers = (np.zeros(size, np.int64) for _ in range(7))
        keys = np.zeros((size, FAMILIES), np.uint64)
        # The system gives the last two their pages only where a query touches them.
        return cls._make([*numbers, np.zeros(size), keys, np.zeros(nodes, np.int32), np.zeros(nodes, bool)])


class Rules(NamedTuple):
    """The rules' `keys [n]`, and a hash table of `slots` that hold a rule's place plus 1, or else 0."""

    keys: np.ndarray
    slots: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray) -> "Rules":
        return cls(keys, _slots(keys, 4 << len(keys).bit_length()))


@kernel
def nominate(links: Links, room: Room, homes: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """The keys [k] of the rules by which each query's shortest walks reach its known answers."""
    keys, found = np.empty((len(homes) * NOMINATED, FAMILIES), np.uint64), 0
    for row in range(len(homes)):
        answers = _mark_known(links, room, homes[row], asked[row], True)
        limit = found + NOMINATED
        for walk in range(_walk(links, room, homes[row], asked[row])):
            is_wanted = found < limit and room.is_known[room.nodes[walk]]
            if is_wanted and not _needs_hidden_link(links, room, walk, asked[row], answers):
                keys[found] = room.keys[walk]
                found += 1
        _mark_known(links, room, homes[row], asked[row], False)
    return keys[:found].ravel()


@kernel
def count(
    links: Links, room: Room, homes: np.ndarray, asked: np.ndarray, span: Span, rules: Rules
) -> np.ndarray:
    """For each rule [3, n]: the answers and the candidates that it reached, and the answers it sought."""
    counts = np.zeros((3, len(rules.keys)), np.int64)
    last_end, last_row = np.full(len(rules.keys), -1), np.full(len(rules.keys), -1)
    for row in range(len(homes)):
        answers = _mark_known(links, room, homes[row], asked[row], True)
        for end in room.ends[: _chain(room, _walk(links, room, homes[row], asked[row]), span)]:
            walk, room.chains[end], turn = room.chains[end] - 1, 0, row * len(room.chains) + end
            while walk >= 0:
                if not _needs_hidden_link(links, room, walk, asked[row], answers):
                    for family in range(FAMILIES):
                        rule = _find(rules, room.keys[walk, family])
                        if rule >= 0 and last_end[rule] != turn:
                            counts[0, rule] += room.is_known[end]
                            counts[1, rule] += 1
                            counts[2, rule] += answers * (last_row[rule] != row)
                            last_end[rule], last_row[rule] = turn, row
                walk = room.next[walk]
        _mark_known(links, room, homes[row], asked[row], False)
    return counts


@kernel
def describe(
    links: Links,
    room: Room,
    homes: np.ndarray,
    asked: np.ndarray,
    span: Span,
    rules: Rules,
    counts: np.ndarray,
    lists: np.ndarray,
    features: np.ndarray,
) -> None:
    """Fill `lists [m, k]` with the nodes that are reached best and are no known answers, and describe them.

    A rule's confidence is the share of its candidates that were answers. Its chance is the share of the
    answers that it found, which its candidates divide among them, each by the probability of its walks.
    """
    followed = np.empty((len(room.nodes), FAMILIES), np.int64)
    totals, last_end = np.zeros(len(rules.keys)), np.full(len(rules.keys), -1)
    for row in range(len(homes)):
        _mark_known(links, room, homes[row], asked[row], True)
        walks = _walk(links, room, homes[row], asked[row])
        for walk in range(walks):
            for family in range(FAMILIES):
                rule = followed[walk, family] = _find(rules, room.keys[walk, family])
                if rule >= 0 and not room.is_known[room.nodes[walk]]:
                    totals[rule] += room.mass[walk]
        ends = room.ends[: _chain(room, walks, span)]
        values = np.zeros((len(ends), WIDTH))
        for place, end in enumerate(ends):
            walk, room.chains[end], turn = room.chains[end] - 1, 0, row * len(room.chains) + end
            own = values[place]
            while walk >= 0 and not room.is_known[end]:
                mass, length = room.mass[walk], min(max(room.lengths[walk], 1), LENGTHS) - 1
                own[NEARNESS] = max(own[NEARNESS], links.longest + 1 - room.lengths[walk])
                own[MASS_OF_LENGTH + length] += mass
                own[MASS] += mass
                own[WALKS] += 1
                for family in range(FAMILIES):
                    rule, first = followed[walk, family], family * OF_FAMILY
                    if rule < 0:
                        continue
                    confidence = counts[0, rule] / (counts[1, rule] + ASSUMED_MISSES)
                    share = counts[0, rule] / (counts[2, rule] + ASSUMED_MISSES) * mass / totals[rule]
                    own[first + BEST_SHARE] = max(own[first + BEST_SHARE], share)
                    own[first + SHARES] += share
                    if family == PATH:
                        own[RULE_WALK] += confidence * mass
                    if last_end[rule] == turn:  # A rule counts once for a candidate.
                        continue
                    last_end[rule] = turn
                    if family == PATH:
                        own[SECOND] = max(own[SECOND], min(own[BEST], confidence))
                        own[BEST_OF_LENGTH + length] = max(own[BEST_OF_LENGTH + length], confidence)
                        if confidence > own[BEST]:
                            own[SUPPORT] = counts[0, rule]
                    own[first + BEST] = max(own[first + BEST], confidence)
                    own[first + SUM] += confidence
                walk = room.next[walk]
        strengths = values[:, BEST] + values[:, SHARES] + values[:, LAST * OF_FAMILY + SHARES]
        order = np.argsort(-(strengths + 0.1 * values[:, MASS]), kind="mergesort")
        for column, chosen in enumerate(order[: lists.shape[1]]):
            if not room.is_known[ends[chosen]]:
                lists[row, column], features[row, column] = ends[chosen], values[chosen]
        for used in followed[:walks].ravel():
            if used >= 0:
                totals[used] = 0
        _mark_known(links, room, homes[row], asked[row], False)


@kernel
def _walk(links: Links, room: Room, home: int, asked: int) -> int:
    """Fill the room with the walks from `home`, the shortest first. None turns straight back, or comes home.

    Where a length has more walks than `most`, the likeliest are kept. Returns the number of all.
    """
    room.nodes[0], room.before[0], room.lengths[0], room.mass[0] = home, home, 0, 1
    own = _mixed(np.uint64(0), asked)
    for family in range(FAMILIES):
        room.keys[0, family] = _mixed(np.uint64(0) if family == SHAPE else own, family)
    start, stop = 0, 1
    for length in range(1, links.longest + 1):
        halvings, found = _affordable_halvings(links, room, start, stop), stop
        of_first, of_last = _mixed(room.keys[0, FIRST], length), _mixed(room.keys[0, LAST], length)
        for walk in range(start, stop):
            node = room.nodes[walk]
            first, last = links.offsets[node], links.offsets[node + 1]
            if first == last or _halvings(room.mass[walk] / (last - first)) > halvings:
                continue
            for link in range(first, last):
                target, label = links.targets[link], links.labels[link]
                if target == room.before[walk] or target == home:
                    continue
                room.nodes[found], room.before[found], room.lengths[found] = target, node, length
                room.starts[found], room.stops[found] = room.starts[walk] if walk else link, link
                room.mass[found] = room.mass[walk] / (last - first)
                room.keys[found, PATH] = _mixed(room.keys[walk, PATH], label)
                room.keys[found, FIRST] = _mixed(of_first, links.labels[room.starts[found]])
                room.keys[found, LAST] = _mixed(of_last, label)
                room.keys[found, SHAPE] = _mixed(
                    room.keys[walk, SHAPE], _role(links, room, walk, label, asked)
                )
                found += 1
        start, stop = stop, found
    return stop


@numba.njit(cache=True, inline="always")
def _role(links: Links, room: Room, walk: int, label: int, asked: int) -> int:
    """How a walk's next link relates to the query and to its other links, whichever relations those are."""
    if label == asked:
        return 1
    back = links.opposites[label]
    if back == asked:
        return 2
    if walk and back == links.labels[room.stops[walk]]:
        return 3
    return 4 if walk and back == links.labels[room.starts[walk]] else 0


@kernel
def _affordable_halvings(links: Links, room: Room, start: int, stop: int) -> int:
    """How unlikely the next walks may be. Equally likely ones go together, so no entity's number matters."""
    walks = np.zeros(HALVINGS, np.int64)
    for walk in range(start, stop):
        degree = links.offsets[room.nodes[walk] + 1] - links.offsets[room.nodes[walk]]
        if degree > 0:
            walks[_halvings(room.mass[walk] / degree)] += degree
    return (walks.cumsum() <= links.most).sum() - 1


@numba.njit(cache=True, inline="always")
def _halvings(mass: float) -> int:
    return min(int(-math.log2(mass)), HALVINGS - 1)


@kernel
def _chain(room: Room, walks: int, span: Span) -> int:
    """Chain the walks that end at each candidate, and list those in `ends`. Returns their number."""
    found = 0
    for walk in range(walks):
        node = room.nodes[walk]
        if span[0] <= node < span[1]:
            room.ends[found] = node
            found += room.chains[node] == 0
            room.next[walk], room.chains[node] = room.chains[node] - 1, walk + 1
    return found


@kernel
def _mark_known(links: Links, room: Room, home: int, asked: int, mark: bool) -> int:
    """Returns the number of the query's known answers."""
    answers = 0
    for link in range(links.offsets[home], links.offsets[home + 1]):
        if links.labels[link] == asked:
            room.is_known[links.targets[link]] = mark
            answers += 1
    return answers


@numba.njit(cache=True, inline="always")
def _needs_hidden_link(links: Links, room: Room, walk: int, asked: int, answers: int) -> bool:
    """Rules are counted as if each answer were held out in turn, so no walk may set out by that link."""
    if walk == 0 or links.labels[room.starts[walk]] != asked:
        return False
    return answers == 1 or links.targets[room.starts[walk]] == room.nodes[walk]


@numba.njit(cache=True, inline="always")
def _mixed(key: np.uint64, value: int) -> np.uint64:
    """A hash of both. Saved models hold these."""
    mixed = (key + np.uint64(value + 1)) * np.uint64(0x9E3779B97F4A7C15)
    return mixed ^ (mixed >> np.uint64(32))


@kernel
def _slots(keys: np.ndarray, size: int) -> np.ndarray:
    slots = np.zeros(size, np.int32)
    for place, key in enumerate(keys):
        slot = np.int64(key & np.uint64(size - 1))
        while slots[slot]:
            slot = (slot + 1) & (size - 1)
        slots[slot] = place + 1
    return slots


@numba.njit(cache=True, inline="always")
def _find(rules: Rules, key: np.uint64) -> int:
    """The place of a rule, or -1."""
    slot = np.int64(key & np.uint64(len(rules.slots) - 1))
    while rules.slots[slot] and rules.keys[rules.slots[slot] - 1] != key:
        slot = (slot + 1) & (len(rules.slots) - 1)
    return rules.slots[slot] - 1
