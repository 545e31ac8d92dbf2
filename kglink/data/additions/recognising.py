"""Whether a table of further links is shaped like a pair's own table, or has the plain columns."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, product
from typing import Any

from kglink.data.importing.columns.column_sample import MANY_ROWS, index_column, sample_columns
from kglink.data.importing.columns.uses import FALSE, LABEL_NAMES, TRUE
from kglink.data.importing.pairs.table_shape import TableShape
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
    readings = _own_readings(source, pairs, shapes)
    covered = [pair for reading in readings for pair in reading.pairs]
    selects = all(len(r.shape.where) == len(shapes[r.pairs[0].name].where) for r in readings)
    is_clear = len(readings) == 1 or (selects and len({shapes[pair.name].origin for pair in covered}) == 1)
    if is_clear and (len(covered) == len(pairs) or not _suits_any_pair(readings[0].table)):
        return readings

    table = open_table(source)
    if readings and not _suits_any_pair(table):
        names = ", ".join(repr(pair.name) for pair in covered)
        raise InputError(f"{table.name}: name the relation or the pair, as its columns fit several: {names}")
    return [Reading(table, _plain_shape(table, pairs, shapes), list(pairs), is_plain=True)]


def _own_readings(source: Any, pairs: Sequence[Pair], shapes: Mapping[str, TableShape]) -> list[Reading]:
    """One for each way in which a pair's own table was read, if it fits. Fitting names go first."""
    by_rule: dict[str, Reading] = {}
    for pair in pairs:
        shape = shapes.get(pair.name)
        if shape is None or _is_plain(shape):
            continue
        if shape.rule in by_rule:
            by_rule[shape.rule].pairs.append(pair)
        elif reading := _as_own_table(source, pair, shape, pairs):
            by_rule[shape.rule] = reading
    readings = [reading for reading in by_rule.values() if reading.table.has_header] or [*by_rule.values()]
    return [reading for reading in readings if _is_whole(reading, shapes)] or readings


def _suits_any_pair(table: Table) -> bool:
    """Whether nothing in its columns says which pair's table it is."""
    if not table.has_header:
        return len(table.columns) <= len(PLAIN)
    return {"head", "tail"} <= set(map(words, table.columns)) <= {*PLAIN, *TIME_NAMES}


def _is_plain(shape: TableShape) -> bool:
    """Whether a pair's own table needs nothing that a plain one does not."""
    if shape.where or shape.separators or shape.format or not shape.roles.keys() <= {*PLAIN}:
        return False
    roles = [role for role in PLAIN if role in shape.roles]
    used = list(chain(*(shape.roles[role] for role in roles)))
    if shape.has_header:
        return list(map(words, used)) == roles
    if shape.time:
        return [*used, shape.time] == shape.columns and len(roles) == len(PLAIN)
    return used == shape.columns


def _as_own_table(source: Any, pair: Pair, shape: TableShape, pairs: Sequence[Pair]) -> Reading | None:
    needed = list(chain(*shape.roles.values()))
    if shape.format and _names_plain_columns(source) and not {*map(words, needed)} <= {*PLAIN}:
        return None  # The pair's `format` would misread it.
    formats = [shape.format, None] if shape.format else [None]
    # Expected names help to find a header, but would make one of a first row that has none of them.
    for format, expect in product(formats, [needed, []] if shape.has_header else [[]]):
        with suppress(InputError):
            table = open_table(source, format, expect=expect)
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
        if not shape.has_header or (_named(table.columns, ["pair"]) and not _named(shape.columns, ["pair"])):
            return {}
        names = {name: _same(name, table.columns) for name in [*shape.columns, *shape.where]}
        if any(names[name] for name in shape.where if name not in chain(*shape.roles.values())):
            # It has a column that `where` judges, so it is the pair's table, even with its ends renamed.
            for role, columns in shape.roles.items():
                if len(columns) == 1 and not names.get(columns[0]):
                    names[columns[0]] = _named(table.columns, [role])
        return {name: found for name, found in names.items() if found}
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
    columns = set(map(words, reading.table.columns))
    return any(set(map(words, shapes[pair.name].columns)) == columns for pair in reading.pairs)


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
    if table.has_header and not find_triple(names):
        table.note(f"by their order, {found['head']!r} is read as the head and {found['tail']!r} as the tail")
    spelling = next((shape for shape in shapes.values() if shape.time), TableShape(columns=[], roles={}))
    return TableShape(
        columns=table.columns,
        roles=roles,
        label=label,
        time=time,
        decimal=spelling.decimal,
        day_first=spelling.day_first,
    )


def _same(name: str, columns: Sequence[str]) -> str | None:
    """The column of that name, in any letter case, or else in another style, as `user_id` for `userId`."""
    alike = [column for column in columns if column.casefold() == name.casefold()]
    alike = alike or [column for column in columns if words(column) == words(name) != ""]
    return name if name in columns else alike[0] if len(alike) == 1 else None


def _named(columns: Sequence[str], wanted: Sequence[str]) -> str | None:
    return next((column for name in wanted for column in columns if words(column) == words(name)), None)


def _label(table: Table, columns: Sequence[str]) -> str | None:
    """The column that says which rows are true, if there is one."""
    named = [name for name in columns if words(name) in LABEL_NAMES]
    samples = sample_columns(table, named, MANY_ROWS) if named else []
    return next((column.name for column in samples if column.all_match(f"{TRUE}|{FALSE}")), None)
