"""Entities that join a graph after it was imported."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from kglink.console import warn
from kglink.data.entities import Entities
from kglink.data.findings import Findings
from kglink.data.layout import is_list
from kglink.data.recipe import parse_source
from kglink.data.selection import ROW_NUMBER
from kglink.data.sources import EntitySource
from kglink.data.tables import open_table
from kglink.data.type_builder import EntityReader
from kglink.errors import InputError


def read_newcomers(entities: Entities, values: Any) -> pa.Table:
    """A table of new entities, with the columns of the old one. A column that it lacks is blank."""
    key = f"entities.{entities.type}"
    source = parse_source(EntitySource, values, key, Path())
    if source.file is None:
        raise InputError(f"{key}: new entities need a `file`")
    header = open_table(source.file, source.format, kind="entities", key=key)
    spelling = {name.casefold(): name for name in header.columns}
    if source.id is None and entities.id_column.casefold() in spelling:
        source.id = entities.id_column
    elif source.id is None and entities.id_column == ROW_NUMBER:
        source.id = ROW_NUMBER

    findings, reader = Findings(), EntityReader(source, key)
    table = pa.concat_tables(reader.parts(findings))
    if findings.errors:
        raise InputError("\n".join(findings.errors))
    for message in findings.warnings:
        warn(message)
    ids = table[reader.id_column]
    if reader.id_column == entities.id_column == ROW_NUMBER and ROW_NUMBER not in spelling:
        first = max(int(id) for id in entities.ids.to_pylist() if id.isdecimal()) + 1
        ids = pa.chunked_array([[str(first + row) for row in range(len(ids))]])
    for row in (entities.find(ids) >= 0).nonzero()[0]:
        raise InputError(
            f"{header.name}: the id {ids[row].as_py()!r} is already an entity of {entities.type!r}"
        )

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
        columns[name] = _fit(cells, kind, f"{header.name}: column {name!r}")
    return pa.table(columns).select(entities.table.column_names)


def append_entities(old: pa.Table, new: pa.Table) -> pa.Table:
    """A column whose old and new cells differ in type becomes text, as if both came from a CSV file."""
    kinds = [a.type if a.type == b.type else pa.string() for a, b in zip(old.schema, new.schema, strict=True)]
    schema = pa.schema(zip(old.column_names, kinds, strict=True))
    return pa.concat_tables([old.cast(schema), new.cast(schema)])


def _fit(cells: pa.ChunkedArray, kind: pa.DataType, where: str) -> pa.ChunkedArray:
    """`cells` in the type of the old column, or else as text."""
    try:
        return cells.cast(kind)
    except pa.ArrowException:
        if is_list(kind) or is_list(cells.type) or pa.types.is_nested(kind):
            raise InputError(f"{where} holds {cells.type}, but the graph's entities have {kind}") from None
        return cells.cast(pa.string())
