"""From texts to the sets of their terms. Terms are hashed, so there is no vocabulary to fit or to save."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglink.data.ragged import Ragged, distinct, places_in_runs

Terms = Literal["grams", "words", "codes"]
BITS = 22
BUCKETS = 1 << BITS
LONGEST_TEXT, ROWS_AT_ONCE = 1000, 2048
GRAM_SIZES = {"grams": (3,), "codes": (4,)}
SPACE, MULTIPLIER = ord(" "), np.uint64(0x9E3779B97F4A7C15)
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
JOINERS, NO_LETTERS = r"[-./'_\x{2010}-\x{2015}\x{2019}]", r"[^\p{L}\p{N}\p{M}]+"


def term_sets(texts: pa.ChunkedArray, terms: Terms) -> Ragged:
    """Each text's distinct terms, sorted, as numbers below BUCKETS.

    `words` are split at all punctuation. `grams` are runs of characters, once the punctuation within words is
    gone, so that "KX-TG93" is "kxtg93". `codes` are longer runs, of only the words that have a digit.
    """
    values, lengths = [np.empty(0, np.int32)], [np.zeros(1, np.int64)]
    for start in range(0, len(texts), ROWS_AT_ONCE):
        some = _spelled(texts.slice(start, ROWS_AT_ONCE).combine_chunks(), terms).to_pylist()
        # Each text stands between two spaces of its own.
        letters = np.frombuffer("".join(f" {text} " for text in some).encode("utf-32-le"), np.uint32)
        rows = np.repeat(np.arange(len(some)), [len(text) + 2 for text in some])
        found = _words(letters, rows) if terms == "words" else _grams(letters, rows, terms)
        keys = distinct(np.concatenate([(own << BITS) + _buckets(hashes) for own, hashes in found]))
        values.append((keys % BUCKETS).astype(np.int32))
        lengths.append(np.bincount(keys >> BITS, minlength=len(some)))
    return Ragged(np.concatenate(values), np.concatenate(lengths).cumsum())


def words_in(text: str) -> list[str]:
    """The distinct `words` of one text, as people can read them."""
    return list(dict.fromkeys(_spelled(pa.array([text]), "words")[0].as_py().split()))


def _spelled(texts: pa.Array, terms: Terms) -> pa.Array:
    """In lower case and without accents, with one space between two words."""
    texts = pc.utf8_slice_codeunits(texts.fill_null(""), 0, LONGEST_TEXT)
    if not pc.all(pc.string_is_ascii(texts)).as_py():
        texts = pc.replace_substring_regex(pc.utf8_normalize(texts, "NFKD"), r"[\x{0300}-\x{036f}]", "")
        # Where no spaces are written, a character counts as a word.
        texts = pc.replace_substring_regex(texts, UNSPACED, r" \0 ")
    if terms != "words":
        texts = pc.replace_substring_regex(texts, JOINERS, "")
    texts = pc.replace_substring_regex(pc.utf8_lower(texts), NO_LETTERS, " ")
    if terms == "codes":
        texts = pc.replace_substring_regex(texts, r"([^ ]*\p{N}[^ ]* ?)|[^ ]+ ?", r"\1")
    return pc.utf8_trim(texts, " ")


def _grams(letters: np.ndarray, rows: np.ndarray, terms: Terms) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for size in GRAM_SIZES[terms]:
        count = max(len(letters) - size + 1, 0)
        hashes, is_whole = np.full(count, size, np.uint64), rows[:count] == rows[size - 1 :]
        for place in range(size):
            own = letters[place : place + count]
            hashes = (hashes + own) * MULTIPLIER
            if terms == "codes" and 0 < place < size - 1:  # Two codes were not neighbours in the text.
                is_whole &= own != SPACE
        yield rows[:count][is_whole], hashes[is_whole]


def _words(letters: np.ndarray, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    is_letter = letters != SPACE
    places = places_in_runs(np.cumsum(~is_letter)[is_letter])
    starts = np.flatnonzero(places == 0)
    powers = np.cumprod(np.full(places.max(initial=0) + 1, MULTIPLIER))
    yield rows[is_letter][starts], np.add.reduceat(letters[is_letter] * powers[places], starts)


def _buckets(hashes: np.ndarray) -> np.ndarray:
    mixed = (hashes ^ (hashes >> np.uint64(29))) * MULTIPLIER
    return (mixed >> np.uint64(64 - BITS)).astype(np.int64)
