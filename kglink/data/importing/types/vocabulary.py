"""Numbering ids while triples are read."""

from collections.abc import Iterable, Iterator
from itertools import islice, repeat

import numpy as np
import pyarrow as pa


class Vocabulary:
    """Ids numbered as they arrive. The first `listed` come from a table, and keep their order."""

    def __init__(self, listed: Iterable[str] = ()) -> None:
        self._numbers = {id: number for number, id in enumerate(listed)}
        self.listed = len(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[str]:
        return iter(self._numbers)

    def find(self, ids: pa.Array) -> np.ndarray:
        """ids [m], none null -> numbers [m], -1 for an unknown id."""
        encoded = ids.dictionary_encode()
        distinct = encoded.dictionary.to_numpy(zero_copy_only=False)
        numbers = np.fromiter(map(self._numbers.get, distinct, repeat(-1)), np.int64, len(distinct))
        return numbers[encoded.indices.to_numpy()]

    def add(self, ids: pa.Array) -> np.ndarray:
        """Like `find`, but an unknown id gets the next number."""
        for id in ids.unique().to_pylist():
            self.add_one(id)
        return self.find(ids)

    def add_one(self, id: str) -> int:
        return self._numbers.setdefault(id, len(self._numbers))

    def added(self) -> list[str]:
        """The ids that were not listed, sorted."""
        return sorted(islice(self._numbers, self.listed, None))

    def final_numbers(self) -> np.ndarray:
        """For each number [n], the one that it has once the added ids are sorted."""
        numbers = np.arange(len(self))
        numbers[[self._numbers[id] for id in self.added()]] = np.arange(self.listed, len(self))
        return numbers
