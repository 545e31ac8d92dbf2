"""Which columns hold the head, the relation and the tail, where the config does not say.

Names decide first. Without them the order is head, relation, tail, if the cells make that plausible.
"""

import json
import re
import shlex
from collections.abc import Collection, Mapping, Sequence

from kglink.data.importing.columns.column_order import GRADES, SEVERAL, Guess, Roles, guess_order
from kglink.data.importing.columns.column_sample import (
    FEW_ROWS,
    MANY_ROWS,
    ColumnSample,
    index_column,
    sample_columns,
)
from kglink.data.tables import Table, triple_columns
from kglink.data.tables.column_names import MEASURES, RELATIONS, find_triple, is_relation, words
from kglink.errors import InputError

WIDEST = 8  # Nothing is guessed from the cells of a wider table.
RELATION_WORDS = {*RELATIONS, "property", "attribute"}
MEASURE_WORDS = MEASURES | {"at", "ts", "datetime", "ratings", "stars", "plays", "amount", "price", "cost"}
MEASURE_WORDS |= {"distance", "similarity", "probability", "strength", "frequency", "quantity", "duration"}
# pandas' index in Parquet, and in a CSV file that has been read and saved again.
OLD_INDEX = re.compile(r"__index_level_0__|Unnamed: 0(\.\d+)?")
# In Neo4j's `:END_ID(Film)`, all before the kind of entity.
ID_SPACE = re.compile(r".*:(START|END)_ID(?=\()")
TIME_NAMES = {"start", "end", "from", "to"}
YEAR = r"(18|19|20)\d\d"


def guess_roles(table: Table, names: list[str], one_type: bool, labels: Mapping[str, str]) -> Roles:
    """`names` are the columns that have no other use. `labels` has a `where` for any advice to include.

    With `one_type`, heads and tails are of one entity type, which no table lists.
    """
    names = _without_times(table, _without_margins(table, names))
    if find_triple(names):
        roles = Roles(*triple_columns(table, names))
        if one_type and ID_SPACE.search(roles.head):
            _check_kinds(table, roles, refuse=True)
        return roles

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


def _is_named(name: str, known: Collection[str]) -> bool:
    return words(name).removesuffix(" id") in known


def _without_margins(table: Table, names: list[str]) -> list[str]:
    """Without pandas' index, and without the period that ends each line in the manner of N-Triples."""
    if len(names) < 3:
        return names
    first, last = sample_columns(table, [names[0], names[-1]], FEW_ROWS)
    margins = {index_column(table), *filter(OLD_INDEX.fullmatch, names[1:])}
    if last.values.to_pylist() == ["."]:
        margins.add(last.name)
    rest = [name for name in names if name not in margins]
    if len(rest) == 4 and first.name in rest and first.is_counter and not find_triple(rest):
        table.note(f"the column {first.name!r} numbers the rows, and is not used")
        rest.remove(first.name)
    lacks_an_end = len(rest) < 2 + any(map(is_relation, rest))
    return names if lacks_an_end else rest


def _without_times(table: Table, names: list[str]) -> list[str]:
    """`start` and `end` are usual names for the ends of a link, and also for the time in which it held."""
    places = find_triple(names)
    ends = [names[places[0]], names[places[2]]] if places else []
    if len(names) < 4 or not ends or not TIME_NAMES.issuperset(name.lower() for name in ends):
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
        is_middle = len(names) == 3 and column.name == names[1]
        is_grade = is_middle and column.repeats and column.distinct <= GRADES
        if (column.is_numeric or column.is_dates) and not is_grade:
            kept.remove(column.name)
    return kept


def _by_cells(
    table: Table, names: list[str], is_whole_table: bool, one_type: bool, labels: Mapping[str, str]
) -> Roles:
    columns = sample_columns(table, names, FEW_ROWS)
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
    is_tiny = columns[1].distinct < SEVERAL
    if not (is_whole_table and (guess.plausible or is_tiny)):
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
    names = (words(ID_SPACE.sub("", name)) for name in (roles.head, roles.tail))
    kinds = [re.sub(r"\d|\b[a-z]\b", "", name).split() for name in names]  # `node1` and `node_b` are nodes.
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
    is_labelled = labels and labels.keys().isdisjoint(roles)
    where = f" {override(f'{key}.where', labels)}" if is_labelled else ""
    return f"{override(f'{key}.columns', roles.stated)}{where} reads {row}"
