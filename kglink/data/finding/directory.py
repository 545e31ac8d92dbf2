"""Indexes of a type's ids and names. They cover the stored entities, and those added since are scanned."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglink.data.finding.trigrams import Trigrams, as_sought, folded, searched_text
from kglink.data.finding.whole_cells import AMBIGUOUS, UNKNOWN, HashedCells, scan, take_cells

COMPARED, RESEMBLING = 2000, 200


class Directory:
    """Of a `table` with the ids and maybe the names. Methods take such columns of the table as it is now."""

    def __init__(self, table: pa.Table, degree: np.ndarray) -> None:
        self.length, self.degree, self.trigrams = len(table), degree, Trigrams(table)
        self.hashed = [HashedCells(column, trim=number > 0) for number, column in enumerate(table.columns)]
        self.best_linked = self._best_linked(np.arange(self.length))

    def find(self, column: pa.ChunkedArray, words: pa.Array, is_name: bool) -> np.ndarray:
        """words [m] -> their rows [m], or UNKNOWN or AMBIGUOUS."""
        rows = self.hashed[is_name].find(words)
        if len(column) == self.length:
            return rows
        added = scan(column.slice(self.length), words, trim=is_name)
        rows = np.where(added == UNKNOWN, rows, np.where(rows == UNKNOWN, added + self.length, AMBIGUOUS))
        return np.where(added == AMBIGUOUS, AMBIGUOUS, rows)

    def near(self, word: str, total: int) -> np.ndarray:
        """Sorted rows, among which are those with this name and those whose id or name resembles it."""
        named = [row for hashed in self.hashed for _, row in hashed.matches([word], most=self.length)]
        alike = self.trigrams.resembling(folded(pa.array([word]))[0].as_py(), RESEMBLING)
        return np.unique(np.concatenate([np.array(named, int), alike, np.arange(self.length, total)]))

    def search(self, table: pa.Table, text: str, count: int) -> list[tuple[tuple[int, int], int]]:
        """The best rows that contain each word of `text`, each after its sort key.

        A whole id or name comes first, then the start of one, then that of a word, and within those the
        entity with the most links.
        """
        words = folded(pa.array([text]))[0].as_py().split()
        found = self._best_linked(self.trigrams.containing(words)) if words else self.best_linked[:count]
        exact = [row for hashed in self.hashed for _, row in hashed.matches([text.strip()], most=count)]
        rows = np.unique(np.concatenate([found, np.array(exact, int), np.arange(self.length, len(table))]))
        cells, phrase = [take_cells(column, rows) for column in table.columns], " ".join(words)
        texts, fits, is_match = searched_text(cells), np.zeros(len(rows), int), np.ones(len(rows), bool)
        for word in words:
            is_match &= _mask(pc.match_substring(texts, as_sought(word)))
        for own in map(folded, cells if words else ()):
            fits = np.maximum(fits, 2 * _mask(pc.starts_with(own, phrase)) + _mask(pc.equal(own, phrase)))
        fits = np.maximum(fits, _mask(pc.match_substring(texts, f" {phrase}"))) + np.isin(rows, exact)
        degrees = np.where(rows < self.length, self.degree[rows.clip(max=self.length - 1)], 0)
        order = np.lexsort((-degrees, -fits))
        order = order[(is_match | np.isin(rows, exact))[order]][:count]
        return [((-int(fits[n]), -int(degrees[n])), int(rows[n])) for n in order]

    def _best_linked(self, rows: np.ndarray) -> np.ndarray:
        degrees = -self.degree[rows]
        best = degrees.argpartition(COMPARED)[:COMPARED] if len(rows) > COMPARED else np.arange(len(rows))
        return rows[best[np.lexsort((best, degrees[best]))]]


def _mask(values: pa.Array) -> np.ndarray:
    return values.to_numpy(zero_copy_only=False)
