"""The rows of a table of further links, as one link a row."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglink.data.additions.recognising import Reading
from kglink.data.entities import Entities
from kglink.data.importing.columns.uses import is_false
from kglink.data.importing.conditions import cell_texts
from kglink.data.importing.diagnostics import Diagnostics
from kglink.data.importing.pairs.links import SIDES, explode
from kglink.data.importing.selection import NoRowsError, matchers_for, select, where_notes
from kglink.data.importing.timing.time_column import TimeColumn
from kglink.data.importing.vocabulary import Vocabulary
from kglink.data.tables import Rows
from kglink.errors import InputError


def links_of(reading: Reading, entities: Mapping[str, Entities], diagnostics: Diagnostics) -> Iterator[Rows]:
    """Links have a column of text for each role, and the floats `time`, which are NaN where there is none."""
    table, shape, key = reading.table, reading.shape, f"pairs.{reading.pairs[0].name}"
    kind = next((pair.time for pair in reading.pairs if pair.time), None)
    times = TimeColumn(kind, shape.decimal, shape.day_first)
    roles = shape.roles | ({"time": [shape.time]} if shape.time and kind else {})
    if shape.time and not kind:
        diagnostics.note(f"{table.name}: the column {shape.time!r} is not used, as the pair has no times.")
    whole_ids = {side: _ids_with(mark, side, reading, entities) for side, mark in shape.separators.items()}
    matchers = matchers_for(table, shape.where, key)
    try:
        for rows in select(table, chain(*roles.values(), filter(None, [shape.label])), matchers):
            rows = _true_rows(rows, shape.label, diagnostics) if shape.label else rows
            for names in product(*roles.values()):
                links = replace(rows, table=rows.table.select(names).rename_columns(list(roles)))
                for role, name in zip(roles, names, strict=True):
                    if role in SIDES:
                        listed = whole_ids.get(role, Vocabulary())
                        links = explode(links, role, shape.separators.get(role), listed)
                        links = _without_blanks(links, role, name, reading.is_plain, diagnostics)
                    elif role != "time":
                        texts = cell_texts(links, role) if role.endswith("_type") else links.ids(role, name)
                        links = links.with_column(role, texts)
                if len(links):
                    found = np.full(len(links), np.nan)
                    if "time" in roles:
                        found = times.read(links, table, names[-1], blank=np.nan)
                    yield links.with_column("time", pa.array(found))
    except NoRowsError:
        diagnostics.note(f"{key}.where: no row of {table.name} matches.")
    diagnostics.note(*where_notes(table, matchers, values=False))
    # A first line that names entities is no header, so the doubt about that is no news.
    diagnostics.note(*(note for note in table.notes if table.has_header or "header" not in note))


def _true_rows(rows: Rows, label: str, diagnostics: Diagnostics) -> Rows:
    rows = rows.with_column(label, rows.ids(label))
    marked = is_false(rows, label)
    what = f"{rows.source}: rows that the column {label!r} marks as false"
    diagnostics.count(what, marked.sum(), rows.cite(label, marked), "They are left out.")
    return diagnostics.drop_blank(rows.filter(~marked), label, f"{rows.source}: blank cells in {label!r}")


def _without_blanks(links: Rows, side: str, column: str, is_plain: bool, diagnostics: Diagnostics) -> Rows:
    """In a pair's own table a blank cell is no link. In a plain one, each row is meant as a link."""
    links = links.with_column(side, links.ids(side, column))
    if is_plain and links[side].null_count:
        row = pc.index(links[side].is_null(), True).as_py()
        raise InputError(f"{links.where(row)}: a triple needs a head and a tail")
    what = f"{links.source}: blank cells in column {column!r}"
    return diagnostics.drop_blank(links, side, what, "A blank cell is no link.")


def _ids_with(mark: str, side: str, reading: Reading, entities: Mapping[str, Entities]) -> Vocabulary:
    """The ids that contain the separator, and so must not be split."""
    columns = [entities[type].ids for type in dict.fromkeys(getattr(pair, side) for pair in reading.pairs)]
    found = (ids.filter(pc.match_substring(ids, mark)).to_pylist() for ids in columns)
    return Vocabulary(dict.fromkeys(chain(*found)))
