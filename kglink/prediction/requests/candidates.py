"""A user's list of the entities that may be answers."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from kglink.data.entities import Entities
from kglink.data.finding.whole_cells import UNKNOWN
from kglink.data.graph import Graph
from kglink.data.tables import Rows, Table, TableFormat, as_ids, open_table
from kglink.data.tables.column_names import is_attribute
from kglink.errors import InputError, suggest
from kglink.prediction.requests.lookup import find, is_given, why_not_found
from kglink.support.console import warn


def rereadable(candidates: Any) -> Any:
    """With a list in the place of each iterator, as candidates are read once for each pair and side."""
    if isinstance(candidates, Mapping):
        return {type: rereadable(source) for type, source in candidates.items()}
    return list(candidates) if isinstance(candidates, Iterator) else candidates


def allowed_answers(graph: Graph, candidates: Any, type: str) -> np.ndarray | None:
    """The sorted numbers of the entities of `type` that may answer, or None for all.

    `candidates` is None, a list of ids or names, a table of them, or `{type: one of those}`.
    """
    if isinstance(candidates, Mapping):
        for name in candidates:
            if name not in graph.entities:
                raise InputError(f"candidates: no entity type {name!r}. {suggest(name, graph.entities)}")
        candidates = candidates.get(type)
    return None if candidates is None else _read(graph.entities[type], candidates)


def allowed_by_type(graph: Graph, candidates: Any, types: Iterable[str]) -> dict[str, np.ndarray]:
    """The same for answers of several types. A list without a type is for the one that has most of it."""
    types, candidates = list(dict.fromkeys(types)), rereadable(candidates)
    if candidates is not None and not isinstance(candidates, Mapping) and len(types) > 1:
        counts = {}
        for type in types:
            batches = _batches(graph.entities[type], _open(graph.entities[type], candidates))
            counts[type] = sum(int((numbers != UNKNOWN).sum()) for *_, numbers in batches)
        most = max(counts.values())
        types = [type for type in types if counts[type] == most]
        if len(types) > 1:
            raise InputError(f"candidates: they fit the types {types} alike. Name one, as in TYPE=FILE.")
    found = {type: allowed_answers(graph, candidates, type) for type in types}
    return {type: allowed for type, allowed in found.items() if allowed is not None}


def _read(entities: Entities, source: Any) -> np.ndarray:
    table, parts, is_list = _open(entities, source), [], isinstance(source, list | tuple)
    for rows, words, numbers in _batches(entities, table):
        for row in np.flatnonzero((numbers < 0) & is_given(words)).tolist():
            where = f"candidates, row {rows.lines[row]}" if is_list else rows.where(row)
            raise InputError(f"{where}: {why_not_found(words[row].as_py(), [entities])}")
        parts.append(numbers[numbers >= 0])
    for message in table.notes:
        warn(message)
    if not sum(map(len, parts)):
        raise InputError(f"{'candidates' if is_list else table.name}: holds no candidates")
    return np.unique(np.concatenate(parts))


def _batches(entities: Entities, table: Table) -> Iterator[tuple[Rows, pa.Array, np.ndarray]]:
    """The cells of the type's id column, or else of the first, and what `find` makes of them."""
    spelled = {name.casefold(): name for name in table.columns}
    column = spelled.get(entities.id_column.casefold(), table.columns[0])
    for rows in table.batches([column]):
        words = as_ids(rows.table[column], table.name)
        yield rows, words, find(entities, words)


def _open(entities: Entities, source: Any) -> Table:
    """A bare list has nothing to tell a header by, except that its first cell is no entity."""
    is_table = hasattr(source, "columns") or hasattr(source, "column_names")
    if isinstance(source, Iterable) and not isinstance(source, str) and not is_table:
        source = pa.table({entities.id_column: pa.array([str(word) for word in source], pa.string())})
    # Spaces and commas in a plain list belong to the names.
    is_plain = isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in ("", ".txt")
    delimiter = "\t" if is_plain else None
    table = open_table(source, TableFormat(header=False, delimiter=delimiter), kind="entities")
    rows = None if table.has_header else next(table.batches(table.columns[:1]), None)
    if rows is None:
        return table
    first = as_ids(rows.table[0][:1], table.name)
    word = first[0].as_py() or ""
    is_known_header = word.casefold() == entities.id_column.casefold()
    if not is_known_header and find(entities, first)[0] != UNKNOWN:
        return table
    table = open_table(source, TableFormat(header=True, delimiter=delimiter), kind="entities")
    if not (is_known_header or is_attribute(word) or word in (entities.type, entities.name_column)):
        table.note(f"{word!r} is no entity of {entities.type!r}, so its line is taken for a header")
    return table
