"""Which columns of two tables can be compared, and which of them with which."""

import math
import re
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglink.data.entities import Entities
from kglink.data.graph import Graph
from kglink.data.values import cells, dates
from kglink.errors import InputError
from kglink.model.encoders.features.columns import FeatureColumn
from kglink.ranking.evidence.words.term_sets import LONGEST_TEXT, term_sets
from kglink.support.hashing import digest

SAMPLE, MOST_PAIRED = 400, 12
MOST_COLUMNS = 100  # More than these are the dimensions of a vector.
FEWEST_COUNTED = 20  # So many numbers in a row are no measure.
LEAST_LIKENESS = 0.25
PLAIN_NUMBER = {".": r"^-?[0-9]{1,15}(\.[0-9]{1,17})?$", ",": r"^-?[0-9]{1,15}$"}
_GUESSED: dict[str, list["Field"]] = {}


class Field(NamedTuple):
    """A column, and how its cells are written."""

    column: str
    kind: Literal["text", "number", "date"]
    decimal: cells.DecimalMark = "."
    day_first: bool | None = None

    def values(self, table: pa.Table) -> np.ndarray:
        """Numbers, or days since 1970 [n]. NaN where a cell is blank or something else."""
        own = pc.dictionary_encode(_strings(table[self.column]).combine_chunks())
        # Arrow reads the plain ones a hundred times as fast.
        is_plain = pc.match_substring_regex(own.dictionary, PLAIN_NUMBER[self.decimal])
        found = np.array(pc.if_else(is_plain, own.dictionary, "nan").cast(pa.float64()))
        found[np.isnan(found)] = [*map(self._value, own.dictionary.filter(pc.invert(is_plain)).to_pylist())]
        return found[own.indices.to_numpy()]

    def texts(self, table: pa.Table) -> pa.ChunkedArray:
        """Numbers and dates in one spelling, whichever the table has."""
        texts = _strings(table[self.column])
        if self.kind == "text":
            return texts
        values, places = np.unique(self.values(table), return_inverse=True)
        spelled = pa.array(map(self._spell, values.tolist()), pa.string()).take(places)
        is_missing = pc.is_in(
            pc.utf8_lower(pc.utf8_trim_whitespace(texts)), pa.array(sorted(cells.NO_NUMBER))
        )
        return pc.coalesce(spelled, pc.if_else(is_missing, "", texts))

    def _value(self, cell: str) -> float:
        try:
            return cells.number(cell, self.decimal, self.day_first)
        except ValueError:
            return math.nan

    def _spell(self, value: float) -> str | None:
        if math.isnan(value):
            return None
        if self.kind == "date" and -700_000 < value < 2_900_000:
            return (date(1970, 1, 1) + timedelta(math.floor(value))).isoformat()
        return f"{value:.15g}"


def content_of(graph: Graph, type: str) -> str:
    """A name for all that a type's fields depend on."""
    entities = graph.entities[type]
    return digest(graph.column_hashes(type), entities.columns, entities.id_column, entities.name_column)


def fields_of(graph: Graph, type: str) -> list[Field]:
    """Those that describe an entity: not its id, no column that states links, and no vector or row number."""
    entities = graph.entities[type]
    names = [name for name in entities.columns if name != entities.id_column]
    if len(names) > MOST_COLUMNS:
        names = [name for name in names if name == entities.name_column]
    if not names:
        return []
    if (content := content_of(graph, type)) not in _GUESSED:
        sample = sample_of(entities, names, _spread_rows(entities))
        found = filter(None, (_field(sample, name) for name in names))
        _GUESSED[content] = [field for field in found if not _counts_rows(entities, field)]
    return _GUESSED[content]


def sample_of(entities: Entities, columns: Sequence[str], rows: np.ndarray) -> Entities:
    table = entities.table.select([entities.id_column, *columns])
    return Entities(entities.type, table, entities.id_column, entities.degree).take(rows)


def all_text(table: pa.Table, fields: Sequence[Field]) -> pa.ChunkedArray:
    """Each row's cells, joined. A long one is cut, so that it leaves room for the others."""
    longest = max(LONGEST_TEXT // len(fields), LONGEST_TEXT // 4)
    parts = [pc.utf8_slice_codeunits(field.texts(table), 0, longest) for field in fields]
    return pc.binary_join_element_wise(*parts, " ")


def paired(heads: Entities, tails: Entities, fields: Sequence[Sequence[Field]]) -> list[tuple[int, int]]:
    """The places of the fields that say the same on both sides: those of one name, then of like content."""
    profiles = [
        [_profile(own, field) for field in found] for own, found in zip((heads, tails), fields, strict=True)
    ]
    offers = []
    for head, one in enumerate(fields[0]):
        for tail, other in enumerate(fields[1]):
            likeness = _cosine(profiles[0][head], profiles[1][tail]) * (1 if one.kind == other.kind else 0.5)
            is_named_alike = _plain(one.column) == _plain(other.column)
            if is_named_alike or likeness >= LEAST_LIKENESS:
                # A name counts for much, but not against content that is plainly another column's.
                offers.append((-round(likeness + 0.5 * is_named_alike, 6), head, tail))
    pairs: list[tuple[int, int]] = []
    for _, head, tail in sorted(offers):
        if all(head != taken[0] and tail != taken[1] for taken in pairs):
            pairs.append((head, tail))
    return sorted(pairs[:MOST_PAIRED])


def _field(sample: Entities, name: str) -> Field | None:
    column = FeatureColumn(name, [sample])
    present = [cell for cell in sample.table[name].to_pylist() if not cells.is_missing(cell)]
    if not present or isinstance(present[0], dict | bytes):
        return None
    if 2 * sum(map(dates.is_date, present)) >= len(present):
        return Field(name, "date", day_first=column.guess_day_first())
    kind = column.guess_kind(iso_only=True)
    if kind != "number":
        return None if kind == "vector" and _is_long_or_typed(present[0]) else Field(name, "text")
    try:
        return Field(name, "number", column.guess_decimal())
    except InputError:  # With an unclear decimal mark, the digits can still be compared.
        return Field(name, "text")


def _is_long_or_typed(cell: Any) -> bool:
    """A telephone number with spaces looks like a short vector."""
    return not isinstance(cell, str) or len(cell) > 40


def _counts_rows(entities: Entities, field: Field) -> bool:
    if field.kind != "number" or len(entities) < FEWEST_COUNTED:
        return False
    values = field.values(entities.table.slice(0, SAMPLE))
    return bool(values[0] in (0, 1) and (np.diff(values) == 1).all())


def _strings(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_nested(column.type):
        return pa.chunked_array(
            [[" ".join(map(str, cell or ())) for cell in column.to_pylist()]], pa.string()
        )
    return column.cast(pa.string()).fill_null("")


def _profile(entities: Entities, field: Field) -> tuple[np.ndarray, np.ndarray]:
    """The terms of some of a column's cells, and the roots of their counts."""
    texts = field.texts(sample_of(entities, [field.column], _spread_rows(entities)).table)
    terms, counts = np.unique(term_sets(texts, "grams").values, return_counts=True)
    return terms, np.sqrt(counts / max(counts.sum(), 1))


def _cosine(one: tuple[np.ndarray, np.ndarray], other: tuple[np.ndarray, np.ndarray]) -> float:
    _, places, other_places = np.intersect1d(one[0], other[0], assume_unique=True, return_indices=True)
    return float(one[1][places] @ other[1][other_places])


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _spread_rows(entities: Entities) -> np.ndarray:
    return np.unique(np.linspace(0, len(entities) - 1, SAMPLE).astype(int))
