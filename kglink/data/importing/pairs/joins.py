"""Links between the entities of two tables whose keys are equal."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglink.data.entities import Entities
from kglink.data.importing.diagnostics import MAX_EXAMPLES, Diagnostics
from kglink.data.importing.entity_tables import TypeBuilder
from kglink.data.importing.external_sort import CHUNK_ROWS
from kglink.data.importing.sources import Join
from kglink.data.ragged import ranges
from kglink.data.tables import as_ids
from kglink.errors import InputError


def join(
    head: TypeBuilder, tail: TypeBuilder, columns: Join, key: str, diagnostics: Diagnostics
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Chunks of heads [m] and tails [m]: every match, except that of an entity with itself."""
    head_keys = _keys(head, columns.head, f"{key}.join.head", diagnostics)
    tail_keys = _keys(tail, columns.tail, f"{key}.join.tail", diagnostics)
    distinct = tail_keys.unique().drop_null()
    head_codes = pc.index_in(head_keys, distinct).fill_null(-1).to_numpy()
    tail_codes = pc.index_in(tail_keys, distinct).fill_null(-2).to_numpy()
    order = np.argsort(tail_codes, kind="stable")
    firsts, stops = (np.searchsorted(tail_codes[order], head_codes, side) for side in ("left", "right"))
    counts = stops - firsts
    if not counts.any():
        raise InputError(
            f"{key}.join: no cell of {columns.head!r} ({_first(head_keys)}) "
            f"equals one of {columns.tail!r} ({_first(tail_keys)})"
        )

    # A common key multiplies the rows, so chunks are cut by the number of matches.
    cuts = np.flatnonzero(np.diff(np.cumsum(counts) // CHUNK_ROWS)) + 1
    for rows in np.split(np.arange(len(counts)), cuts):
        heads, tails = np.repeat(rows, counts[rows]), order[ranges(firsts[rows], counts[rows])]
        keep = (heads != tails) | (head is not tail)
        yield heads[keep], tails[keep]


def _keys(builder: TypeBuilder, column: str, key: str, diagnostics: Diagnostics) -> pa.Array:
    if builder.source.file is None:
        raise InputError(f"{key}: entities.{builder.name} has no `file` to take the column {column!r} from")
    builder.link_columns.append(column)
    entities = Entities(builder.name, builder.table, builder.id_column, np.empty(0), source=key)
    keys = as_ids(entities.column(column), key)
    what = f"{key}: blank cells in column {column!r}"
    diagnostics.count(what, keys.null_count, advice="A blank cell is no link.")
    return keys


def _first(keys: pa.Array) -> str:
    found = keys.drop_null()[:MAX_EXAMPLES].to_pylist()
    return "such as " + ", ".join(repr(key[:80]) for key in found) if found else "all blank"
