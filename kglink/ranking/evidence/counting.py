"""The loops behind `Counted` evidence, which Numba compiles. Each query's work has a fixed bound.

All take the `nodes [m]` and `labels [m]` of m queries, and fill `features [m, n, f]` for the nodes in
`lists [m, n]`. If `span` is a range of nodes, they first fill `lists` with the strongest candidates in it.
`sums` and `touched` are room to count in, and `sums` is left as zeros.
"""

import math

import numba
import numpy as np

from kglink.ranking.evidence.link_groups import LinkGroups

kernel = numba.njit(cache=True, nogil=True, error_model="numpy")
# Of more links, peers or answers than these, evenly spaced ones stand for the rest.
LINKS, PEERS, ANSWERS = 64, 128, 64
NEIGHBOURS, LARGEST_HUB = 128, 2048
ASSUMED_MISSES = 3
Span = tuple[int, int]


@kernel
def rules_of_query(
    groups: LinkGroups,
    nodes: np.ndarray,
    labels: np.ndarray,
    span: Span,
    lists: np.ndarray,
    features: np.ndarray,
    sums: np.ndarray,
    touched: np.ndarray,
) -> None:
    """A peer shares a link with the query's entity. What share of each link's peers has the candidate?

    A node's `sums` are its five features, its hits for the link at hand, and its likeness as a peer.
    """
    reached, hit, peers = touched[0], touched[1], touched[2]
    for row in range(len(nodes)):
        node, label, count, peer_count = nodes[row], labels[row], 0, 0
        for link in _links(groups, node, LINKS):
            twin, tries, hits = groups.twins[link], 0, 0
            rarity = 1 / math.log(1 + groups.offsets[twin + 1] - groups.offsets[twin])
            for place in _spaced(groups.offsets[twin], groups.offsets[twin + 1], PEERS):
                peer = groups.members[place]
                start, stop = _find(groups, peer, label)
                if peer != node and stop > start:
                    tries += 1
                    peer_count = _add(sums, peer, 6, rarity, peers, peer_count)
                    for answer in _spaced(start, stop, ANSWERS):
                        hits = _add(sums, groups.members[answer], 5, 1.0, hit, hits)
            for candidate in hit[:hits]:
                confidence = sums[candidate, 5] / (tries + ASSUMED_MISSES)
                count = _add(sums, candidate, 2, confidence, reached, count)
                _keep_two_best(sums[candidate], confidence)
                sums[candidate, 5] = 0
        for peer in peers[:peer_count]:
            likeness = sums[peer, 6] / math.sqrt(_degree(groups, peer) * _degree(groups, node))
            start, stop = _find(groups, peer, label)
            for answer in _spaced(start, stop, ANSWERS):
                own = sums[groups.members[answer]]
                own[3] = max(own[3], likeness)
                own[4] += likeness * likeness
            sums[peer, 6] = 0
        _propose(groups, node, label, span, reached[:count], sums[:, 4], lists[row])
        _take(sums, reached[:count], lists[row], features[row])


@kernel
def rules_of_candidate(
    groups: LinkGroups,
    nodes: np.ndarray,
    labels: np.ndarray,
    span: Span,
    lists: np.ndarray,
    features: np.ndarray,
    sums: np.ndarray,
    touched: np.ndarray,
) -> None:
    """Turned round: what share of those that have one of the candidate's links are known answers?

    Column 0 of `sums` counts the known answers in each group, and column 1 is each node's strength.
    """
    shared, reached = touched[0], touched[1]
    for row in range(len(nodes)):
        start, stop = _find(groups, nodes[row], labels[row])
        count, found, known = 0, 0, _spaced(start, stop, PEERS)
        for answer in known:
            for link in _links(groups, groups.members[answer], LINKS):
                count = _add(sums, groups.twins[link], 0, (stop - start) / len(known), shared, count)
        for twin in shared[: count if span[1] > span[0] else 0]:
            first, last = groups.offsets[twin], groups.offsets[twin + 1]
            strength = (sums[twin, 0] / (last - first + ASSUMED_MISSES)) ** 2
            for place in _spaced(first, last, ANSWERS):
                found = _add(sums, groups.members[place], 1, strength, reached, found)
        _propose(groups, nodes[row], labels[row], span, reached[:found], sums[:, 1], lists[row])
        for column in range(lists.shape[1] if count else 0):
            own, candidate = features[row, column], lists[row, column]
            for link in _links(groups, candidate, PEERS):
                twin = groups.twins[link]
                if sums[twin, 0] > 0:
                    others = groups.offsets[twin + 1] - groups.offsets[twin] - 1
                    confidence = sums[twin, 0] / (others + ASSUMED_MISSES)
                    _keep_two_best(own, confidence)
                    own[2] += confidence
                    own[3] = max(own[3], sums[twin, 0] / (stop - start))
                    own[4] += sums[twin, 0] / math.sqrt((stop - start) * (others + 1))
            own[4] /= math.sqrt(max(min(_degree(groups, candidate), PEERS), 1))
        for twin in shared[:count]:
            sums[twin, 0] = 0
        for candidate in reached[:found]:
            sums[candidate, 1] = 0


@kernel
def shared_neighbours(
    groups: LinkGroups,
    nodes: np.ndarray,
    labels: np.ndarray,
    span: Span,
    lists: np.ndarray,
    features: np.ndarray,
    sums: np.ndarray,
    touched: np.ndarray,
) -> None:
    """A node's `sums` are its four features, the last neighbour that counted it, and whether it is one."""
    reached, neighbours = touched[0], touched[1]
    for row in range(len(nodes)):
        node, count, found = nodes[row], 0, 0
        for link in _links(groups, node, NEIGHBOURS):
            found = _add(sums, groups.members[link], 5, 1.0, neighbours, found)
        for number, neighbour in enumerate(neighbours[:found]):
            sums[neighbour, 5], degree = 0, _degree(groups, neighbour)
            if degree > LARGEST_HUB or neighbour == node:
                continue
            weight = 1 / math.log(max(degree, 2))
            for link in _links(groups, neighbour, LARGEST_HUB):
                candidate = groups.members[link]
                if candidate != node and candidate != neighbour and sums[candidate, 4] <= number:
                    count = _add(sums, candidate, 0, 1.0, reached, count)
                    sums[candidate, 1] += weight
                    sums[candidate, 2] += 1 / degree
                    sums[candidate, 4] = number + 1
        for candidate in reached[:count]:
            sums[candidate, 3] = sums[candidate, 0] / math.sqrt(found * _degree(groups, candidate))
            sums[candidate, 4] = 0
        _propose(groups, node, labels[row], span, reached[:count], sums[:, 2], lists[row])
        _take(sums, reached[:count], lists[row], features[row])


@kernel
def _spaced(start: int, stop: int, most: int) -> range:
    return range(start, stop, max((stop - start + most - 1) // most, 1))


@kernel
def _links(groups: LinkGroups, node: int, most: int) -> range:
    return _spaced(groups.offsets[groups.firsts[node]], groups.offsets[groups.firsts[node + 1]], most)


@kernel
def _degree(groups: LinkGroups, node: int) -> int:
    return groups.offsets[groups.firsts[node + 1]] - groups.offsets[groups.firsts[node]]


@kernel
def _find(groups: LinkGroups, node: int, label: int) -> Span:
    """The range of `members` that answers a query."""
    key, low, high = node * groups.labels + label, groups.firsts[node], groups.firsts[node + 1]
    while low < high:
        middle = (low + high) // 2
        if groups.keys[middle] == key:
            return groups.offsets[middle], groups.offsets[middle + 1]
        low, high = (middle + 1, high) if groups.keys[middle] < key else (low, middle)
    return 0, 0


@numba.njit(cache=True, inline="always")
def _add(sums: np.ndarray, row: int, column: int, value: float, touched: np.ndarray, count: int) -> int:
    """Add a positive value. A row that was 0 joins the `count` that are `touched`. Returns the new count."""
    touched[count] = row
    count += sums[row, column] == 0
    sums[row, column] += value
    return count


@numba.njit(cache=True, inline="always")
def _keep_two_best(own: np.ndarray, value: float) -> None:
    own[1] = max(own[1], min(own[0], value))
    own[0] = max(own[0], value)


@kernel
def _propose(
    groups: LinkGroups,
    node: int,
    label: int,
    span: Span,
    reached: np.ndarray,
    strengths: np.ndarray,
    best: np.ndarray,
) -> None:
    """Fill `best` with the strongest of the reached nodes that are in `span`, and are no known answers."""
    if span[1] <= span[0]:
        return
    start, stop = _find(groups, node, label)
    known, bars = groups.members[start:stop], np.zeros(len(best))
    for candidate in reached:
        if strengths[candidate] > bars[-1] and span[0] <= candidate < span[1]:
            found = np.searchsorted(known, candidate)
            if found == len(known) or known[found] != candidate:
                take_place(best, bars, candidate, strengths[candidate])


@kernel
def take_place(best: np.ndarray, bars: np.ndarray, candidate: int, strength: float) -> None:
    """Put a candidate among the `best`, whose strengths `bars` fall. The last of them drops out."""
    place = len(best) - 1
    while place and bars[place - 1] < strength:
        best[place], bars[place] = best[place - 1], bars[place - 1]
        place -= 1
    best[place], bars[place] = candidate, strength


@kernel
def _take(sums: np.ndarray, reached: np.ndarray, listed: np.ndarray, features: np.ndarray) -> None:
    """Copy the features [n, f] of the `listed [n]` nodes, and clear those of all that were reached."""
    for column in range(len(listed)):
        for feature in range(features.shape[1]):
            features[column, feature] = sums[listed[column], feature]
    for candidate in reached:
        for feature in range(features.shape[1]):
            sums[candidate, feature] = 0
