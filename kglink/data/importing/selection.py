"""The rows of a table that `where` selects, with the columns that the settings name."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglink.data.importing.sources import Where
from kglink.data.tables import Rows, Table, as_ids
from kglink.errors import InputError, suggest

# A column that every table has: the number of each row, from 0, before `where` selects any.
ROW_NUMBER = "row_number"


@dataclass(frozen=True)
class Selection:
    """Some rows of one batch, perhaps repeated. Row `i` of `table` comes from row `origin[i]` of `batch`."""

    table: pa.Table
    origin: np.ndarray
    batch: Rows

    def __len__(self) -> int:
        return self.table.num_rows

    def __getitem__(self, column: str) -> pa.Array:
        return self.table[column].combine_chunks()

    def ids(self, column: str, name: str | None = None) -> pa.Array:
        """The cells of `column` as strings, null where blank. `name` is the column's name in the file."""
        return as_ids(self.table[column], f"{self.batch.source}, column {name or column!r}")

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, table=self.table.take(rows), origin=self.origin[rows])

    def filter(self, keep: np.ndarray) -> Self:
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def with_column(self, name: str, values: pa.Array) -> Self:
        """Replace the column `name`, or add it."""
        names = self.table.column_names
        if name in names:
            return replace(self, table=self.table.set_column(names.index(name), name, values))
        return replace(self, table=self.table.append_column(name, values))

    def places(self, chosen: np.ndarray) -> Iterator[str]:
        """The file and line of each of the `chosen` [n] rows."""
        return map(self.batch.where, self.origin[chosen])

    def cite(self, column: str, chosen: np.ndarray) -> Iterator[str]:
        """The places and cells of the `chosen` [n] rows, for a message."""
        for place, row in zip(self.places(chosen), np.flatnonzero(chosen), strict=True):
            yield f"{place}: {str(self.table[column][row].as_py())[:80]!r}"


def real_columns(names: Iterable[str | None]) -> list[str]:
    """Those of `names` that a table's header must have."""
    return list(dict.fromkeys(name for name in names if name is not None and name != ROW_NUMBER))


def column_of(table: Table, name: str) -> str:
    """The column `name` as the table spells it."""
    if name == ROW_NUMBER and name not in map(str.casefold, table.columns):
        return name
    return table.column(name)


def select(table: Table, columns: Iterable[str], where: Where, key: str) -> Iterator[Selection]:
    """The rows that match `where`, in batches. `columns` are spelled as by `column_of`."""
    columns = list(dict.fromkeys(columns))
    where = {column_of(table, name): values for name, values in where.items()}
    needed = [name for name in dict.fromkeys([*columns, *where]) if name in table.columns]
    count, matched = 0, False
    seen: dict[str, set[str]] = {name: set() for name in where}
    for batch in table.batches(needed or table.columns[:1]):
        rows = Selection(batch.table, np.arange(batch.table.num_rows), batch)
        if ROW_NUMBER in [*columns, *where] and ROW_NUMBER not in table.columns:
            rows = rows.with_column(ROW_NUMBER, pa.array(count + rows.origin))
        count += len(rows)
        keep = np.ones(len(rows), bool)
        for name, values in where.items():
            cells = rows.ids(name)
            keep &= to_mask(pc.is_in(cells, pa.array(values, cells.type)))
            if not matched and len(seen[name]) < 1000:
                seen[name].update(cells.unique().drop_null()[:1000].to_pylist())
        if keep.any():
            matched = True
            yield replace(rows, table=rows.table.select(columns)).filter(keep)
    if where and not matched:
        absent = [(name, values[0]) for name, values in where.items() if seen[name].isdisjoint(values)]
        hint = "".join(f" No {n!r} is {value!r}. {suggest(value, sorted(seen[n]))}" for n, value in absent)
        raise NoRowsError(f"{key}.where: no row of {table.name} matches.{hint}")


class NoRowsError(InputError):
    """`where` selects nothing."""


def to_mask(values: pa.Array) -> np.ndarray:
    return values.fill_null(False).to_numpy(zero_copy_only=False)
