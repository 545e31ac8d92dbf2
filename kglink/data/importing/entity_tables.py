"""Reading tables of entities, for the store or to extend a graph, and tables of relations' texts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import pyarrow as pa

from kglink.data.entities import Entities
from kglink.data.importing.columns.column_sample import FEW_ROWS, index_column, sample_columns
from kglink.data.importing.diagnostics import Diagnostics
from kglink.data.importing.graph_source import parse_source
from kglink.data.importing.selection import (
    ROW_NUMBER,
    column_of,
    matchers_for,
    real_columns,
    select,
    where_notes,
)
from kglink.data.importing.sources import EntitySource
from kglink.data.importing.vocabulary import Slot, Vocabulary
from kglink.data.store import StoredType, column_hashes, read_table, write_table
from kglink.data.tables import Table, open_table
from kglink.data.tables.column_names import is_id
from kglink.errors import InputError
from kglink.support.console import warn


class EntityReader:
    """The rows of an entity table that `where` selects, one for each id, with the ids as strings."""

    def __init__(self, source: EntitySource, key: str, known: Sequence[str] = ()) -> None:
        self._source, self._key = source, key
        expect = real_columns([source.id, source.name, *source.where, *known])
        self.table = open_table(source.file, source.format, expect=expect, kind="entities", key=key)
        self.id_column = column_of(self.table, source.id) if source.id else default_id(self.table)
        self.name_column = self.table.column(source.name) if source.name else None
        self.vocabulary = Vocabulary()

    def parts(self, diagnostics: Diagnostics) -> Iterator[pa.Table]:
        key, source, id_column = self._key, self._source, self.id_column
        matchers = matchers_for(self.table, source.where, key)
        for rows in select(self.table, [id_column, *self.table.columns], matchers):
            rows = replace(rows, table=_plain(rows.table)).with_column(id_column, rows.ids(id_column))
            rows = diagnostics.drop_blank(rows, id_column, f"{key}: rows with a blank id")

            count = len(self.vocabulary)
            numbers = self.vocabulary.add(rows[id_column])
            # New ids get rising numbers, so a row is a repeat unless it raises the maximum.
            repeat = numbers <= np.maximum.accumulate(np.append(count - 1, numbers))[:-1]
            fatal = source.duplicates == "error"
            advice = f"Set {key}.duplicates to first to keep" if fatal else "Kept is"
            what, examples = f"{key}: rows whose id stands twice in the table", rows.cite(id_column, repeat)
            diagnostics.count(what, repeat.sum(), examples, f"{advice} the first row of each id.", fatal)
            if not repeat.all():
                yield rows.filter(~repeat).table
        diagnostics.note(*self.table.notes, *where_notes(self.table, matchers))
        if not len(self.vocabulary):
            raise InputError(f"{key}: {self.table.name} has no entities")
        self.vocabulary.listed = len(self.vocabulary)


def default_id(table: Table, without: str | None = None) -> str:
    """The first column other than `without`, unless that is pandas' index and a column of ids follows."""
    first, *others = [name for name in table.columns if name != without] or table.columns
    if marked := [name for name in table.columns if re.search(r":ID(\(.*\))?$|^~id$", name)]:
        return marked[0]  # As Neo4j and Neptune mark it.
    if others and is_id(others[0]) and first == index_column(table):
        index, ids = sample_columns(table, [first, others[0]], FEW_ROWS)
        if ids.distinct == ids.rows and not index.cells.equals(ids.cells):
            return others[0]
    return first


class TypeBuilder:
    """One entity type during an import: its table, if it has one, and the ids that the triples add."""

    def __init__(
        self, name: str, source: EntitySource, named: Sequence[str], scratch: Path, diagnostics: Diagnostics
    ) -> None:
        """`named` are the columns of its table that other parts of the config name."""
        self.name, self.source = name, source
        where = source.where.items()
        self.link_columns = [
            column for column, values in where if isinstance(values, list) and len(values) == 1
        ]
        self._paths: list[Path] = []
        if source.file is None:
            if stated := source.table_keys:
                raise InputError(f"entities.{name}.{stated[0]}: needs a `file`")
            self.vocabulary, missing = Vocabulary(), "add"
            self.id_column, self._name_column, self._origin = "id", None, ""
            self.table = pa.schema({"id": pa.string()}).empty_table()
        else:
            reader = EntityReader(source, f"entities.{name}", named)
            if source.id is None and (index := index_column(reader.table)) and index != reader.id_column:
                self.link_columns.append(index)  # It says nothing about an entity.
            # The files of a glob need not agree on their columns' types.
            for schema, parts in groupby(reader.parts(diagnostics), lambda part: part.schema):
                self._paths.append(scratch / uuid4().hex)
                write_table(self._paths[-1], schema, parts)
            self.table = concatenate([read_table(path) for path in self._paths], reader.table.name)
            self.vocabulary, missing = reader.vocabulary, source.missing
            self.id_column, self._name_column = reader.id_column, reader.name_column
            self._origin = reader.table.name
        self.slot = Slot.of_type(name, self.vocabulary, missing, self.id_column)

    def write(self, path: Path) -> StoredType:
        path.parent.mkdir(parents=True)
        table = self.table
        if added := self.vocabulary.added():
            columns = {field.name: pa.nulls(len(added), field.type) for field in table.schema}
            columns[self.id_column] = pa.array(added, pa.string())
            write_table(path, table.schema, [table, pa.table(columns)])
        elif len(self._paths) == 1:
            self._paths[0].rename(path)
        else:
            write_table(path, table.schema, [table])
        link_columns = {name.casefold() for name in self.link_columns}
        return StoredType(
            id_column=self.id_column,
            name_column=self._name_column,
            link_columns=[name for name in table.column_names if name.casefold() in link_columns],
            source=self._origin,
            settings=self.source.model_dump(
                mode="json", include={"where", "duplicates", "missing", "format"}, exclude_defaults=True
            )
            | ({"file": Path(self.source.file).name} if isinstance(self.source.file, str) else {}),
            hashes=column_hashes(read_table(path)),
        )


def concatenate(tables: list[pa.Table], where: str) -> pa.Table:
    """Tables with the same columns as one. A column of numbers here and text there becomes text."""
    fields = []
    for name in tables[0].column_names:
        schemas = [table.select([name]).schema for table in tables]
        try:
            fields.append(pa.unify_schemas(schemas, promote_options="permissive").field(0))
        except pa.ArrowException:
            kinds = list(dict.fromkeys(schema.types[0] for schema in schemas))
            if any(map(pa.types.is_nested, kinds)):
                raise InputError(f"{where}: column {name!r} holds {' and '.join(map(str, kinds))}") from None
            fields.append(pa.field(name, pa.string()))
    return pa.concat_tables(table.cast(pa.schema(fields), safe=False) for table in tables)


def _plain(table: pa.Table) -> pa.Table:
    """Without the encodings that an Arrow file cannot append to, such as that of a pandas category."""
    kinds = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in table.schema.types]
    kinds = [pa.string() if pa.types.is_string_view(kind) else kind for kind in kinds]
    return table.cast(pa.schema(zip(table.column_names, kinds, strict=True)))


def read_new_entities(entities: Entities, values: Any) -> pa.Table:
    """A table of new entities, with the columns of the old one. A column that it lacks is blank."""
    key = f"entities.{entities.type}"
    source = parse_source(EntitySource, values, key, Path())
    if source.file is None:
        raise InputError(f"{key}: new entities need a `file`")
    known = _known_columns(source, entities, key)
    header = open_table(source.file, source.format, expect=known, kind="entities", key=key)
    spelling = {name.casefold(): name for name in header.columns}
    if source.id is None and (entities.id_column.casefold() in spelling or entities.id_column == ROW_NUMBER):
        source.id = entities.id_column

    diagnostics, reader = Diagnostics(), EntityReader(source, key, known)
    table = concatenate(list(reader.parts(diagnostics)), header.name)
    diagnostics.raise_errors()
    for message in diagnostics.warnings:
        warn(message)
    ids = table[reader.id_column]
    if reader.id_column == entities.id_column == ROW_NUMBER and ROW_NUMBER not in spelling:
        first = max(int(id) for id in entities.ids.to_pylist() if id.isdecimal()) + 1
        ids = pa.chunked_array([[str(first + row) for row in range(len(ids))]])
    for row in (entities.identify(ids.combine_chunks(), by_name=False) >= 0).nonzero()[0]:
        id = ids[row].as_py()
        raise InputError(f"{header.name}: the id {id!r} is already an entity of {entities.type!r}")

    others = [name for name in entities.table.column_names if name != entities.id_column]
    absent = [name for name in others if name.casefold() not in spelling]
    if others and absent == others:
        raise InputError(f"{header.name}: has none of the columns of {entities.type!r}: {', '.join(others)}")
    if lacking := [name for name in absent if name in entities.columns]:
        warn(f"{header.name}: no column {', '.join(map(repr, lacking))}; these cells are taken as blank")
    columns = {entities.id_column: ids}
    for name in others:
        kind = entities.table[name].type
        cells = pa.nulls(len(ids), kind) if name in absent else table[spelling[name.casefold()]]
        columns[name] = _fit(cells, kind)
    return pa.table(columns).select(entities.table.column_names)


def _known_columns(source: EntitySource, entities: Entities, key: str) -> list[str]:
    """The old table's columns that the new one names. They mark its header, however few rows are below."""
    old = entities.table.column_names
    table = open_table(source.file, source.format, expect=old, kind="entities", key=key)
    return [name for name in table.columns if table.has_header and name.casefold() in map(str.casefold, old)]


def _fit(cells: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    """`cells` in the type of the old column if they allow it, so that the old cells stay as they are."""
    try:
        return cells.cast(kind)
    except pa.ArrowException:
        return cells


def relation_texts(path: Path, key: str) -> dict[str, str]:
    """A relation is in the first column and its text in the second."""
    table, texts = open_table(path, kind="entities", key=key), {}
    if len(table.columns) < 2:
        raise InputError(f"{key}: {table.name} needs two columns, a relation and its text")
    first, second = table.columns[:2]
    if table.has_header:  # It may be a relation that only looks like one.
        texts[first] = second
    for rows in select(table, [first, second]):
        texts |= zip(rows.ids(first).to_pylist(), rows[second].to_pylist(), strict=True)
    return {name: str(text) for name, text in texts.items() if name and text}
