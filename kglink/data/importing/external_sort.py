"""Rows of integers that are spilled to disk, and sorting them in bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from uuid import uuid4

import numpy as np

CHUNK_ROWS = 1 << 19
SAMPLES_PER_CHUNK = 256


class Spill:
    """A scratch file of int64 rows [n, width] that is appended to and read in chunks."""

    def __init__(self, folder: Path, width: int = 1, chunks: Iterable[np.ndarray] = ()) -> None:
        self.folder, self.width = folder, width
        self._path = folder / uuid4().hex
        self._length = 0
        for rows in chunks:
            self.append(rows)

    def __len__(self) -> int:
        return self._length

    def append(self, rows: np.ndarray) -> None:
        if len(rows):
            with self._path.open("ab") as file:
                file.write(np.ascontiguousarray(rows, np.int64).data)
            self._length += len(rows)

    def chunks(self, size: int | None = None) -> Iterator[np.ndarray]:
        size = size or CHUNK_ROWS
        for start in range(0, len(self), size):
            values = np.fromfile(self._path, np.int64, size * self.width, offset=start * self.width * 8)
            yield values.reshape(-1, self.width)

    def clear(self) -> None:
        self._path.unlink(missing_ok=True)
        self._length = 0

    def drain_sorted(self, by: int = 1, distinct: int | None = None) -> Iterator[np.ndarray]:
        """Empty the spill into chunks sorted by their first `by` columns.

        Of rows that agree in those, or in their first `distinct` columns, the first is kept. Rows with the
        same first column are in one chunk. This is a sample sort: rows are dealt to buckets of consecutive
        keys that each fit in memory.
        """
        sort = partial(_sorted_distinct, by=by, distinct=distinct or by)
        buckets = self._deal(sort) if len(self) > CHUNK_ROWS else [self]
        for bucket in buckets:
            yield from map(sort, bucket.chunks(len(bucket)))
            bucket.clear()

    def _deal(self, sort: Callable[[np.ndarray], np.ndarray]) -> list["Spill"]:
        random, columns = np.random.default_rng(0), (rows[:, 0] for rows in self.chunks())
        samples = [random.choice(keys, len(keys) * SAMPLES_PER_CHUNK // CHUNK_ROWS) for keys in columns]
        sample = np.sort(np.concatenate(samples))
        bounds = np.unique(sample[SAMPLES_PER_CHUNK // 2 :: SAMPLES_PER_CHUNK // 2])
        buckets = [Spill(self.folder, self.width) for _ in range(len(bounds) + 1)]
        for rows in map(sort, self.chunks()):
            parts = np.split(rows, np.searchsorted(rows[:, 0], bounds))
            for bucket, part in zip(buckets, parts, strict=True):
                bucket.append(part)
        self.clear()
        return buckets


def _sorted_distinct(rows: np.ndarray, by: int, distinct: int) -> np.ndarray:
    rows = np.sort(rows, axis=0) if rows.shape[1] == 1 else rows[np.lexsort(rows[:, :by].T[::-1])]
    return rows[np.append(True, (rows[1:, :distinct] != rows[:-1, :distinct]).any(axis=1))]
