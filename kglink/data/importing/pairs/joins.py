"""Links between the entities of two tables whose keys are equal."""

import json
import shlex
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglink.data.entities import Entities
from kglink.data.importing.diagnostics import MAX_EXAMPLES, Diagnostics
from kglink.data.importing.entity_tables import TypeBuilder
from kglink.data.importing.external_sort import CHUNK_ROWS
from kglink.data.importing.selection import to_mask
from kglink.data.importing.sources import Join
from kglink.data.ragged import ranges
from kglink.data.tables import as_ids
from kglink.data.values.cells import NO_NUMBER
from kglink.errors import InputError

# The links of one value, from which on a join that it dominates gets a warning, and is refused.
MANY_LINKS, MAX_LINKS = 25, 10_000_000


def join(
    head: TypeBuilder, tail: TypeBuilder, columns: Join, key: str, diagnostics: Diagnostics
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Chunks of heads [m] and tails [m]: every match, except that of an entity with itself."""
    head_keys = _keys(head, columns.head, f"{key}.join.head", diagnostics)
    tail_keys = _keys(tail, columns.tail, f"{key}.join.tail", diagnostics)
    distinct = tail_keys.unique().drop_null()
    distinct = distinct.filter(pc.invert(pc.is_in(distinct, pa.array(columns.ignore or [], pa.string()))))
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
    _check_common_values(distinct, head_codes, counts, columns, key, diagnostics)

    # A common key multiplies the rows, so chunks are cut by the number of matches.
    cuts = np.flatnonzero(np.diff(np.cumsum(counts) // CHUNK_ROWS)) + 1
    for rows in np.split(np.arange(len(counts)), cuts):
        heads, tails = np.repeat(rows, counts[rows]), order[ranges(firsts[rows], counts[rows])]
        keep = (heads != tails) | (head is not tail)
        yield heads[keep], tails[keep]


def _check_common_values(
    values: pa.Array, codes: np.ndarray, counts: np.ndarray, columns: Join, key: str, diagnostics: Diagnostics
) -> None:
    """A filler such as N/A links all that have it. Each head has `values[codes]`, and `counts` matches."""
    matched = counts > 0
    heads = np.bincount(codes[matched], minlength=len(values))
    links = np.bincount(codes[matched], counts[matched], len(values)).astype(np.int64)
    top = int(links.argmax())
    # Many heads may well point at one tail, and the other way round.
    dominates = 2 * links[top] > links.sum() and 1 < heads[top] < links[top] and links[top] >= MANY_LINKS
    is_filler = to_mask(pc.is_in(pc.utf8_lower(values), pa.array(NO_NUMBER))) & (heads > 1) & (links > heads)
    suspects = sorted({*np.flatnonzero(is_filler).tolist(), *[top] * bool(dominates)})
    if suspects:
        texts, count = values.take(suspects).to_pylist(), int(links[suspects].sum())
        setting = f"{key}.join.ignore={json.dumps([*(columns.ignore or []), *texts], ensure_ascii=False)}"
        shown = " and ".join(map(repr, texts))
        message = (
            f"{key}.join: {count:,} of the {links.sum():,} matches come from {shown}. "
            f"If that stands for an unknown value, {shlex.quote(setting)} leaves them out."
        )
        if count > MAX_LINKS and columns.ignore is None:
            raise InputError(f"{message} If so many links are meant, set '{key}.join.ignore=[]'.")
        diagnostics.note(message)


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
