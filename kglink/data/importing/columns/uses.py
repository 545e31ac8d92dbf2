"""What each column of a table of triples is for. A pair's other tables follow its training table."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow.compute as pc

from kglink.data.importing.columns.column_sample import FEW_ROWS, MANY_ROWS, ColumnSample, sample_columns
from kglink.data.importing.columns.roles import guess_roles, override
from kglink.data.importing.conditions import Range, Where
from kglink.data.importing.selection import column_of, has_column, to_mask
from kglink.data.importing.sources import TripleSource
from kglink.data.tables import Rows, Table
from kglink.data.tables.column_names import find_triple, is_relation, words
from kglink.errors import InputError

TRUE, FALSE = r"\+?1([.,]0*)?|true|yes", r"0([.,]0*)?|-1([.,]0*)?|false|no"
LABEL_NAMES = {"label", "labels", "edge label", "truth", "ground truth", "match", "exists"}
LABEL_NAMES |= {"is true", "is positive", "is match", "is link", "is edge"}
MAX_SPARE = 3  # Among more unused columns than this, only a name marks the labels.


@dataclass(frozen=True)
class Uses:
    """The columns of each role, the column that says which rows are true, if any, and all `columns`."""

    roles: dict[str, list[str]]
    label: str | None
    columns: list[str]


def find_uses(
    table: Table, source: TripleSource, where: Where, one_type: bool, train: Callable[[], Uses] | None
) -> Uses:
    """`train` gives the uses in the pair's training table, where `table` is another one."""
    stated = {
        role: [column_of(table, name) for name in (names if isinstance(names, list) else [names])]
        for role, names in source.columns or []
        if names is not None
    }
    extras = {column_of(table, name) for name in source.extras.values() if has_column(table, name)}
    selecting = {column_of(table, name): wanted for name, wanted in where.items()}
    # A table of false triples need not have the time.
    time = column_of(table, source.time) if source.time and has_column(table, source.time) else None
    used = {*chain(*stated.values()), *extras, *selecting, time}
    if not stated and (places := find_triple(table.columns)):
        used |= {table.columns[place] for place in places if place is not None}
    spare = [name for name in table.columns if name not in used]
    label = _label(table, spare, bool(stated), train)

    names = _free_columns(table, {label, time}, extras, selecting)
    if time and not stated:
        names = _without_fillers(table, names)
    if stated:
        roles = stated
    elif train and not find_triple(names) and _is_like(names, train()):
        roles = train().roles
    else:
        if time and len(names) < 2 + any(map(is_relation, names)):
            raise InputError(f"{table.name}: beside the time in column {time!r}, it lacks a head or a tail")
        trailing = names[3 : MAX_SPARE + 3] or names[2:]
        flags = _binary_columns(table, [name for name in trailing if name in spare])
        guessed = guess_roles(table, names, one_type, {flag.name: _true_value(flag) for flag in flags[:1]})
        roles = {role: [name] for role, name in guessed.stated.items()}
    if label is None:
        _warn_of_labels(table, [name for name in spare if name not in chain(*roles.values())], bool(stated))
    return Uses(roles, label, table.columns)


def _free_columns(table: Table, taken: set[str | None], extras: set[str], where: Where) -> list[str]:
    """The columns that are left for the triples, once those with another use are taken out."""
    # `where` often selects by the relation, so among three columns only a range is another use.
    filters = {name for name, wanted in where.items() if isinstance(wanted, Range) or len(table.columns) > 3}
    names = [name for name in table.columns if name not in taken]
    for used in (extras, filters):
        rest = [name for name in names if name not in used]
        if (
            len(rest) > 1
            and not find_triple(names)
            and rest == names[: len(rest)]
            and not any(map(is_relation, used))
        ):
            names = rest
    return names


def _without_fillers(table: Table, names: list[str]) -> list[str]:
    """Published files of events have no header, and end each row with a constant such as -1."""
    if table.has_header or len(names) <= 3:
        return names
    fillers = [column.name for column in sample_columns(table, names[3:], MANY_ROWS) if column.distinct <= 1]
    return [name for name in names if name not in fillers]


def is_false(rows: Rows, label: str) -> np.ndarray:
    """Whether each row [n] is labelled false."""
    return to_mask(pc.match_substring_regex(rows.ids(label), f"^({FALSE})$", ignore_case=True))


def _is_like(names: list[str], train: Uses) -> bool:
    """A held-out file is too small to tell its own roles, and must not get others than the training file."""
    return set(chain(*train.roles.values())) <= set(names) <= set(train.columns)


def _label(table: Table, spare: list[str], stated: bool, train: Callable[[], Uses] | None) -> str | None:
    """Beside stated `columns`, a `label` may as well be an entity's class, unless training has none."""
    if table.has_header:
        is_middle = len(table.columns) == 3 and table.columns[1]
        found = [name for name in spare if words(name) in LABEL_NAMES and name != is_middle]
    else:
        found = [name for name in spare if train and name == table.columns[-1]]
    if not found or len(table.columns) < 3:
        return None
    if train and found[0] in train().columns:
        return train().label
    if stated and not train:
        return None
    (column,) = sample_columns(table, found[:1], MANY_ROWS)
    is_label = column.all_match(f"{TRUE}|{FALSE}") and (table.has_header or not column.all_match(FALSE))
    return column.name if is_label else None


def _binary_columns(table: Table, names: list[str]) -> list[ColumnSample]:
    """Those that say true for some rows and false for the others."""
    binary = f"{TRUE}|{FALSE}"
    columns = sample_columns(table, names, FEW_ROWS) if names else []
    names = [column.name for column in columns if column.all_match(binary)]
    columns = sample_columns(table, names, MANY_ROWS) if names else []
    return [c for c in columns if c.all_match(binary) and not c.all_match(TRUE) and not c.all_match(FALSE)]


def _true_value(column: ColumnSample) -> str:
    return next(value for value in column.values.to_pylist() if re.fullmatch(TRUE, value, re.IGNORECASE))


def _warn_of_labels(table: Table, unused: list[str], stated: bool) -> None:
    """Whoever has `stated` the columns has seen their names, so any other flag then passes."""
    named = [name for name in unused if words(name) in LABEL_NAMES]
    for column in _binary_columns(table, unused if len(unused) <= MAX_SPARE else named):
        if column.name in named or not (stated and table.has_header) or "-1" in column.values.to_pylist():
            setting = override(f"{table.request.key}.where", {column.name: _true_value(column)})
            table.note(
                f"the column {column.name!r} is ignored, so every row is a true triple. If it marks the true "
                f"ones, {setting} keeps only those, and `false_triples` can read the others."
            )
