"""Entities that join a graph after it was imported."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from kglink.data.entities import Entities
from kglink.data.importing.findings import Findings
from kglink.data.importing.recipe import parse_source
from kglink.data.importing.selection import ROW_NUMBER
from kglink.data.importing.sources import EntitySource
from kglink.data.importing.types.type_builder import EntityReader, concatenate
from kglink.data.tables import open_table
from kglink.errors import InputError
from kglink.support.console import warn


def read_newcomers(entities: Entities, values: Any) -> pa.Table:
    """A table of new entities, with the columns of the old one. A column that it lacks is blank."""
    key = f"entities.{entities.type}"
    source = parse_source(EntitySource, values, key, Path())
    if source.file is None:
        raise InputError(f"{key}: new entities need a `file`")
    known = _known_columns(source, entities, key)
    header = open_table(source.file, source.format, expect=known, kind="entities", key=key)
    spelling = {name.casefold(): name for name in header.columns}
    if source.id is None and entities.id_column.casefold() in spelling:
        source.id = entities.id_column
    elif source.id is None and entities.id_column == ROW_NUMBER:
        source.id = ROW_NUMBER

    findings, reader = Findings(), EntityReader(source, key, known)
    table = concatenate(list(reader.parts(findings)), header.name)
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
