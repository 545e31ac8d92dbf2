"""The types and pairs that follow from one nodes file and one edges file."""

import re
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglink.data.importing.columns.named_columns import NamedColumns
from kglink.data.importing.conditions import cell_texts
from kglink.data.importing.diagnostics import Diagnostics
from kglink.data.importing.entity_tables import TypeBuilder, default_id
from kglink.data.importing.graph_source import narrow, refine
from kglink.data.importing.pairs.links import SIDES, LinkReader
from kglink.data.importing.selection import (
    has_column,
    matchers_for,
    real_columns,
    select,
    to_mask,
    where_notes,
)
from kglink.data.importing.sources import EdgesSource, EntitySource, NodesSource, PairSource, TripleSource
from kglink.data.importing.vocabulary import Vocabulary
from kglink.data.tables import Rows, open_table
from kglink.errors import InputError
from kglink.schema import Split

REFINABLE = {
    "head",
    "tail",
    "split",
    "symmetric",
    "predict",
    "weight",
    "relations",
    "repeats",
    "history",
    "one_to_one",
}
MAX_TYPES = 1000
UNKNOWN, AMBIGUOUS = -1, -2
# The column of types in the files of Neo4j, Neptune and KGX.
TYPE_COLUMNS = (":LABEL", "_labels", "~label", "category")


def node_types(
    nodes: NodesSource, refinements: Mapping[str, EntitySource], named: NamedColumns, diagnostics: Diagnostics
) -> dict[str, EntitySource]:
    """A source for each type in the nodes file, in sorted order. A refinement with a file replaces it."""
    expect = real_columns(
        [nodes.id, nodes.type, nodes.name, *nodes.where, *named.of(nodes.file, nodes.format)]
    )
    table = open_table(nodes.file, nodes.format, expect=expect, kind="entities", key="nodes")
    usual = [nodes.type, *(() if "type" in nodes.model_fields_set else TYPE_COLUMNS)]
    column = table.column(next((name for name in usual if has_column(table, name)), nodes.type))
    names: set[str] = set()
    matchers = matchers_for(table, nodes.where, "nodes")
    for rows in select(table, [column], matchers):
        rows = rows.with_column(column, cell_texts(rows, column))
        rows = diagnostics.drop_blank(rows, column, "nodes: rows with a blank type")
        names.update(rows[column].unique().to_pylist())
        if len(names) > MAX_TYPES:
            raise InputError(f"nodes.type: column {column!r} of {table.name} holds over {MAX_TYPES:,} types")
    diagnostics.note(*where_notes(table, matchers))

    shared = narrow(EntitySource, nodes)
    shared.id = nodes.id or default_id(table, without=column)
    sources = {}
    for name in sorted(names):
        own = refinements.get(name, EntitySource())
        where = {"where": nodes.where | own.where | {column: [name]}}
        sources[name] = own if own.file is not None else refine(shared, own).model_copy(update=where)
    return sources


def pair_name(head: str, tail: str) -> str:
    """A name without dots or spaces, so that it can stand in a dotted key."""
    return re.sub(r"\W+", "_", f"{head}_to_{tail}")


def pair_source(edges: EdgesSource, head: str, tail: str, own: PairSource | None, key: str) -> PairSource:
    """The settings of the edges from `head` to `tail`, refined by an entry of `pairs`."""
    shared = {name: getattr(edges, name) for name in TripleSource.model_fields}
    source = PairSource.model_construct(**shared, head=head, tail=tail)
    source.symmetric = False  # set once the pair's relations are known
    if own is None:
        return source
    for name in sorted(own.model_fields_set - REFINABLE):
        if getattr(own, name) != getattr(PairSource(), name):
            raise InputError(f"{key}.{name}: this pair is read from `edges`; set it there, or give a file")
    source = refine(source, own).model_copy(update={"head": head, "tail": tail})
    for split in ("valid", "test"):
        if split in edges.files and getattr(own.split, split, None):
            raise InputError(f"{key}.split.{split}: `edges.{split}` gives that split already")
    source.check_time(key)
    return source


class Router:
    """Sorts the links of an edges file by the types of their ends."""

    def __init__(
        self,
        edges: EdgesSource,
        types: Mapping[str, TypeBuilder],
        missing: str,
        named: NamedColumns,
        diagnostics: Diagnostics,
    ) -> None:
        self._edges, self._missing, self._diagnostics = edges, missing, diagnostics
        self._types, self._ids = Vocabulary(types), Vocabulary()
        numbers = [self._ids.add(type.table[type.id_column].combine_chunks()) for type in types.values()]
        self._ids.listed = len(self._ids)
        # The last place answers for the -1 of an unknown id.
        self._type_of = np.full(len(self._ids) + 1, UNKNOWN)
        for type, ids in enumerate(numbers):
            self._type_of[ids] = np.where(self._type_of[ids] == UNKNOWN, type, AMBIGUOUS)
        self._first_heads: dict[tuple[frozenset[str], str], str] = {}
        self.reader = LinkReader(edges, "edges", dict.fromkeys(SIDES, self._ids), diagnostics, named)

    def route(self, split: Split, *, false: bool = False) -> Iterator[tuple[str, str, Rows]]:
        """Head type, tail type and links, in batches."""
        for links in self.reader.read(split, false=false):
            heads, tails = (self._types_of(links, side) for side in SIDES)
            names = list(self._types)
            codes = np.where((heads < 0) | (tails < 0), -1, heads * len(names) + tails)
            order = np.argsort(codes, kind="stable")
            distinct, starts = np.unique(codes[order], return_index=True)
            for code, rows in zip(distinct, np.split(order, starts[1:]), strict=True):
                if code >= 0:
                    head, tail = divmod(code, len(names))
                    yield from self._fold(names[head], names[tail], links.take(rows))

    def _types_of(self, links: Rows, side: str) -> np.ndarray:
        if f"{side}_type" in links.table.column_names:
            types = self._types.add(links[f"{side}_type"])
            if len(self._types) > MAX_TYPES:
                raise InputError(f"edges.columns.{side}_type: the column holds over {MAX_TYPES:,} types")
            return types
        if not self._types.listed:
            raise InputError("edges: needs `nodes`, or `columns` that name a `head_type` and a `tail_type`")
        types = self._type_of[self._ids.find(links[side])]
        unknown, ambiguous = types == UNKNOWN, types == AMBIGUOUS
        fatal = self._missing != "skip"
        remedy = "Set nodes.missing to skip to leave their triples out."
        advice = remedy if fatal else "Their triples are left out."
        what = "edges: ids that are missing from the nodes"
        self._diagnostics.count(what, unknown.sum(), links.cite(side, unknown), advice, fatal)
        what = "edges: ids that belong to several types"
        advice = "Name head_type and tail_type in edges.columns."
        self._diagnostics.count(what, ambiguous.sum(), links.cite(side, ambiguous), advice, fatal=True)
        return types

    def _fold(self, head: str, tail: str, links: Rows) -> Iterator[tuple[str, str, Rows]]:
        """Turn a symmetric relation between two types in the direction that it first had.

        Otherwise its two directions would be two pairs, and each would train on what the other holds out.
        """
        symmetric = self._edges.symmetric
        if head == tail or not symmetric:
            yield head, tail, links
            return
        names = links.table.column_names
        relations = links["relation"] if "relation" in names else pa.repeat("", len(links))
        turned = [
            relation
            for relation in relations.unique().to_pylist()
            if symmetric is True or relation in symmetric
            if self._first_heads.setdefault((frozenset([head, tail]), relation), head) != head
        ]
        turn = to_mask(pc.is_in(relations, pa.array(turned, pa.string())))
        if not turn.all():
            yield head, tail, links.filter(~turn)
        if turn.any():
            links = links.filter(turn)
            yield tail, head, links.with_column("head", links["tail"]).with_column("tail", links["head"])
