"""From the rows of a table, however untidy, to one link a row.

Links are `Rows` with the string columns `head`, `tail` and perhaps `relation`, `head_type` and
`tail_type`, none of them blank, and the float columns `time`, if the pair has one, and `extra0`,
`extra1`, ... for each of the `extras`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglink.data.importing.columns.named_columns import NamedColumns, triple_names
from kglink.data.importing.columns.uses import Uses, find_uses, is_false
from kglink.data.importing.conditions import Where, cell_texts
from kglink.data.importing.diagnostics import Diagnostics
from kglink.data.importing.selection import (
    NoRowsError,
    column_of,
    has_column,
    matchers_for,
    real_columns,
    select,
    where_notes,
)
from kglink.data.importing.sources import PairSource, Separators, TableSource, TripleSource
from kglink.data.importing.timing.time_column import TimeColumn
from kglink.data.importing.vocabulary import Vocabulary
from kglink.data.store import is_list
from kglink.data.tables import Rows, Table, open_table
from kglink.data.values import dates
from kglink.data.values.cells import readings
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
    named: NamedColumns | None = None
    times: TimeColumn = field(default_factory=TimeColumn)
    _known_uses: dict[Split, Uses] = field(default_factory=dict)

    def read(self, split: Split, *, false: bool = False) -> Iterator[Rows]:
        """The links of one split, or its false ones: those of `false_triples`, and those labelled so."""
        source = self.source
        is_labelled = split in self._known_uses and self._known_uses[split].label is not None
        if split in source.files and (is_labelled or not false):
            table, where = self._open(source.files[split], source.where)
            yield from self._links(table, where, self._uses(split, table, where), split, false)
        if false and split in source.false_files:
            own = source.false_triples.where
            table, where = self._open(source.false_files[split], source.where if own is None else own)
            uses = replace(self._find_uses(table, where, is_train=False), label=None)
            yield from self._links(table, where, uses, split, false)

    @property
    def uses(self) -> Uses | None:
        """What the columns of the first table that was read are for."""
        return next(iter(self._known_uses.values()), None)

    def _open(self, file: TableSource, where: Where) -> tuple[Table, Where]:
        """A table, and the conditions on it: all but those on a column that only other tables have."""
        table = self._table(file, where)
        files = [*self.source.files.values(), *self.source.false_files.values()]
        for name in [name for name in where if not has_column(table, name)]:
            if any(has_column(self._table(other, where), name) for other in files if other is not file):
                self.diagnostics.note(
                    f"{self.key}.where: {table.name} has no column {name!r}, so all its rows count."
                )
                where = {column: wanted for column, wanted in where.items() if column != name}
        return table, where

    def _table(self, file: TableSource, where: Where) -> Table:
        source, format = self.source, self.source.format
        named = self.named.of(file, format) if self.named else []
        expect = real_columns([*triple_names(source), *where, *named])
        streaming = isinstance(source, PairSource) and source.streaming and file is source.files["train"]
        return open_table(file, format, expect=expect, kind="triples", key=self.key, streaming=streaming)

    def _uses(self, split: Split, table: Table, where: Where) -> Uses:
        if split not in self._known_uses:
            self._known_uses[split] = self._find_uses(table, where, split == "train")
        return self._known_uses[split]

    def _train_uses(self) -> Uses:
        """The import does not read a stream, so its uses may not be known yet."""
        known = self._known_uses.get("train")
        return known or self._uses("train", *self._open(self.source.files["train"], self.source.where))

    def _find_uses(self, table: Table, where: Where, is_train: bool) -> Uses:
        train = None if is_train or "train" not in self.source.files else self._train_uses
        heads, tails = self.listed["head"], self.listed["tail"]
        one_type = heads is tails and not heads.listed and self.key != "edges"
        return find_uses(table, self.source, where, one_type, train)

    def _links(self, table: Table, where: Where, uses: Uses, split: Split, false: bool) -> Iterator[Rows]:
        key, note = self.key, self.diagnostics.note
        extras = {} if false else self.source.extras
        # Of false triples only those of training need their times, if they have any: some come after a cut.
        name = self.source.time
        is_timed = name and (not false or (split == "train" and has_column(table, name)))
        time = {"time": [column_of(table, name)]} if name and is_timed else {}
        roles = uses.roles | time | _extra_roles(table, extras, split)
        used = list(chain(*roles.values(), filter(None, [uses.label])))
        unused = {name.casefold() for name in table.columns if name not in used}
        if not false and "weight" not in extras and "weight" in unused:
            note(f"{key}: the column 'weight' is not used. `extras: [weight]` weighs the loss by it.")

        matchers = matchers_for(table, where, key)
        # A rare pair, or value, may well have no row in a held-out file that it shares with others.
        is_train = split == "train" and not false
        try:
            for rows in select(table, used, matchers):
                if uses.label:
                    rows = self._labelled(rows, uses.label, false)
                for names in product(*roles.values()):
                    columns = dict(zip(roles, names, strict=True))
                    links = replace(rows, table=rows.table.select(names).rename_columns(list(roles)))
                    if links := self._one_id_a_cell(links, columns):
                        if time:
                            times = self.times.read(links, table, columns["time"])
                            links = links.with_column("time", pa.array(times))
                        yield _with_numbers(links, columns, list(extras))
        except NoRowsError:
            if is_train:
                raise
            note(f"{key}.where: no row of {table.name} matches.")
        note(*table.notes, *where_notes(table, matchers, values=is_train))

    def _labelled(self, rows: Rows, label: str, false: bool) -> Rows:
        """The rows that are labelled true, or those that are labelled `false`."""
        rows = rows.with_column(label, rows.ids(label))
        marked = is_false(rows, label)
        if false:
            return rows.filter(marked)
        what = f"{self.key}: rows that the column {label!r} marks as false"
        advice = "They are no true triples. A `where` on that column decides."
        self.diagnostics.count(what, marked.sum(), rows.cite(label, marked), advice)
        return self.diagnostics.drop_blank(
            rows.filter(~marked), label, f"{self.key}: blank cells in column {label!r}"
        )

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
                links = explode(links, role, separator, listed)
            if not role.startswith(("time", "extra")):
                texts = cell_texts(links, role) if role.endswith("_type") else links.ids(role, column)
                links = links.with_column(role, texts)
                what = f"{self.key}: blank cells in column {column!r}"
                links = self.diagnostics.drop_blank(links, role, what, "A blank cell is no link.")
        return links


def _extra_roles(table: Table, extras: Mapping[str, str], split: Split) -> dict[str, list[str]]:
    """A weight only serves training, so a held-out file need not have one."""
    return {
        f"extra{number}": [column_of(table, column)]
        for number, (name, column) in enumerate(extras.items())
        if name != "weight" or split == "train" or has_column(table, column)
    }


def _list_mark(cells: pa.Array, listed: Vocabulary) -> str | None:
    """What stands between values in most of the first cells, unless a table says that these are ids."""
    if listed.listed or not (pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)):
        return None
    texts = [text for text in cells[:SAMPLED_CELLS].to_pylist() if text]
    return next((mark for mark in LIST_MARKS if 2 * sum(mark in text for text in texts) > len(texts)), None)


def explode(links: Rows, side: str, separator: str | None, listed: Vocabulary) -> Rows:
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
            if dates.is_date(links[role][wrong.argmax()].as_py()):
                wanted = f"a date that can be read. {dates.REWRITE}."
            raise InputError(f"{next(links.cite(role, wrong))} in column {columns[role]!r} is not {wanted}")
        links = links.with_column(role, pa.array(values))
    return links


def _numbers(cells: pa.Array) -> np.ndarray:
    """Cells [n] -> float64 [n], NaN where there is no number. True is 1 and false is 0."""
    try:
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowException:
        texts = list(map(str, cells.to_pylist()))
        day_first = dates.day_first(texts)
        return np.array([_number(text, day_first) for text in texts])


def _number(text: str, day_first: bool | None) -> float:
    try:
        return float({"true": "1", "false": "0"}.get(text.lower(), text))
    except ValueError:
        # Such as 0,5 or $3. Two readings, as of 1,234, are as good as none.
        values = set(readings(text, day_first).values())
        return values.pop() if len(values) == 1 else np.nan
