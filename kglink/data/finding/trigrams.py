"""The rows whose text may contain some words, or resembles one, by its runs of three bytes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglink.data.finding.whole_cells import SCANNED_ROWS
from kglink.data.ragged import distinct, is_among

INDEXED_CHARACTERS = 120
RAREST, MOST_COUNTED = 12, 20_000


def folded(cells: pa.ChunkedArray | pa.Array) -> pa.ChunkedArray | pa.Array:
    """In lower case and without accents, so that `zoe` finds `Zoë`."""
    plain = pc.utf8_normalize(cells.cast(pa.string()).fill_null(""), "NFKD")
    return pc.utf8_lower(pc.replace_substring_regex(plain, r"[\x{300}-\x{36f}]", ""))


def searched_text(columns: list[pa.Array]) -> pa.Array:
    """The starts of these cells, with a space before and after each."""
    starts = [
        folded(pc.utf8_slice_codeunits(own.cast(pa.string()), 0, INDEXED_CHARACTERS)) for own in columns
    ]
    return pc.binary_join_element_wise("", *starts, "", " ")


def as_sought(word: str) -> str:
    """One that is shorter than a trigram must start a word."""
    return word if len(word.encode()) >= 3 else f" {word}"


class Trigrams:
    """Trigram `codes[n]` is in the sorted `rows[offsets[n]:offsets[n + 1]]`: 4 bytes for a byte of text."""

    def __init__(self, table: pa.Table) -> None:
        parts = [np.empty(0, np.int64)]
        for start in range(0, len(table), SCANNED_ROWS):
            columns = [column.combine_chunks() for column in table.slice(start, SCANNED_ROWS).columns]
            texts = searched_text(columns).cast(pa.binary()).to_pylist()
            rows = np.arange(start, start + len(texts)).repeat([*map(len, texts)])
            parts.append(distinct((_codes(b"".join(texts)) << 32 | rows[2:])[rows[:-2] == rows[2:]]))
        keys = np.concatenate(parts)
        keys.sort()
        self.rows = keys.astype(np.int32)  # The low half of a key is its row.
        keys >>= 32
        self.codes = distinct(keys)
        self.offsets = np.append(keys.searchsorted(self.codes), len(keys))

    def containing(self, words: list[str]) -> np.ndarray:
        """The sorted rows that have the rarest trigrams of these folded words."""
        lists = sorted((rows for word in words for rows in self._lists(word)), key=len)[:RAREST]
        found = lists[0]
        for rows in lists[1:]:
            found = found[is_among(found, rows)]
        return found

    def resembling(self, word: str, count: int) -> np.ndarray:
        """The sorted rows that share the most of a folded word's rarest trigrams."""
        lists = sorted(filter(len, self._lists(f" {word[:INDEXED_CHARACTERS]} ")), key=len)[:RAREST]
        counted = np.concatenate([self.rows[:0], *(rows[:MOST_COUNTED] for rows in lists)])
        rows, shared = np.unique(counted, return_counts=True)
        return np.sort(rows[np.argsort(-shared, kind="stable")[:count]])

    def _lists(self, word: str) -> list[np.ndarray]:
        text = as_sought(word).encode()
        if len(text) == 2:  # The trigrams that begin so stand together.
            first = int(_codes(text + b"\0")[0])
            return [distinct(self._between(first, first + 256))]
        return [self._between(code, code + 1) for code in np.unique(_codes(text)).tolist()]

    def _between(self, start: int, stop: int) -> np.ndarray:
        first, last = self.offsets[self.codes.searchsorted([start, stop])]
        return self.rows[first:last]


def _codes(text: bytes) -> np.ndarray:
    numbers = np.frombuffer(text, np.uint8).astype(np.int64)
    return numbers[:-2] << 16 | numbers[1:-1] << 8 | numbers[2:]
