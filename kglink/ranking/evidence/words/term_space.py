"""Two lists of texts as sparse TF-IDF vectors, and the index through which one finds the other's."""

from typing import Any, Self

import numpy as np

from kglink.data.ragged import Ragged, ranges
from kglink.ranking.evidence.words.term_sets import BUCKETS
from kglink.schema import Pair, Side

Sides = dict[Side, Ragged]


class TermSpace:
    """A term counts once in a text, and weighs its inverse document frequency over both sides.

    Terms are numbered from the rarest on, so a sorted row of `sets` begins with those that say most.
    `weights` are squared, so a row's sum is its vector's squared length, which `masses` has.
    """

    def __init__(self, sets: Sides) -> None:
        counts = np.zeros(BUCKETS, np.int64)
        for own in sets.values():
            np.add.at(counts, own.values, 1)
        self._buckets = np.flatnonzero(counts)
        order = counts[self._buckets].argsort(kind="stable")
        self._numbers = order.argsort().astype(np.int32)
        self._texts = sum(map(len, sets.values()))
        self.weights = self._weights(counts[self._buckets][order])
        self._take_in(sets)

    def with_rows(self, further: Sides) -> Self:
        """With further texts after each side's own. The weights stay, so no old score changes."""
        grown = object.__new__(type(self))
        new = np.setdiff1d(np.concatenate([own.values for own in further.values()]), self._buckets)
        buckets = np.concatenate([self._buckets, new])
        numbers = np.append(self._numbers, len(self._numbers) + np.arange(len(new), dtype=np.int32))
        grown._buckets, grown._numbers, grown._texts = (
            np.sort(buckets),
            numbers[buckets.argsort()],
            self._texts,
        )
        grown.weights = np.append(self.weights, self._weights(np.zeros(len(new))))
        grown._take_in(further)
        for side, old in self.sets.items():
            own = grown.sets[side]
            offsets = np.append(old.offsets, old.offsets[-1] + own.offsets[1:])
            grown.sets[side] = Ragged(np.append(old.values, own.values), offsets)
            grown.masses[side] = np.append(self.masses[side], grown.masses[side])
        return grown

    def vectors(self, side: Side) -> Any:
        """A SciPy array [n, terms] of rows that have the length 1, or 0."""
        from scipy import sparse

        own = self.sets[side]
        values = np.sqrt(self.weights[own.values] / np.repeat(self.masses[side], own.lengths))
        return sparse.csr_array((values, own.values, own.offsets), (len(own), len(self.weights)))

    def products(self, side: Side, given: np.ndarray, budget: int) -> Any:
        """A SciPy array [m, n] of the weight that each query shares with each candidate on `side`.

        A query has only as many of its rarest terms as have `budget` holders together.
        """
        from scipy import sparse

        holders, (terms, is_term) = self.holders(side), self.sets[Pair.opposite(side)].padded(given)
        counts = holders.offsets[terms + 1] - holders.offsets[terms]
        is_term &= counts.cumsum(1) <= budget
        used, columns = np.unique(terms[is_term], return_inverse=True)
        asking = sparse.csr_array(
            (self.weights[terms[is_term]], (is_term.nonzero()[0], columns)), (len(given), len(used))
        )
        lengths = holders.offsets[used + 1] - holders.offsets[used]
        ids, offsets = holders.values[ranges(holders.offsets[used], lengths)], np.append(0, lengths.cumsum())
        return asking @ sparse.csr_array((np.ones(len(ids)), ids, offsets), (len(used), len(self.sets[side])))

    def holders(self, side: Side) -> Ragged:
        """For each term, the sorted rows of that side which have it."""
        if side not in self._holders:
            columns = _marks(self.sets[side], len(self.weights)).tocsc()
            self._holders[side] = Ragged(columns.indices.astype(np.int32), columns.indptr.astype(np.int64))
        return self._holders[side]

    def shared(self, side: Side, given: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """The weight [m, n] of the terms that `given [m]` share with `candidates [m, n]` on `side`."""
        from kglink.ranking.evidence.words import term_loops  # Numba takes a second to load.

        own, others, found = self.sets[Pair.opposite(side)], self.sets[side], np.zeros(candidates.shape)
        rows = (own.values, own.offsets, others.values, others.offsets)
        term_loops.shared_weights(*rows, self.weights, _plain(given), _plain(candidates), found)
        return found

    def nearest(self, side: Side, given: np.ndarray, count: int, budget: int) -> np.ndarray:
        """Candidates [m, count] on `side`, then -1, by the cosine over each query's rarest terms.

        Those are as many as have `budget` holders together.
        """
        from kglink.ranking.evidence.words import term_loops

        own, holders, found = (
            self.sets[Pair.opposite(side)],
            self.holders(side),
            np.full((len(given), count), -1),
        )
        rows = (own.values, own.offsets, holders.values, holders.offsets)
        term_loops.search(*rows, self.weights, self.masses[side], _plain(given), budget, found)
        return found

    def _weights(self, counts: np.ndarray) -> np.ndarray:
        # In 256ths, so that sums are exact in any order, and equal texts tie.
        return np.round(256 * (1 + np.log((1 + self._texts) / (1 + counts))) ** 2) / 256

    def _take_in(self, sets: Sides) -> None:
        numbers = np.empty(BUCKETS, np.int32)
        numbers[self._buckets] = self._numbers
        self.sets: Sides = {}
        self.masses: dict[Side, np.ndarray] = {}
        self._holders: Sides = {}
        for side, own in sets.items():
            marks = _marks(Ragged(numbers[own.values], own.offsets), len(self.weights))
            marks.sort_indices()
            self.sets[side] = Ragged(marks.indices.astype(np.int32, copy=False), own.offsets)
            self.masses[side] = marks @ self.weights


def _marks(sets: Ragged, terms: int) -> Any:
    from scipy import sparse

    return sparse.csr_array((np.ones(len(sets.values), bool), sets.values, sets.offsets), (len(sets), terms))


def _plain(numbers: np.ndarray) -> np.ndarray:
    """Numba compiles a loop again for each kind of array."""
    return np.array(numbers, np.int64, order="C")
