"""The rows of a column whose cell is exactly some word."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglink.data.ragged import ranges

UNKNOWN, AMBIGUOUS = -1, -2
SCANNED_ROWS = 1 << 16


def as_words(cells: pa.ChunkedArray | pa.Array) -> pa.ChunkedArray | pa.Array:
    return pc.utf8_trim_whitespace(cells.cast(pa.string()))


def take_cells(column: pa.ChunkedArray, rows: np.ndarray) -> pa.Array:
    """rows [m] -> their cells [m], null for -1. Arrow's own `take` would first copy all chunks into one."""
    if column.num_chunks == 1:
        return column.chunk(0).take(pa.array(rows, mask=rows < 0))
    starts = np.cumsum([0, *map(len, column.chunks)])
    owners = np.searchsorted(starts, rows, "right") - 1
    parts = [pa.nulls(int((owners < 0).sum()), column.type)]
    parts += [column.chunk(n).take(rows[owners == n] - starts[n]) for n in np.unique(owners[owners >= 0])]
    return pa.concat_arrays(parts).take(owners.argsort(kind="stable").argsort())


def scan(column: pa.ChunkedArray, words: pa.Array, trim: bool = False) -> np.ndarray:
    """words [m] -> their rows [m], or UNKNOWN or AMBIGUOUS. One pass serves all of them."""
    distinct = words.drop_null().unique()
    rows = np.full(len(distinct) + 1, UNKNOWN)  # The last one serves the blank words.
    step = max(SCANNED_ROWS, 4 * len(distinct))
    for start in range(0, len(column) if len(distinct) else 0, step):
        cells = column.slice(start, step)
        places = pc.index_in(as_words(cells) if trim else cells, value_set=distinct).fill_null(-1).to_numpy()
        found = np.flatnonzero(places >= 0)
        is_shared = np.bincount(places[found], minlength=len(rows)) + (rows != UNKNOWN) > 1
        rows[places[found]] = start + found
        rows[is_shared] = AMBIGUOUS
    return rows[pc.index_in(words, value_set=distinct).fill_null(-1).to_numpy()]


class HashedCells:
    """The sorted hashes of a column's cells, and their rows: 12 bytes for each."""

    def __init__(self, column: pa.ChunkedArray, trim: bool) -> None:
        self.column, self.trim = column, trim
        hashes = np.empty(len(column), np.int64)
        for start in range(0, len(column), SCANNED_ROWS):
            words = self._words(column.slice(start, SCANNED_ROWS))
            hashes[start : start + len(words)] = [*map(hash, words)]
        self.rows = hashes.argsort(kind="stable").astype(np.int32)
        self.hashes = hashes[self.rows]

    def find(self, words: pa.Array) -> np.ndarray:
        """As `scan`. Two rows are enough to show that a word is ambiguous."""
        listed, found = words.to_pylist(), np.full(len(words), UNKNOWN)
        for place, row in self.matches(listed, most=2):
            found[place] = row if found[place] == UNKNOWN else AMBIGUOUS
        return found

    def matches(self, words: list[str | None], most: int) -> list[tuple[int, int]]:
        """The place of a word and a row that has it, for at `most` so many rows of each."""
        hashes = np.array([*map(hash, words)], np.int64)
        starts = self.hashes.searchsorted(hashes)
        counts = np.minimum(self.hashes.searchsorted(hashes, "right") - starts, most)
        places, rows = np.arange(len(words)).repeat(counts).tolist(), self.rows[ranges(starts, counts)]
        found = (
            zip(places, rows.tolist(), self._words(take_cells(self.column, rows)), strict=True)
            if places
            else ()
        )
        return [(place, row) for place, row, cell in found if cell is not None and cell == words[place]]

    def _words(self, cells: pa.ChunkedArray | pa.Array) -> list[str | None]:
        return (as_words(cells) if self.trim else cells).to_pylist()
