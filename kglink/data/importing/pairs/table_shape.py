"""How a pair's table was read. A graph keeps this, so that further rows of that table read the same."""

from collections.abc import Mapping, Sequence

from pydantic import BaseModel

from kglink.data.importing.columns.named_columns import is_same
from kglink.data.importing.conditions import Where
from kglink.data.importing.pairs.links import LinkReader
from kglink.data.importing.sources import Separators
from kglink.data.store import Manifest
from kglink.data.tables import TableFormat
from kglink.data.tables.table import positions
from kglink.data.values.cells import DecimalMark
from kglink.support.hashing import digest


class TableShape(BaseModel):
    """`roles` has the columns for `head`, `tail` and the like. Pairs from one table share its `origin`."""

    columns: list[str]
    roles: dict[str, list[str]]
    label: str | None = None
    time: str | None = None
    where: Where = {}
    separators: dict[str, str] = {}
    format: TableFormat | None = None
    origin: int = 0
    decimal: DecimalMark | None = None
    day_first: bool | None = None

    @property
    def has_header(self) -> bool:
        return self.columns != positions(len(self.columns))

    @property
    def rule(self) -> str:
        """The same for two shapes that take the same links from any table."""
        return digest(self.model_dump(mode="json", exclude={"columns", "origin", "decimal", "day_first"}))


def shapes_of(readers: Mapping[str, LinkReader]) -> dict[str, TableShape]:
    """The shape for each pair whose reader has read a table."""
    shapes, tables = {}, [reader.source.files.get("train") for reader in readers.values()]
    for (name, reader), table in zip(readers.items(), tables, strict=True):
        source, uses, separator = reader.source, reader.uses, reader.source.separator
        if uses is None:
            continue
        if not isinstance(separator, Separators):
            separator = Separators(head=separator, tail=separator)
        shapes[name] = TableShape(
            columns=uses.columns,
            roles=uses.roles,
            label=uses.label,
            time=source.time and spelled(source.time, uses.columns),
            where={spelled(column, uses.columns): wanted for column, wanted in source.where.items()},
            separators=separator.model_dump(exclude_none=True),
            format=source.format,
            origin=next(number for number, other in enumerate(tables) if is_same(table, other)),
            decimal=reader.times.decimal,
            day_first=reader.times.day_first,
        )
    return shapes


def stored_shapes(manifest: Manifest) -> dict[str, TableShape]:
    return {
        name: TableShape.model_validate(pair.shape) for name, pair in manifest.pairs.items() if pair.shape
    }


def spelled(name: str, columns: Sequence[str]) -> str:
    """A column that is given in any letter case or by its number, as `columns` spell it if they have it."""
    names = dict(zip(positions(len(columns)), columns, strict=True))
    names |= {column.strip().casefold(): column for column in columns}
    return name if name in columns else names.get(name.strip().casefold(), name)
