"""Rows of unequal length, such as token ids, in two flat arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

Keys = tuple[np.ndarray, ...]


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The concatenation of `arange(start, start + length)` for each start and length."""
    ends = np.cumsum(lengths)
    return np.repeat(starts - (ends - lengths), lengths) + np.arange(ends[-1] if len(ends) else 0)


def places_in_runs(rows: np.ndarray) -> np.ndarray:
    """Sorted rows [k] -> how many equal ones stand before each [k]."""
    return np.arange(len(rows)) - np.searchsorted(rows, rows)


def places_in_lists(lists: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Where in its row of `lists [m, k]` each of `values [m, n]` stands, or -1. Both are from -1 to 2**32."""
    if not lists.size:
        return np.full(values.shape, -1)
    rows = np.arange(len(lists))[:, None] << 33
    keys, wanted = (rows + lists).ravel(), rows + values
    order = keys.argsort(kind="stable")
    found = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
    return np.where((keys[found] == wanted) & (values >= 0), found % lists.shape[1], -1)


def distinct(numbers: np.ndarray) -> np.ndarray:
    """The distinct integers, sorted. On a step's few thousand, `np.unique` hashes and is ten times slower."""
    numbers = np.sort(numbers, axis=None)
    return np.concatenate([numbers[:1], numbers[1:][numbers[1:] != numbers[:-1]]])


def is_among(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Whether each of `values [...]` is in the sorted `ordered [n]`, which `np.isin` would read in full."""
    if not len(ordered):
        return np.zeros(values.shape, bool)
    return ordered[np.minimum(np.searchsorted(ordered, values), len(ordered) - 1)] == values


@dataclass(frozen=True)
class Ragged:
    """Row `i` is `values[offsets[i]:offsets[i + 1]]`. A batch gets its rows padded, beside a mask."""

    values: np.ndarray
    offsets: np.ndarray

    @classmethod
    def from_lists(cls, rows: Sequence[Sequence[float]], dtype: type = np.int32) -> "Ragged":
        """From one list of numbers for each row."""
        offsets = np.concatenate([[0], np.cumsum([len(row) for row in rows])]).astype(np.int64)
        return cls(np.fromiter(chain.from_iterable(rows), dtype, int(offsets[-1])), offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def padded(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """rows [n] -> values [n, longest] padded with 0, and a mask [n, longest] that is true on values."""
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        mask = np.arange(lengths.max(initial=1)) < lengths[:, None]
        values = np.zeros(mask.shape, self.values.dtype)
        values[mask] = self.values[ranges(starts, lengths)]
        return values, mask


def insertion_places(
    starts: np.ndarray, stops: np.ndarray, keys_at: Callable[[np.ndarray], Keys], keys: Keys
) -> np.ndarray:
    """A binary search in m ranges at once, each sorted by several keys. `keys_at(places)` gives those."""
    starts, stops = starts.astype(np.int64), stops.astype(np.int64)
    while len(rows := np.flatnonzero(starts < stops)):
        middles, is_before = (starts[rows] + stops[rows]) // 2, np.zeros(len(rows), bool)
        for theirs, own in zip(reversed(keys_at(middles)), reversed(keys), strict=True):
            is_before = (theirs < own[rows]) | ((theirs == own[rows]) & is_before)
        starts[rows[is_before]], stops[rows[~is_before]] = middles[is_before] + 1, middles[~is_before]
    return starts


def places_after_inserting(count: int, places: np.ndarray) -> np.ndarray:
    """Where each of `count` values stands once others have been inserted at the sorted `places`."""
    return np.arange(count) + np.repeat(np.arange(len(places) + 1), np.diff(places, prepend=0, append=count))
