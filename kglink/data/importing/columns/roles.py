"""Which columns hold the head, the relation and the tail, where the config does not say.

Names decide first. Without them the order is head, relation, tail, if the cells make that plausible: heads
and tails are drawn from the same ids, and relations from a few others.
"""

import json
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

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
# By how much two columns must overlap more than any other two, to be plainly the ends of the links.
PLAIN_MARGIN = 0.3
# A middle column with odd cells earns a note from this many values on, and a refusal from that many.
DOUBTFUL, IMPLAUSIBLE = 4, 10
MANY_RELATIONS = 100
RELATION_WORDS = {*RELATIONS, "property", "attribute"}
MEASURE_WORDS = MEASURES | {"at", "ts", "datetime", "ratings", "stars", "plays", "amount", "price", "cost"}
MEASURE_WORDS |= {"distance", "similarity", "probability", "strength", "frequency", "quantity", "duration"}
PERIOD_NAMES = {"start", "end", "from", "to"}
YEAR = r"(18|19|20)\d\d"


class Roles(NamedTuple):
    head: str
    relation: str | None
    tail: str

    @property
    def stated(self) -> dict[str, str]:
        return {role: name for role, name in self._asdict().items() if name is not None}


class Guess(NamedTuple):
    """The `readings` that may be right, of which a single one is taken, and the `reason` for them."""

    readings: list[Roles]
    reason: str = ""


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
    if columns[1].distinct >= IMPLAUSIBLE or not is_whole_table:
        raise InputError(f"{table.name}: {doubt}. Name them: {options}")
    table.note(f"{doubt}. They are read so all the same, unless you name them: {options}")
    return usual


def _guess(first: ColumnSample, middle: ColumnSample, last: ColumnSample) -> Guess:
    usual = Roles(first.name, middle.name, last.name)
    if _is_named(middle.name, RELATION_WORDS):
        return Guess([usual])
    if last.all_match(r"\{\}|\{['\"].*"):  # NetworkX writes a link's attributes like this.
        return Guess([Roles(first.name, None, middle.name)], f"{last.name!r} holds attributes of the links")
    arrangements = ((first, middle, last), (middle, last, first))
    for head, tail, other in arrangements:
        if _is_named(other.name, RELATIONS) and other.distinct < middle.distinct:
            return Guess([Roles(head.name, other.name, tail.name)], f"{other.name!r} is named so")
        if _are_ends(head, tail, other):
            reason = f"the columns {head.name!r} and {tail.name!r} hold the same ids"
            readings = _readings(head, tail, other)
            # Small numbers overlap by chance, so the usual order stays possible.
            is_sure = len(readings) == 1 and (other.is_counter or not (head.is_whole and other.is_whole))
            return Guess(readings if is_sure else [*readings, usual], reason)
    if middle.distinct >= DOUBTFUL and not _share_ids(first, last):
        for head, tail, other in arrangements:
            if reason := _doubt(first, middle, last, other):
                return Guess([*_readings(head, tail, other), usual], reason)
    return Guess([usual])


def _are_ends(head: ColumnSample, tail: ColumnSample, other: ColumnSample) -> bool:
    if head.is_whole and other.is_whole and (head.overlap(tail) < 0.8 or head.shared(tail) < IMPLAUSIBLE):
        return False
    rivals = max(head.overlap(other), tail.overlap(other))
    return head.shared(tail) > 1 and head.overlap(tail) >= rivals + PLAIN_MARGIN


def _share_ids(head: ColumnSample, tail: ColumnSample) -> bool:
    if head.is_whole and tail.is_whole:
        return head.overlap(tail) >= 0.5
    return 4 * head.shared(tail) > min(head.distinct, tail.distinct)


def _readings(head: ColumnSample, tail: ColumnSample, other: ColumnSample) -> list[Roles]:
    """The ways to read a link between `head` and `tail`, with the column `other` as its relation or not."""
    without, with_relation = Roles(head.name, None, tail.name), Roles(head.name, other.name, tail.name)
    if other.is_measure or other.is_counter or (other.is_whole and other.distinct == 1):
        return [without]
    return [with_relation] if other.repeats and not other.is_whole else [with_relation, without]


def _doubt(first: ColumnSample, middle: ColumnSample, last: ColumnSample, other: ColumnSample) -> str:
    """Why `other`, the first or the last column, may be no end of the links. Empty if nothing says so."""
    relations = f"{middle.name!r} would give {middle.distinct:,} relations"
    is_rare = 2 * other.distinct < middle.distinct
    few = f"{relations}, and {other.name!r} has only {other.distinct:,} value(s)"
    if other is last:
        if last.is_measure or (last.is_whole and not first.is_whole):
            if not first.is_measure:
                return f"{relations}, and {last.name!r} holds only numbers or dates"
        elif is_id(first.name) and is_id(middle.name) and not is_id(last.name):
            return f"{relations}, although it is named like a column of ids"
        elif middle.distinct > MANY_RELATIONS and last.is_whole and not first.shared(last):
            return f"{relations}, and no number in {last.name!r} is a head"
        return few if is_rare else ""
    if first.is_counter and middle.distinct > IMPLAUSIBLE:
        return f"{relations}, and {first.name!r} numbers the rows"
    # The facts about a few subjects have more relations than heads, so that alone says nothing.
    is_numbered = middle.all_match(r".*\d") and (first.is_whole or first.forms.isdisjoint(last.forms))
    return few if is_rare and (is_numbered or middle.shared(last) > DOUBTFUL + first.shared(last)) else ""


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
