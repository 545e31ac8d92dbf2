"""From the rows of a table, however untidy, to one link a row.

Links are a `Selection` with the string columns `head`, `tail` and perhaps `relation`, `head_type` and
`tail_type`, none of them blank, and a float column `extra0`, `extra1`, ... for each of the `extras`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglink.data.cells import readings
from kglink.data.importing.findings import Findings
from kglink.data.importing.selection import NoRowsError, Selection, column_of, real_columns, select, to_mask
from kglink.data.importing.sources import Separators, TripleSource
from kglink.data.importing.types.vocabulary import Vocabulary
from kglink.data.store import is_list
from kglink.data.tables import Table, open_table, triple_columns
from kglink.errors import InputError
from kglink.schema import Split

SIDES = ("head", "tail")
LIST_MARKS = "|;"  # No comma, as names and addresses have them.
SAMPLED_CELLS = 100


def read_links(
    source: TripleSource,
    split: Split,
    key: str,
    listed: Mapping[str, Vocabulary],
    findings: Findings,
    *,
    false: bool = False,
) -> Iterator[Selection]:
    """The links, or the false ones, in one of `source`'s tables. `listed` holds the ids of each side."""
    file = (source.false_files if false else source.files)[split]
    where = source.where if not false or source.false_triples.where is None else source.false_triples.where
    extras = {} if false else source.extras
    roles = {
        role: names if isinstance(names, list) else [names]
        for role, names in (source.columns or [])
        if names is not None
    }
    expect = real_columns([*(name for names in roles.values() for name in names), *where])
    table = open_table(file, source.format, expect=expect, kind="triples", key=key)
    roles = {role: [column_of(table, name) for name in names] for role, names in roles.items()}
    roles = roles or _usual_roles(table)
    roles |= _extra_roles(table, extras, split)
    used = [name for names in roles.values() for name in names]
    if (
        not false
        and "weight" not in extras
        and "weight" in set(map(str.casefold, {*table.columns} - {*used}))
    ):
        findings.note(f"{key}: the column 'weight' is not used. `extras: [weight]` weighs the loss by it.")

    try:
        for rows in select(table, used, where, key):
            for names in product(*roles.values()):
                columns = dict(zip(roles, names, strict=True))
                links = replace(rows, table=rows.table.select(names).rename_columns(list(roles)))
                links = _one_id_a_cell(links, columns, source, key, listed, findings)
                if len(links):
                    yield _with_numbers(links, columns, list(extras))
    except NoRowsError:
        if split == "train" and not false:
            raise
        # A rare pair may well have no row in a held-out file that it shares with others.
        findings.note(f"{key}.where: no row of {table.name} matches.")
    findings.note(*table.notes)


def _usual_roles(table: Table) -> dict[str, list[str]]:
    found = zip(("head", "relation", "tail"), triple_columns(table), strict=True)
    return {role: [name] for role, name in found if name is not None}


def _extra_roles(table: Table, extras: Mapping[str, str], split: Split) -> dict[str, list[str]]:
    """A weight only serves training, so a held-out file need not have one."""
    present = set(map(str.casefold, table.columns))
    return {
        f"extra{number}": [column_of(table, column)]
        for number, (name, column) in enumerate(extras.items())
        if name != "weight" or split == "train" or column.casefold() in present
    }


def _one_id_a_cell(
    links: Selection,
    columns: Mapping[str, str],
    source: TripleSource,
    key: str,
    listed: Mapping[str, Vocabulary],
    findings: Findings,
) -> Selection:
    for role in [role for role in columns if not role.startswith("extra")]:
        if role in SIDES:
            separator = source.separator
            separator = getattr(separator, role) if isinstance(separator, Separators) else separator
            if separator is None and (mark := _list_mark(links[role], listed[role])):
                findings.note(
                    f"{key}: cells in column {columns[role]!r} look like lists, but each is read as one id. "
                    f'`separator: {{{role}: "{mark}"}}` splits them.'
                )
            links = _explode(links, role, separator, listed[role])
        links = links.with_column(role, links.ids(role, columns[role]))
        blank = to_mask(links[role].is_null())
        places = links.places(blank)
        what = f"{key}: blank cells in column {columns[role]!r}"
        findings.count(what, blank.sum(), places, "A blank cell is no link.")
        links = links.filter(~blank)
    return links


def _list_mark(cells: pa.Array, listed: Vocabulary) -> str | None:
    """What stands between values in most of the first cells, unless a table says that these are ids."""
    if listed.listed or not (pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)):
        return None
    texts = [text for text in cells[:SAMPLED_CELLS].to_pylist() if text]
    return next((mark for mark in LIST_MARKS if 2 * sum(mark in text for text in texts) > len(texts)), None)


def _explode(links: Selection, side: str, separator: str | None, listed: Vocabulary) -> Selection:
    """A row for each item of a list in a cell. An empty list becomes one blank cell."""
    lists = links[side]
    if not is_list(lists.type):
        if separator is None:
            return links
        cells = links.ids(side).fill_null("")
        numbers = listed.find(cells)
        # A title that contains the separator is still one id, where the entity table says so.
        is_id = (numbers >= 0) & (numbers < listed.listed)
        whole = pa.ListArray.from_arrays(np.arange(len(cells) + 1, dtype=np.int32), cells)
        lists = pc.if_else(is_id, whole, pc.split_pattern(cells, separator))
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    rows = np.repeat(np.arange(len(links)), np.maximum(lengths, 1))
    filled = lengths[rows] > 0
    items = lists.flatten().take(pa.array(np.cumsum(filled) - 1, mask=~filled))
    # The cell goes first: repeating a long list for each of its items would take quadratic memory.
    links = links.with_column(side, pa.nulls(len(links))).take(rows)
    return links.with_column(side, items)


def _with_numbers(links: Selection, columns: Mapping[str, str], extras: list[str]) -> Selection:
    for number, name in enumerate(extras):
        role = f"extra{number}"
        values = _numbers(links[role]) if role in columns else np.ones(len(links))
        wrong = ~(abs(values) <= np.finfo(np.float32).max) | ((values < 0) & (name == "weight"))
        if wrong.any():
            wanted = "a number of at least 0" if name == "weight" else "a number"
            raise InputError(f"{next(links.cite(role, wrong))} in column {columns[role]!r} is not {wanted}")
        links = links.with_column(role, pa.array(values))
    return links


def _numbers(cells: pa.Array) -> np.ndarray:
    """Cells [n] -> float64 [n], NaN where there is no number. True is 1 and false is 0."""
    try:
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowException:
        return np.array([_number(str(cell)) for cell in cells.to_pylist()])


def _number(text: str) -> float:
    try:
        return float({"true": "1", "false": "0"}.get(text.lower(), text))
    except ValueError:
        # Such as 0,5 or $3. Two readings, as of 1,234, are as good as none.
        values = set(readings(text).values())
        return values.pop() if len(values) == 1 else np.nan
