"""Which columns hold the head, the relation and the tail, where the config does not say.

Names decide first. Without them the order is head, relation, tail, if the cells make that plausible.
"""

import json
import re
import shlex
from collections.abc import Collection, Mapping, Sequence

from kglink.data.importing.columns.column_order import SEVERAL, Guess, Roles, guess_order
from kglink.data.importing.columns.column_sample import (
    FEW_ROWS,
    MANY_ROWS,
    ColumnSample,
    index_column,
    sample_columns,
)
from kglink.data.tables import Table, triple_columns
from kglink.data.tables.column_names import MEASURES, RELATIONS, find_triple, is_id, is_relation, words
from kglink.errors import InputError

WIDEST = 8  # Nothing is guessed from the cells of a wider table.
RELATION_WORDS = {*RELATIONS, "property", "attribute"}
MEASURE_WORDS = MEASURES | {"at", "ts", "datetime", "ratings", "stars", "plays", "amount", "price", "cost"}
MEASURE_WORDS |= {"distance", "similarity", "probability", "strength", "frequency", "quantity", "duration"}
PERIOD_NAMES = {"start", "end", "from", "to"}
YEAR = r"(18|19|20)\d\d"


def guess_roles(table: Table, names: list[str], one_type: bool, labels: Mapping[str, str]) -> Roles:
    """`names` are the columns that have no other use. `labels` has a `where` for any advice to include."""
    if len(names) > 2 and (index := index_column(table)) and not _lacks_an_end(names[1:]):
        names = [name for name in names if name != index]
    names = _without_period(table, names)
    if find_triple(names):
        return Roles(*triple_columns(table, names))

    kept = _without_measures(table, names)
    if len(kept) < 3 or len(kept) > WIDEST or any(map(is_relation, kept)):
        roles = Roles(*triple_columns(table, kept))
    else:
        roles = _by_cells(table, kept, kept == names, one_type, labels)
    if left_out := [name for name in names if name not in kept]:
        table.note(
            f"{_described(roles)}. The column(s) {left_out} describe the links, and are not used; "
            f"`where` and `extras` can use them, and `{table.request.key}.columns` decides."
        )
    if one_type and table.has_header and roles.relation is None:
        _check_kinds(table, roles, refuse=bool(left_out))
    return roles


def override(key: str, values: Mapping[str, str]) -> str:
    """A setting as a shell takes it. A column's name may be any text."""

    def spelled(text: str) -> str:
        is_plain = re.fullmatch(r"[A-Za-z_]\w*|-?[1-9]\d*|0", text) and text.lower() != "null"
        return text if is_plain else json.dumps(text, ensure_ascii=False)

    items = ", ".join(f"{spelled(name)}: {spelled(value)}" for name, value in values.items())
    return shlex.quote(f"{key}={{{items}}}")


def _lacks_an_end(names: Sequence[str]) -> bool:
    return len(names) == 2 and any(map(is_relation, names))


def _is_named(name: str, known: Collection[str]) -> bool:
    return words(name).removesuffix(" id") in known


def _without_period(table: Table, names: list[str]) -> list[str]:
    """`start` and `end` are usual names for the ends of a link, and also for the time in which it held."""
    places = find_triple(names)
    ends = [names[places[0]], names[places[2]]] if places else []
    if len(names) < 4 or not ends or not PERIOD_NAMES.issuperset(name.lower() for name in ends):
        return names
    if not all(end.is_dates or end.all_match(YEAR) for end in sample_columns(table, ends, FEW_ROWS)):
        return names
    table.note(f"the columns {ends} hold times, so they are not read as head and tail")
    return [name for name in names if name not in ends]


def _without_measures(table: Table, names: list[str]) -> list[str]:
    """Without the columns of numbers or dates that are named as such, as long as a link is left."""
    named = [name for name in names if words(name).rpartition(" ")[2] in MEASURE_WORDS]
    needed = 3 if any(_is_named(name, RELATION_WORDS) for name in names) else 2
    if not named or len(names) - len(named) < needed:
        return names
    kept = list(names)
    for column in sample_columns(table, named, FEW_ROWS):
        # In `user, rating, film`, each of a few grades serves well as a relation.
        is_grade = len(names) == 3 and column.name == names[1] and column.repeats and column.distinct <= 20
        if (column.is_numeric or column.is_dates) and not is_grade:
            kept.remove(column.name)
    return kept


def _by_cells(
    table: Table, names: list[str], is_whole_table: bool, one_type: bool, labels: Mapping[str, str]
) -> Roles:
    columns = sample_columns(table, names, FEW_ROWS)
    if len(names) == 4 and columns[0].is_counter:
        table.note(f"the column {names[0]!r} numbers the rows, and is not used")
        names, columns = names[1:], columns[1:]
    usual, guess = Roles(*names[:3]), _guess(*columns[:3])
    if guess.readings != [usual] and columns[0].rows == FEW_ROWS:
        columns = sample_columns(table, names, MANY_ROWS)
        guess = _guess(*columns[:3])

    key = table.request.key
    options = "; ".join(_option(key, roles, columns, labels) for roles in guess.readings) + "."
    if one_type and columns[0].is_whole and columns[1].is_whole:
        options += f" If heads and tails are numbered apart, as users and films are, also {_two_types(key)}"
    if len(names) > 3 or (not is_whole_table and guess.readings == [usual]):
        raise InputError(
            f"{table.name}: cannot tell which of its {len(table.columns)} columns "
            f"({', '.join(table.columns[:12])}) hold the triples. Name them. For example, {options}"
        )
    if len(guess.readings) == 1:
        if guess.readings != [usual]:
            table.note(f"{_described(guess.readings[0])}, as {guess.reason}; `{key}.columns` decides")
        return guess.readings[0]
    doubt = f"its columns do not look like head, relation and tail, as {guess.reason}"
    if not ((guess.plausible or columns[1].distinct < SEVERAL) and is_whole_table):
        raise InputError(f"{table.name}: {doubt}. Name them: {options}")
    table.note(f"{doubt}. They are read so all the same, unless you name them: {options}")
    return usual


def _guess(first: ColumnSample, middle: ColumnSample, last: ColumnSample) -> Guess:
    if _is_named(middle.name, RELATION_WORDS):
        return Guess([Roles(first.name, middle.name, last.name)])
    for head, tail, other in ((first, middle, last), (middle, last, first)):
        if _is_named(other.name, RELATIONS) and other.distinct < middle.distinct:
            return Guess([Roles(head.name, other.name, tail.name)], f"{other.name!r} is named so")
    return guess_order(first, middle, last)


def _check_kinds(table: Table, roles: Roles, refuse: bool) -> None:
    """Users and films are often both numbered from 1, and in one type user 1 would be film 1."""
    kinds = [re.sub(r"\d|\b[a-z]\b", "", words(name)).split() for name in (roles.head, roles.tail)]
    if kinds[0] == kinds[1]:
        return
    heads, tails = sample_columns(table, [roles.head, roles.tail], FEW_ROWS)
    if not (heads.is_whole and tails.is_whole and heads.shared(tails)):
        return
    key = table.request.key
    columns = override(f"{key}.columns", roles.stated)
    message = (
        f"the same numbers stand in {roles.head!r} and in {roles.tail!r}, and in one entity type they are "
        f"the same entities. If that is meant, set {columns}. If not, {_two_types(key)}"
    )
    if refuse:
        raise InputError(f"{table.name}: {message}")
    table.note(message)


def _two_types(key: str) -> str:
    ends = (shlex.quote(f"{key}.{side}={type}") for side, type in (("head", "left"), ("tail", "right")))
    return f"give them two types: 'entities={{left: {{}}, right: {{}}}}' {' '.join(ends)}"


def _described(roles: Roles) -> str:
    relation = "" if roles.relation is None else f", {roles.relation!r} as the relation"
    return f"the column {roles.head!r} is read as the head{relation} and {roles.tail!r} as the tail"


def _option(key: str, roles: Roles, columns: Sequence[ColumnSample], labels: Mapping[str, str]) -> str:
    firsts = {column.name: "".join(column.cells[:1].to_pylist())[:40] for column in columns}
    row = " ".join(repr(firsts[name]) for name in roles.stated.values())
    where = f" {override(f'{key}.where', labels)}" if labels else ""
    return f"{override(f'{key}.columns', roles.stated)}{where} reads {row}"
