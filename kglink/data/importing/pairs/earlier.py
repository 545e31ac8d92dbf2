"""Looking links up in a stored graph, and the splits that they had in an earlier one."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from kglink.data.store import Store
from kglink.schema import SPLITS, Pair

NEW = -1  # In the place of a split, for a link that the earlier graph lacks.


class EarlierSplits:
    """The splits of the graph `old`, for links between the entities that have `ids` today."""

    def __init__(self, old: Store, ids: Mapping[str, pa.Array | pa.ChunkedArray]) -> None:
        self._old = old
        self._numbers = {type: old.entities[type].find(ids[type]) for type in ids if type in old.entities}

    def has(self, pair: Pair) -> bool:
        before = self._old.schema.pairs.get(pair.name)
        return before is not None and (before.head, before.tail) == (pair.head, pair.tail)

    def of(self, pair: Pair, triples: np.ndarray, times: np.ndarray | None) -> np.ndarray:
        """triples [m, 3] of a pair that it `has` -> places in SPLITS [m], or NEW. The first split counts."""
        old, before = self._old, self._old.schema.pairs[pair.name]
        places = {name: number for number, name in enumerate(before.relations)}
        relations = np.array([places.get(name, -1) for name in pair.relations])
        heads, tails = self._numbers[pair.head][triples[:, 0]], self._numbers[pair.tail][triples[:, 2]]
        wanted = np.stack([heads, relations[triples[:, 1]], tails], axis=1)
        times = times if pair.repeats and before.repeats else None
        labels, is_symmetric = np.full(len(triples), NEW), pair.is_symmetric(triples[:, 1])
        for number, split in reversed(list(enumerate(SPLITS))):
            stored = old.triples(pair.name, split), old.times(pair.name, split)
            labels[are_stored(*stored, wanted, times, is_symmetric)] = number
        return labels


def are_stored(
    stored: np.ndarray,
    stored_times: np.ndarray | None,
    triples: np.ndarray,
    times: np.ndarray | None,
    is_symmetric: np.ndarray,
) -> np.ndarray:
    """Whether each of `triples [m, 3]` is among the sorted `stored [n, 3]`, at its time if it has one."""
    columns = [*stored.T, *([] if times is None or stored_times is None else [stored_times])]

    def search(rows: np.ndarray, ends: slice) -> np.ndarray:
        wanted = [*triples[rows, ends].T, *([] if times is None else [times[rows]])]
        return _search(columns, wanted[: len(columns)])

    found = search(np.arange(len(triples)), slice(None))
    found[is_symmetric] |= search(np.flatnonzero(is_symmetric), slice(None, None, -1))
    return found


def _search(columns: list[np.ndarray], wanted: list[np.ndarray]) -> np.ndarray:
    """A binary search for all rows at once. `np.searchsorted` would need a packed copy of the columns."""
    count, first = len(columns[0]), np.zeros(len(wanted[0]), np.int64)
    if not count:
        return np.zeros(len(first), bool)
    while count > 1:
        middle, is_after = first + count // 2, np.zeros(len(first), bool)
        for column, values in zip(reversed(columns), reversed(wanted), strict=True):
            cells = column[middle]
            is_after = (cells > values) | ((cells == values) & is_after)
        first, count = np.where(is_after, first, middle), count - count // 2
    return np.all([column[first] == values for column, values in zip(columns, wanted, strict=True)], axis=0)
