"""From the rows of a table, however untidy, to one link a row.

Links are `Rows` with the string columns `head`, `tail` and perhaps `relation`, `head_type` and
`tail_type`, none of them blank, and a float column `extra0`, `extra1`, ... for each of the `extras`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglink.data.cells import readings
from kglink.data.importing.diagnostics import Diagnostics
from kglink.data.importing.selection import NoRowsError, column_of, real_columns, select
from kglink.data.importing.sources import Separators, TripleSource
from kglink.data.importing.vocabulary import Vocabulary
from kglink.data.store import is_list
from kglink.data.tables import Rows, Table, open_table, triple_columns
from kglink.errors import InputError
from kglink.schema import Split

SIDES = ("head", "tail")
LIST_MARKS = "|;"  # No comma, as names and addresses have them.
SAMPLED_CELLS = 100


@dataclass(frozen=True)
class LinkReader:
    """Reads the tables of `source`, which stands under `key`. `listed` holds the ids of each side."""

    source: TripleSource
    key: str
    listed: Mapping[str, Vocabulary]
    diagnostics: Diagnostics

    def read(self, split: Split, *, false: bool = False) -> Iterator[Rows]:
        """The links of one split, or its false ones."""
        source, key, note = self.source, self.key, self.diagnostics.note
        file = (source.false_files if false else source.files)[split]
        where = source.false_triples.where if false else None
        where = source.where if where is None else where
        extras = {} if false else source.extras
        stated = {role: names for role, names in source.columns or [] if names is not None}
        roles = {role: names if isinstance(names, list) else [names] for role, names in stated.items()}
        expect = real_columns(chain(*roles.values(), where))
        table = open_table(file, source.format, expect=expect, kind="triples", key=key)
        roles = {role: [column_of(table, name) for name in names] for role, names in roles.items()}
        roles = (roles or _usual_roles(table)) | _extra_roles(table, extras, split)
        used = list(chain(*roles.values()))
        unused = {name.casefold() for name in table.columns if name not in used}
        if not false and "weight" not in extras and "weight" in unused:
            note(f"{key}: the column 'weight' is not used. `extras: [weight]` weighs the loss by it.")

        try:
            for rows in select(table, used, where, key):
                for names in product(*roles.values()):
                    columns = dict(zip(roles, names, strict=True))
                    links = replace(rows, table=rows.table.select(names).rename_columns(list(roles)))
                    if links := self._one_id_a_cell(links, columns):
                        yield _with_numbers(links, columns, list(extras))
        except NoRowsError:
            if split == "train" and not false:
                raise
            # A rare pair may well have no row in a held-out file that it shares with others.
            note(f"{key}.where: no row of {table.name} matches.")
        note(*table.notes)

    def _one_id_a_cell(self, links: Rows, columns: Mapping[str, str]) -> Rows:
        for role, column in columns.items():
            if role in SIDES:
                separator, listed = self.source.separator, self.listed[role]
                separator = getattr(separator, role) if isinstance(separator, Separators) else separator
                if separator is None and (mark := _list_mark(links[role], listed)):
                    self.diagnostics.note(
                        f"{self.key}: cells in column {column!r} look like lists, but each is read as "
                        f'one id. `separator: {{{role}: "{mark}"}}` splits them.'
                    )
                links = _explode(links, role, separator, listed)
            if not role.startswith("extra"):
                links = links.with_column(role, links.ids(role, column))
                what = f"{self.key}: blank cells in column {column!r}"
                links = self.diagnostics.drop_blank(links, role, what, "A blank cell is no link.")
        return links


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


def _list_mark(cells: pa.Array, listed: Vocabulary) -> str | None:
    """What stands between values in most of the first cells, unless a table says that these are ids."""
    if listed.listed or not (pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)):
        return None
    texts = [text for text in cells[:SAMPLED_CELLS].to_pylist() if text]
    return next((mark for mark in LIST_MARKS if 2 * sum(mark in text for text in texts) > len(texts)), None)


def _explode(links: Rows, side: str, separator: str | None, listed: Vocabulary) -> Rows:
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


def _with_numbers(links: Rows, columns: Mapping[str, str], extras: list[str]) -> Rows:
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
