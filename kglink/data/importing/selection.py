"""The rows of a table that `where` selects, with the columns that the settings name."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglink.data.importing.sources import Where
from kglink.data.tables import Rows, Table
from kglink.errors import InputError, suggest

# A column that every table has: the number of each row, from 0, before `where` selects any.
ROW_NUMBER = "row_number"


def real_columns(names: Iterable[str | None]) -> list[str]:
    """Those of `names` that a table's header must have."""
    return list(dict.fromkeys(name for name in names if name is not None and name != ROW_NUMBER))


def column_of(table: Table, name: str) -> str:
    """The column `name` as the table spells it."""
    if name == ROW_NUMBER and name not in map(str.casefold, table.columns):
        return name
    return table.column(name)


def select(table: Table, columns: Iterable[str], where: Where, key: str) -> Iterator[Rows]:
    """The rows that match `where`, in batches. `columns` are spelled as by `column_of`."""
    columns = list(dict.fromkeys(columns))
    where = {column_of(table, name): values for name, values in where.items()}
    needed = [name for name in dict.fromkeys([*columns, *where]) if name in table.columns]
    count, matched = 0, False
    seen: dict[str, set[str]] = {name: set() for name in where}
    for rows in table.batches(needed or table.columns[:1]):
        if ROW_NUMBER in [*columns, *where] and ROW_NUMBER not in table.columns:
            rows = rows.with_column(ROW_NUMBER, pa.array(np.arange(count, count + len(rows))))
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
