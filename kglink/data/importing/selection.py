"""The rows of a table that `where` selects, with the columns that the settings name."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from kglink.data.importing.conditions import Matcher, Range, Where
from kglink.data.tables import Rows, Table
from kglink.errors import InputError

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


def has_column(table: Table, name: str) -> bool:
    try:
        column_of(table, name)
    except InputError:
        return False
    return True


def matchers_for(table: Table, where: Where, key: str) -> list[Matcher]:
    """Ranges come last, so that they need not make sense of rows that a list of values leaves out."""
    conditions = sorted(where.items(), key=lambda item: isinstance(item[1], Range))
    return [Matcher(column_of(table, name), wanted, key) for name, wanted in conditions]


def select(table: Table, columns: Iterable[str], matchers: Sequence[Matcher] = ()) -> Iterator[Rows]:
    """The rows that all `matchers` accept, in batches. `columns` are spelled as by `column_of`."""
    columns = list(dict.fromkeys(columns))
    needed = dict.fromkeys([*columns, *(matcher.column for matcher in matchers)])
    is_numbered = ROW_NUMBER in needed and ROW_NUMBER not in table.columns
    stored = [name for name in needed if not (is_numbered and name == ROW_NUMBER)]
    count, matched = 0, False
    for rows in table.batches(stored or table.columns[:1]):
        if is_numbered:
            rows = rows.with_column(ROW_NUMBER, pa.array(np.arange(count, count + len(rows))))
        count += len(rows)
        keep = np.ones(len(rows), bool)
        for matcher in matchers:
            if isinstance(matcher.wanted, Range):
                keep[keep] = matcher.matches(rows.filter(keep))
            else:
                keep &= matcher.matches(rows)
        if keep.any():
            matched = True
            yield replace(rows, table=rows.table.select(columns)).filter(keep)
    if matchers and not matched:
        hints = "".join(f" {hint}" for matcher in matchers for hint in matcher.hints()[:1])
        hints += "".join(f" {m.blank:,} row(s) have no {m.column!r}." for m in matchers if m.blank)
        hints = hints if count else " It has no rows."
        raise NoRowsError(f"{matchers[0].key}: no row of {table.name} matches.{hints}")


def where_notes(table: Table, matchers: Sequence[Matcher], *, values: bool = True) -> Iterator[str]:
    """Once the table is read: the rows that a range could not judge, and the listed `values` of no row."""
    for matcher in matchers:
        if matcher.blank:
            blank = f"{matcher.blank:,} row(s) of {table.name} have no {matcher.column!r}"
            yield f"{matcher.key}: {blank}, and are left out."
        if values and (hints := matcher.hints()):
            absent = f"{len(matcher.unmatched):,} value(s) match no row of {table.name}"
            yield f"{matcher.key}: {absent}. {' '.join(hints)}"


class NoRowsError(InputError):
    """`where` selects nothing."""


def to_mask(values: pa.Array) -> np.ndarray:
    return values.fill_null(False).to_numpy(zero_copy_only=False)
