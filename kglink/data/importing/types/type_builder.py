"""Reading the table of one entity type, and writing it to the store."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from uuid import uuid4

import numpy as np
import pyarrow as pa

from kglink.data.importing.findings import Findings
from kglink.data.importing.selection import column_of, real_columns, select, to_mask
from kglink.data.importing.sources import EntitySource
from kglink.data.importing.types.vocabulary import Vocabulary
from kglink.data.store import StoredType, TypeFiles, column_hashes, read_table, write_table
from kglink.data.tables import open_table
from kglink.errors import InputError


class EntityReader:
    """The rows of an entity table that `where` selects, one for each id, with the ids as strings."""

    def __init__(self, source: EntitySource, key: str, known: Sequence[str] = ()) -> None:
        self._source, self._key = source, key
        expect = real_columns([source.id, source.name, *source.where, *known])
        self.table = open_table(source.file, source.format, expect=expect, kind="entities", key=key)
        self.id_column = column_of(self.table, source.id) if source.id else self.table.columns[0]
        self.name_column = self.table.column(source.name) if source.name else None
        self.vocabulary = Vocabulary()

    def parts(self, findings: Findings) -> Iterator[pa.Table]:
        key, source, id_column = self._key, self._source, self.id_column
        for rows in select(self.table, [id_column, *self.table.columns], source.where, key):
            rows = replace(rows, table=_plain(rows.table)).with_column(id_column, rows.ids(id_column))
            blank = to_mask(rows[id_column].is_null())
            places = rows.places(blank)
            findings.count(f"{key}: rows with a blank id", blank.sum(), places, "They are left out.")
            rows = rows.filter(~blank)

            count = len(self.vocabulary)
            numbers = self.vocabulary.add(rows[id_column])
            # New ids get rising numbers, so a row is a repeat unless it raises the maximum.
            repeat = numbers <= np.maximum.accumulate(np.append(count - 1, numbers))[:-1]
            fatal = source.duplicates == "error"
            advice = f"Set {key}.duplicates to first to keep" if fatal else "Kept is"
            findings.count(
                f"{key}: rows whose id stands twice in the table",
                repeat.sum(),
                rows.cite(id_column, repeat),
                f"{advice} the first row of each id.",
                fatal,
            )
            if not repeat.all():
                yield rows.filter(~repeat).table
        findings.note(*self.table.notes)
        if not len(self.vocabulary):
            raise InputError(f"{key}: {self.table.name} has no entities")
        self.vocabulary.listed = len(self.vocabulary)


class TypeBuilder:
    """One entity type during an import: its table, if it has one, and the ids that the triples add."""

    def __init__(self, name: str, source: EntitySource, scratch: Path, findings: Findings) -> None:
        self.name, self.source = name, source
        self.link_columns = [column for column, values in source.where.items() if len(values) == 1]
        self._paths: list[Path] = []
        if source.file is None:
            if stated := source.table_keys:
                raise InputError(f"entities.{name}.{stated[0]}: needs a `file`")
            self.vocabulary, self.missing = Vocabulary(), "add"
            self.id_column, self._name_column, self._origin = "id", None, ""
            self.table = pa.schema({"id": pa.string()}).empty_table()
        else:
            reader = EntityReader(source, f"entities.{name}")
            # The files of a glob need not agree on their columns' types.
            for schema, parts in groupby(reader.parts(findings), lambda part: part.schema):
                self._paths.append(scratch / uuid4().hex)
                write_table(self._paths[-1], schema, parts)
            self.table = concatenate([read_table(path) for path in self._paths], reader.table.name)
            self.vocabulary, self.missing = reader.vocabulary, source.missing
            self.id_column, self._name_column = reader.id_column, reader.name_column
            self._origin = reader.table.name

    def write(self, files: TypeFiles) -> StoredType:
        files.folder.mkdir(parents=True)
        table = self.table
        if added := self.vocabulary.added():
            columns = {field.name: pa.nulls(len(added), field.type) for field in table.schema}
            columns[self.id_column] = pa.array(added, pa.string())
            write_table(files.table, table.schema, [table, pa.table(columns)])
        elif len(self._paths) == 1:
            self._paths[0].rename(files.table)
        else:
            write_table(files.table, table.schema, [table])
        link_columns = {name.casefold() for name in self.link_columns}
        return StoredType(
            id_column=self.id_column,
            name_column=self._name_column,
            link_columns=[name for name in table.column_names if name.casefold() in link_columns],
            source=self._origin,
            hashes=column_hashes(read_table(files.table)),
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
