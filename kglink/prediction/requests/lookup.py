"""From the ids and names that people give to entity numbers, and back."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglink.data.entities import Entities
from kglink.data.finding.whole_cells import AMBIGUOUS, as_words, take_cells
from kglink.errors import suggest

LISTED, SHORTLIST, PIECES = 10, 100, 12


def find(entities: Entities, words: pa.Array) -> np.ndarray:
    """Ids or names [m] -> entity numbers [m], or UNKNOWN or AMBIGUOUS. An id wins over a name."""
    return entities.identify(words)


def is_given(words: pa.Array) -> np.ndarray:
    return words.is_valid().to_numpy(zero_copy_only=False)


def ids_of(entities: Entities, numbers: np.ndarray) -> pa.Array:
    """Entity numbers [m] -> their ids [m], null for -1."""
    return _take(entities.ids, numbers)


def names_of(entities: Entities, numbers: np.ndarray) -> pa.Array:
    """Entity numbers [m] -> their names [m], null where there is none."""
    if not entities.name_column:
        return pa.nulls(len(numbers), pa.string())
    return _take(entities.table[entities.name_column], numbers)


def why_not_found(word: str, types: list[Entities]) -> str:
    """The message for a word that is not exactly one entity of these types."""
    tables = [_near(entities, word) for entities in types]
    for entities, table in zip(types, tables, strict=True):
        if find(entities, pa.array([word]))[0] == AMBIGUOUS:
            ids = table[0].filter(pc.equal(as_words(table[1]), word))
            listed = ", ".join(map(repr, ids[:LISTED].to_pylist())) + (", ..." if len(ids) > LISTED else "")
            return f"{word!r} is the name of {len(ids)} entities of {entities.type!r}. Give an id: {listed}"
    columns = [table[0] for table in tables] + [
        as_words(table[1]) for table in tables if table.num_columns > 1
    ]
    similar = dict.fromkeys(found for column in columns for found in _similar(column, word))
    kinds = " or ".join(repr(entities.type) for entities in types)
    return f"{word!r} is no entity of {kinds}. {suggest(word, similar)}"


def _near(entities: Entities, word: str) -> pa.Table:
    """The ids and names that are worth comparing with a word: all, unless a directory knows better."""
    table = entities.ids_and_names
    if entities.directory is None or len(table) <= SHORTLIST:
        return table
    rows = np.union1d(entities.directory.near(word, len(table)), np.arange(LISTED + 3))
    return pa.Table.from_arrays([take_cells(column, rows) for column in table.columns], table.column_names)


def _take(column: pa.ChunkedArray, numbers: np.ndarray) -> pa.Array:
    return take_cells(column, numbers).cast(pa.string())


def _similar(column: pa.ChunkedArray, word: str) -> list[str]:
    """The cells that share the most pieces with `word`. difflib would take minutes over millions."""
    cells, word = pc.utf8_lower(column.fill_null("")), word.lower()
    size = min(max(len(word) // 2, 1), 3)
    starts = np.unique(np.linspace(0, len(word) - size, PIECES).astype(int))
    likeness = -np.abs(pc.utf8_length(cells).to_numpy() - len(word)) / 2
    for piece in {word[start : start + size] for start in starts}:
        likeness += pc.match_substring(cells, piece).to_numpy()
    for match, piece in ((pc.starts_with, word[:size]), (pc.ends_with, word[-size:])):
        likeness += match(cells, piece).to_numpy()
    best = np.argpartition(-likeness, min(SHORTLIST, len(likeness) - 1))[:SHORTLIST]
    return column.take(np.sort(best)).drop_null().to_pylist()
