"""The training links, grouped by the node that they leave and by their label."""

from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from kglink.data.adjacency import Adjacency, Arrays, Extended, index_of
from kglink.data.graph import Graph
from kglink.data.ragged import insertion_places, is_among, places_after_inserting

_made: WeakKeyDictionary[Adjacency, "LinkGroups"] = WeakKeyDictionary()


class LinkGroups(NamedTuple):
    """A group is the answers of one query. Node n has the groups `firsts[n]:firsts[n + 1]`.

    Group g has the key `node * labels + label`, and the sorted nodes `members[offsets[g]:offsets[g + 1]]`.
    Beside each member stands its twin, the member's own group that leads back. So if Ann was born in Oslo,
    the twin of that link holds all who were born in Oslo.
    """

    labels: int
    firsts: np.ndarray
    keys: np.ndarray
    offsets: np.ndarray
    members: np.ndarray
    twins: np.ndarray

    def find(self, nodes: np.ndarray, labels: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        """Where in `members` the group of each node and label starts [...], and its size [...], maybe 0."""
        keys = np.asarray(nodes, np.int64) * self.labels + labels
        starts = self.offsets[np.searchsorted(self.keys, keys)]
        return starts, self.offsets[np.searchsorted(self.keys, keys, "right")] - starts

    def answers(self, node: int, label: int) -> np.ndarray:
        start, size = self.find(np.array(node), label)
        return self.members[start : start + size]


def link_groups(graph: Graph) -> LinkGroups:
    if (adjacency := Adjacency.of(graph)) not in _made:
        if isinstance(graph, Extended) and graph.base:
            _made[adjacency] = _extended(link_groups(graph.base), Adjacency.of(graph.base), adjacency)
        else:
            arrays = index_of(graph.before_additions or graph, "link groups", partial(_group, adjacency))
            _made[adjacency] = LinkGroups(len(adjacency.meanings), **arrays)
    return _made[adjacency]


def _extended(groups: LinkGroups, old: Adjacency, adjacency: Adjacency) -> LinkGroups:
    """With the links that were `inserted` in `old`. The old ones are not sorted again."""
    count, keys, members = groups.labels, groups.keys, groups.members
    if old.starts != adjacency.starts:
        moved = adjacency.nodes_of(old)
        keys, members = moved[keys // count] * count + keys % count, moved[members].astype(members.dtype)
    sources, labels, targets = adjacency.inserted
    order = np.lexsort((targets, labels, sources))
    own, labels, targets = (sources * count + labels)[order], labels[order], targets[order]
    starts, stops = (groups.offsets[np.searchsorted(keys, own, side)] for side in ("left", "right"))
    places = insertion_places(starts, stops, lambda at: (members[at],), (targets,))

    fresh = np.unique(own[~is_among(own, keys)])
    fresh_places = np.searchsorted(keys, fresh)
    twins = places_after_inserting(len(keys), fresh_places).astype(members.dtype)[groups.twins]
    keys = np.insert(keys, fresh_places, fresh)
    sizes = np.insert(np.diff(groups.offsets), fresh_places, 0)
    np.add.at(sizes, np.searchsorted(keys, own), 1)
    arrays = (
        np.searchsorted(keys, np.arange(adjacency.count + 1) * count),
        keys,
        np.append(0, sizes.cumsum()),
        np.insert(members, places, targets),
        np.insert(twins, places, np.searchsorted(keys, targets * count + adjacency.opposites[labels])),
    )
    for array in arrays:
        array.flags.writeable = False  # As the others are, or Numba would compile its loops again.
    return LinkGroups(count, *arrays)


def _group(adjacency: Adjacency) -> Arrays:
    labels = len(adjacency.meanings)
    keys = np.repeat(np.arange(adjacency.count) * labels, np.diff(adjacency.offsets)) + adjacency.labels
    order = keys.argsort(kind="stable")
    keys, starts = np.unique(keys[order], return_index=True)
    members = adjacency.targets[order]
    twins = np.searchsorted(keys, members * labels + adjacency.opposites[adjacency.labels[order]])
    number = np.int32 if max(adjacency.count, len(keys)) < 1 << 31 else np.int64
    return {
        "firsts": np.searchsorted(keys, np.arange(adjacency.count + 1) * labels),
        "keys": keys,
        "offsets": np.append(starts, len(members)),
        "members": members.astype(number),
        "twins": twins.astype(number),
    }
