"""Queries and triples as people write them, turned into numbers. What a row leaves out is inferred."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglink.data.finding.whole_cells import AMBIGUOUS, UNKNOWN
from kglink.data.graph import Graph
from kglink.data.tables import Table, TableFormat, as_ids, open_table, triple_columns
from kglink.data.tables.column_names import find_triple
from kglink.errors import InputError, suggest
from kglink.prediction.requests.lookup import find, is_given, why_not_found
from kglink.ranking.exact_scores import chunks
from kglink.schema import GIVEN, Pair, Schema, Side
from kglink.support.console import warn

COLUMNS = ("pair", "head", "relation", "tail")
BATCH_QUERIES = 1 << 16
Cells = dict[str, pa.Array]


@dataclass(frozen=True)
class Requests:
    """Consecutive rows, from number `start` on. `pairs [m]` has the place of each row's pair in the schema.

    In `triples [m, 3]`, the side that a query asks for is -1.
    """

    pairs: np.ndarray
    triples: np.ndarray
    start: int = 0

    def chunks(self, length: int) -> Iterator["Requests"]:
        for rows in chunks(len(self.pairs), length):
            yield Requests(self.pairs[rows], self.triples[rows], self.start + rows.start)

    def groups(self, schema: Schema) -> Iterator[tuple[Pair, Side, np.ndarray]]:
        """The rows of each pair and side, in an order that is the same on every process."""
        pairs, codes = list(schema.pairs.values()), 2 * self.pairs + (self.triples[:, 0] < 0)
        for code in np.unique(codes):
            yield pairs[code // 2], "head" if code % 2 else "tail", np.flatnonzero(codes == code)


def one_query(graph: Graph, whole: bool = False, **given: Any) -> Requests:
    """`given` has `head` or `tail`, or both of a `whole` triple, and maybe `relation` and `pair`."""
    return _number(graph, {name: _column([given.get(name)]) for name in COLUMNS}, whole)


def good_queries(graph: Graph, rows: Sequence[Mapping[str, Any]]) -> tuple[Requests, np.ndarray]:
    """Those of m rows that `one_query` would take, and which [m] they are."""
    pairs, triples, bad = _place(
        graph, {name: _column([row[name] for row in rows]) for name in COLUMNS}, False
    )
    return Requests(pairs[~bad], triples[~bad]), ~bad


def one_entity(graph: Graph, word: Any, type: str | None) -> tuple[str, int]:
    """The type and the number of the one entity with this id or name."""
    if type is not None and type not in graph.entities:
        raise InputError(f"no entity type {type!r}. {suggest(type, graph.entities)}")
    types, words = [graph.entities[type]] if type else list(graph.entities.values()), _column([word])
    if not is_given(words)[0]:
        raise InputError("give the id or the name of an entity")
    found = {e.type: int(number) for e in types if (number := find(e, words)[0]) != UNKNOWN}
    if len(found) > 1:
        raise InputError(f"name the type, as {word!r} is an entity of several: {_listed(list(found))}")
    if not found or AMBIGUOUS in found.values():
        raise InputError(why_not_found(words[0].as_py(), types))
    return found.popitem()


def read_requests(
    graph: Graph, source: Any, *, whole: bool, pair: str | None = None, relation: str | None = None
) -> Iterator[Requests]:
    """Stream `whole` triples, or else queries, from a table or from a list of tuples or dicts.

    `pair` and `relation` stand in for blank cells. A file is checked to its end before anything is yielded.
    """
    if isinstance(source, list | tuple):
        source = _from_rows(source)
    table = open_table(source, None if whole else TableFormat(header=True))
    names, defaults = _columns(table, whole), {"pair": pair, "relation": relation}
    if pair or relation:
        graph.schema.pairs_with(pair, relation)

    def read() -> Iterator[Requests]:
        start = 0
        for rows in table.batches(list(names.values())):
            cells = dict.fromkeys(COLUMNS, pa.nulls(len(rows), pa.string()))
            cells |= {name: as_ids(rows.table[column], table.name) for name, column in names.items()}
            cells |= {name: cells[name].fill_null(value) for name, value in defaults.items() if value}
            yield _number(graph, cells, whole, start, rows.where)
            start += len(rows)

    if isinstance(source, str | os.PathLike):
        for _ in read():
            pass
    for message in table.notes:
        if table.has_header or "header" not in message:  # A first line that names entities is no header.
            warn(message)
    return read()


def every_query(schema: Schema, pair: Pair, relation: str | None, side: Side) -> Iterator[Requests]:
    """The query of each entity that can ask for `side`. Its row number is the entity's."""
    number, place = choose_relation(pair, relation), list(schema.pairs).index(pair.name)

    def requests(rows: slice) -> Requests:
        triples = np.full((rows.stop - rows.start, 3), -1)
        triples[:, GIVEN[side]], triples[:, 1] = np.arange(rows.start, rows.stop), number
        return Requests(np.full(len(triples), place), triples, rows.start)

    return map(requests, chunks(schema.entities[pair.given_type(side)], BATCH_QUERIES))


def choose_pair(schema: Schema, pair: str | None, relation: str | None) -> Pair:
    """The one pair that fits what is given."""
    pairs = schema.pairs_with(pair, relation)
    if len(pairs) > 1:
        raise InputError(f"name the pair, as there are several: {_listed([p.name for p in pairs])}")
    return pairs[0]


def choose_relation(pair: Pair, relation: str | None) -> int:
    if relation is None and len(pair.relations) > 1:
        raise InputError(f"name the relation, as {pair.name!r} has several: {_listed(pair.relations)}")
    return pair.relations.index(relation or pair.relations[0])


def choose_side(pair: Pair, side: Side | None) -> Side:
    """By default the tail, unless the pair predicts only heads."""
    if side not in (None, "head", "tail"):
        raise InputError(f"side: must be 'head' or 'tail' (got {side!r})")
    if side and side not in pair.trained_sides:
        raise InputError(
            f"the pair {pair.name!r} was trained to predict {pair.predict}s only, so it cannot predict a "
            f"{side}. For that, train it with pairs.{pair.name}.predict=both."
        )
    return side or pair.trained_sides[0]


def _number(
    graph: Graph, cells: Cells, whole: bool, start: int = 0, where: Callable | None = None
) -> Requests:
    pairs, triples, bad = _place(graph, cells, whole)
    for row in np.flatnonzero(bad).tolist():
        try:
            _refuse(graph, {name: column[row].as_py() for name, column in cells.items()}, whole)
        except InputError as error:
            raise InputError(f"{where(row)}: {error}" if where else str(error)) from None
    return Requests(pairs, triples, start)


def _place(graph: Graph, cells: Cells, whole: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A row belongs to the one pair that has its relation and its entities, and that predicts its side.

    Returns each row's pair [m] and triple [m, 3], and whether it is bad [m].
    """
    given = {name: is_given(column) for name, column in cells.items()}
    numbers = cache(lambda type, end: find(graph.entities[type], cells[end]))
    count = len(cells["head"])
    pairs, matches, triples = np.zeros(count, int), np.zeros(count, int), np.zeros((count, 3), np.int64)
    for place, pair in enumerate(graph.schema.pairs.values()):
        relations = pc.index_in(cells["relation"], pa.array(pair.relations)).fill_null(-1).to_numpy()
        fits = pc.equal(cells["pair"], pair.name).fill_null(True).to_numpy(zero_copy_only=False)
        fits = fits & ((relations >= 0) | ~given["relation"])
        if not fits.any():
            continue
        heads, tails = numbers(pair.head, "head"), numbers(pair.tail, "tail")
        for end, found in (("head", heads), ("tail", tails)):
            fits &= np.where(given[end], found != UNKNOWN, end in pair.trained_sides)
        relations = relations.clip(min=0) if len(pair.relations) == 1 else relations
        matches += fits
        pairs[fits], triples[fits] = place, np.stack([heads, relations, tails], 1)[fits]
    well_formed = given["head"] & given["tail"] if whole else given["head"] ^ given["tail"]
    return pairs, triples, ~well_formed | (matches != 1) | (triples[:, 1] < 0) | (triples == AMBIGUOUS).any(1)


def _refuse(graph: Graph, row: dict[str, Any], whole: bool) -> None:
    """Go through one bad row step by step, to say what is wrong with it."""
    ends = [end for end in ("head", "tail") if row[end] is not None]
    if whole and len(ends) != 2:
        raise InputError("a triple needs a head and a tail")
    if not whole and len(ends) != 1:
        raise InputError("a query needs a head or a tail, and not both")
    pairs = graph.schema.pairs_with(row["pair"], row["relation"])
    for end in ends:
        types = {pair.name: graph.entities[getattr(pair, end)] for pair in pairs}
        pairs = [pair for pair in pairs if find(types[pair.name], pa.array([row[end]]))[0] != UNKNOWN]
        if not pairs:
            raise InputError(why_not_found(row[end], list({e.type: e for e in types.values()}.values())))
    if not whole:
        side: Side = "tail" if ends == ["head"] else "head"
        pairs = [pair for pair in pairs if side in pair.trained_sides] or pairs[:1]
        choose_side(pairs[0], side)
    if len(pairs) > 1:
        what = "pair" if row["relation"] else "relation or the pair"
        raise InputError(f"name the {what}, as several pairs fit: {_listed([p.name for p in pairs])}")
    choose_relation(pairs[0], row["relation"])
    for end in ends:
        entities = graph.entities[getattr(pairs[0], end)]
        if find(entities, pa.array([row[end]]))[0] == AMBIGUOUS:
            raise InputError(why_not_found(row[end], [entities]))


def _columns(table: Table, whole: bool) -> dict[str, str]:
    """For those of `COLUMNS` that the table has, its own names."""
    spelled = {name.strip().casefold(): name for name in table.columns}
    names = {name: spelled[name] for name in COLUMNS if name in spelled}
    if "head" in names or "tail" in names:
        return names
    if not whole and not find_triple(table.columns):
        raise InputError(f"{table.name}: queries need the header head, relation, tail (got {table.columns})")
    return names | {n: found for n, found in zip(COLUMNS[1:], triple_columns(table), strict=True) if found}


def _from_rows(rows: Sequence[Any]) -> pa.Table:
    dicts = []
    for n, row in enumerate(rows, 1):
        if isinstance(row, list | tuple) and len(row) in (2, 3):
            row = dict(zip(COLUMNS[1:] if len(row) == 3 else ("head", "tail"), row, strict=True))
        if not isinstance(row, Mapping):
            raise InputError(f"row {n}: expected (head, relation, tail), (head, tail) or a dict: {row!r}")
        dicts.append(row)
    return pa.table({name: _column([row.get(name) for row in dicts]) for name in COLUMNS})


def _column(values: Sequence[Any]) -> pa.Array:
    """NaN is how pandas writes a blank cell. Only the text "nan" is an id."""
    words = [None if v is None or (isinstance(v, float) and math.isnan(v)) else str(v) for v in values]
    return as_ids(pa.array(words, pa.string()))


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:12])) + (", ..." if len(names) > 12 else "")
