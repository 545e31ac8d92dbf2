"""Whether a table of further links is shaped like a pair's own table, or has the plain columns."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

from kglink.data.importing.columns.column_sample import MANY_ROWS, index_column, sample_columns
from kglink.data.importing.columns.uses import FALSE, LABEL_NAMES, TRUE
from kglink.data.importing.pairs.table_shape import TableShape, spelled
from kglink.data.tables import Table, open_table, triple_columns
from kglink.data.tables.column_names import find_triple, words
from kglink.errors import InputError
from kglink.schema import Pair

PLAIN = ("head", "relation", "tail")
TIME_NAMES = ("time", "timestamp", "date")


@dataclass(frozen=True)
class Reading:
    """One pass over a `table`, whose rows each go to one of `pairs`. `shape` names the table's columns."""

    table: Table
    shape: TableShape
    pairs: list[Pair]
    is_plain: bool = False


def readings_of(source: Any, pairs: Sequence[Pair], shapes: Mapping[str, TableShape]) -> list[Reading]:
    """There are several where one table gave several pairs, each by its own `where` or `columns`."""
    shapes = {pair.name: shapes[pair.name] for pair in pairs if pair.name in shapes}
    special = {name: shape for name, shape in shapes.items() if not _is_plain(shape)}
    own: dict[str, list[Reading]] = {}
    for pair in pairs:
        if pair.name in special and (reading := _as_own_table(source, pair, special[pair.name], pairs)):
            own.setdefault(special[pair.name].rule, []).append(reading)
    whole = {rule: group for rule, group in own.items() if _is_whole(group[0], shapes)}
    groups = list((whole or own).values())
    readings = [Reading(group[0].table, group[0].shape, [r.pairs[0] for r in group]) for group in groups]
    origins = {shapes[pair.name].origin for reading in readings for pair in reading.pairs}
    selects = all(len(r.shape.where) == len(shapes[r.pairs[0].name].where) for r in readings)
    if len(readings) == 1 or (len(origins) == 1 and selects):
        return readings

    table = open_table(source)
    if readings and not {"head", "tail"} <= set(map(words, table.columns)):
        names = ", ".join(repr(pair.name) for reading in readings for pair in reading.pairs)
        raise InputError(f"{table.name}: name the relation or the pair, as its columns fit several: {names}")
    return [Reading(table, _plain_shape(table, pairs, shapes), list(pairs), is_plain=True)]


def _is_plain(shape: TableShape) -> bool:
    """Whether a pair's own table needs nothing that a plain one does not."""
    if shape.where or shape.separators or shape.format or len(shape.columns) > len(PLAIN) + bool(shape.time):
        return False
    roles = [role for role in PLAIN if role in shape.roles]
    used = [*chain(*(shape.roles[role] for role in roles)), *filter(None, [shape.time])]
    if shape.has_header:
        return list(map(words, used)) == [*roles, "time"][: len(shape.columns)]
    return used == shape.columns and (len(roles) == len(PLAIN) or not shape.time)


def _as_own_table(source: Any, pair: Pair, shape: TableShape, pairs: Sequence[Pair]) -> Reading | None:
    needed = list(chain(*shape.roles.values()))
    if shape.format and _names_plain_columns(source) and not {*map(words, needed)} <= {*PLAIN}:
        return None  # The pair's `format` would misread it.
    formats = [shape.format, None] if shape.format else [None]
    for format in formats:
        with suppress(InputError):
            table = open_table(source, format, expect=needed if shape.has_header else ())
            names = _names_in(table, shape, pairs)
            if all(name in names for name in needed):
                return Reading(table, _renamed(shape, names, table), [pair])
    return None


def _names_plain_columns(source: Any) -> bool:
    with suppress(InputError):
        return {"head", "tail"} <= set(map(words, open_table(source).columns))
    return False


def _names_in(table: Table, shape: TableShape, pairs: Sequence[Pair]) -> dict[str, str]:
    """For each column of a pair's own table that `table` has too, its name there."""
    if table.has_header:
        strange = set(map(words, table.columns)) - set(map(words, shape.columns))
        if not shape.has_header or "pair" in strange or ("relation" in strange and "head" in strange):
            return {}
        names = {name: spelled(name, table.columns) for name in [*shape.columns, *shape.where]}
        return {
            name: found
            for name, found in names.items()
            if words(found) == words(name) and found in table.columns
        }
    if len(table.columns) != len(shape.columns):
        return {}
    if len(table.columns) in (3, 4) and (shape.has_header or "relation" not in shape.roles):
        (second,) = sample_columns(table, table.columns[1:2], MANY_ROWS)
        is_plain = set(second.values.to_pylist()) <= {name for pair in pairs for name in pair.relations}
        if is_plain and shape.roles.get("relation") != shape.columns[1:2]:
            return {}
    return dict(zip(shape.columns, table.columns, strict=True))


def _renamed(shape: TableShape, names: Mapping[str, str], table: Table) -> TableShape:
    roles = {role: [names[name] for name in columns] for role, columns in shape.roles.items()}
    spare = [name for name in table.columns if name not in names.values()]
    if "relation" not in roles and (stated := _named(spare, ["relation"])):
        roles["relation"] = [stated]
    changes = {
        "columns": table.columns,
        "roles": roles,
        "label": names.get(shape.label or "") or _label(table, spare),
        "time": shape.time and (names.get(shape.time) or _named(spare, TIME_NAMES)),
        "where": {names[name]: wanted for name, wanted in shape.where.items() if name in names},
    }
    return shape.model_copy(update=changes)


def _is_whole(reading: Reading, shapes: Mapping[str, TableShape]) -> bool:
    """Whether the table has just the columns of the pair's own."""
    own = shapes[reading.pairs[0].name].columns
    return set(map(words, own)) == set(map(words, reading.table.columns))


def _plain_shape(table: Table, pairs: Sequence[Pair], shapes: Mapping[str, TableShape]) -> TableShape:
    names = [name for name in table.columns if len(table.columns) < 3 or name != index_column(table)]
    own_times = [shape.time for shape in shapes.values() if shape.time and shape.has_header]
    pair, time = _named(names, ["pair"]), _named(names, [*own_times, *TIME_NAMES])
    if not table.has_header and len(names) == len(PLAIN) + 1 and any(pair.time for pair in pairs):
        time = names[-1]
    label = _label(table, names[2:])
    names = [name for name in names if name not in (pair, time, label)]
    if len(names) < 2 or (len(names) > len(PLAIN) and not find_triple(names)):
        own = dict.fromkeys(", ".join(shape.columns[:12]) for shape in shapes.values() if shape.has_header)
        raise InputError(
            f"{table.name}: cannot tell the links from its {len(table.columns)} column(s) "
            f"({', '.join(table.columns[:12])}). Name them head, relation, tail and, if need be, time"
            + "".join(f", or as in the graph's own table ({columns})" for columns in list(own)[:3])
            + "."
        )
    found = dict(zip(PLAIN, triple_columns(table, names), strict=True)) | {"pair": pair}
    roles = {role: [name] for role, name in found.items() if name}
    spelling = next((shape for shape in shapes.values() if shape.time), TableShape(columns=[], roles={}))
    return TableShape(
        columns=table.columns,
        roles=roles,
        label=label,
        time=time,
        decimal=spelling.decimal,
        day_first=spelling.day_first,
    )


def _named(columns: Sequence[str], wanted: Sequence[str]) -> str | None:
    return next((column for name in wanted for column in columns if words(column) == words(name)), None)


def _label(table: Table, columns: Sequence[str]) -> str | None:
    """The column that says which rows are true, if there is one."""
    named = [name for name in columns if words(name) in LABEL_NAMES]
    samples = sample_columns(table, named, MANY_ROWS) if named else []
    return next((column.name for column in samples if column.all_match(f"{TRUE}|{FALSE}")), None)
