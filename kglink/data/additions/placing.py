"""Finding the pair of each further link, and the numbers of its ends. An unknown id gets a new number."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglink.data.additions.link_cells import links_of
from kglink.data.additions.python_rows import is_rows, table_of_rows
from kglink.data.additions.recognising import Reading, readings_of
from kglink.data.entities import Entities
from kglink.data.finding.whole_cells import AMBIGUOUS, UNKNOWN
from kglink.data.importing.diagnostics import Diagnostics
from kglink.data.importing.pairs.links import SIDES
from kglink.data.importing.pairs.table_shape import TableShape
from kglink.data.importing.selection import to_mask
from kglink.data.importing.vocabulary import Vocabulary
from kglink.data.tables import Rows
from kglink.data.tables.table import EmptyError
from kglink.errors import InputError
from kglink.schema import Pair, Schema

# Triples [n, 3] and their times [n], which are NaN where there is none.
Placed = tuple[np.ndarray, np.ndarray]


class Placer:
    """Reads tables of links between `entities`. `newcomers` has each type's new ids, in their order."""

    def __init__(
        self,
        schema: Schema,
        entities: Mapping[str, Entities],
        shapes: Mapping[str, TableShape],
        diagnostics: Diagnostics,
    ) -> None:
        self.schema, self.entities, self.shapes = schema, entities, shapes
        self.newcomers = {type: Vocabulary() for type in entities}
        self.diagnostics = diagnostics

    def read(self, source: Any, relation: str | None = None, pair: str | None = None) -> dict[str, Placed]:
        """The links of each pair that has any, in their order. `relation` and `pair` fill blank cells."""
        pairs = self.schema.pairs_with(pair, relation)
        source = table_of_rows(source) if is_rows(source) else source
        if isinstance(source, pa.Table) and not len(source):
            return {}
        try:
            readings = readings_of(source, pairs, self.shapes)
        except EmptyError as error:
            self.diagnostics.note(str(error))
            return {}
        parts: dict[str, list[Placed]] = {}
        for reading in readings:
            self._note_lacking(reading)
            for links in links_of(reading, self.entities, self.diagnostics):
                cells = {role: _cells(links, role) for role in ("pair", "relation", "head_type", "tail_type")}
                if relation is not None:
                    cells["relation"] = cells["relation"].fill_null(relation)
                for name, placed in self._place(links, cells, reading).items():
                    parts.setdefault(name, []).append(placed)
        return {
            name: (
                np.concatenate([triples for triples, _ in own]),
                np.concatenate([times for _, times in own]),
            )
            for name, own in parts.items()
        }

    def _note_lacking(self, reading: Reading) -> None:
        name = reading.pairs[0].name
        if not reading.is_plain and len(reading.shape.where) < len(self.shapes[name].where):
            lacking = f"{reading.table.name} lacks a column that it names"
            self.diagnostics.note(f"pairs.{name}.where: {lacking}, so that condition leaves no row out.")

    def _place(self, links: Rows, cells: Mapping[str, pa.Array], reading: Reading) -> dict[str, Placed]:
        """A link belongs to the pair that has its relation. Of several, to the one that knows most ends."""
        pairs = reading.pairs

        @cache
        def numbers(type: str, side: str) -> np.ndarray:
            return self.entities[type].identify(links[side], by_name=reading.is_plain)

        fit = np.full((len(pairs), len(links)), -1, np.int8)
        for place, pair in enumerate(pairs):
            if (fits := _fits(pair, cells)).any():
                known = sum(numbers(getattr(pair, side), side) != UNKNOWN for side in SIDES)
                fit[place] = np.where(fits, known, -1)
        is_best = (fit == fit.max(axis=0)) & (fit >= 0)
        for row in np.flatnonzero(is_best.sum(axis=0) != 1)[:1].tolist():
            rivals = [pair for pair, best in zip(pairs, is_best[:, row], strict=True) if best]
            raise InputError(f"{links.where(row)}: {self._why_unplaced(cells, row, rivals, pairs)}")

        placed = {}
        for pair, chosen in zip(pairs, is_best, strict=True):
            if chosen.any():
                own = links.filter(chosen)
                heads, tails = (numbers(getattr(pair, side), side)[chosen] for side in SIDES)
                self._check_direction(pair, own.filter((heads == UNKNOWN) & (tails == UNKNOWN)), len(own))
                if not reading.table.has_header:
                    self._note_unmarked_header(own, (heads == UNKNOWN) & (tails == UNKNOWN))
                if reading.is_plain:
                    self._refuse_lists(pair, own, {"head": heads, "tail": tails})
                relations = _relation_numbers(pair, cells["relation"].filter(chosen), own)
                heads = self._with_new(pair.head, heads, own, "head")
                tails = self._with_new(pair.tail, tails, own, "tail")
                placed[pair.name] = np.stack([heads, relations, tails], 1), own["time"].to_numpy()
        return placed

    def _with_new(self, type: str, numbers: np.ndarray, links: Rows, side: str) -> np.ndarray:
        for row in np.flatnonzero(numbers == AMBIGUOUS):
            word = links[side][row].as_py()
            raise InputError(f"{links.where(row)}: {word!r} is the name of several of {type!r}. Give an id.")
        is_new = numbers == UNKNOWN
        self._note_other_types(type, links.filter(is_new), side)
        numbers[is_new] = len(self.entities[type]) + self.newcomers[type].add(links[side].filter(is_new))
        return numbers

    def _note_other_types(self, type: str, links: Rows, side: str) -> None:
        """Types that are numbered apart share numbers by chance, but hardly any other ids."""
        links = links.filter(~to_mask(pc.utf8_is_decimal(links[side])))
        for other, entities in self.entities.items():
            if other != type and len(links):
                shared = entities.identify(links[side], by_name=False) != UNKNOWN
                what = f"links that make a new entity of {type!r} from an id of {other!r}"
                self.diagnostics.count(what, shared.sum(), links.cite(side, shared), "Check their direction.")

    def _note_unmarked_header(self, links: Rows, are_both_new: np.ndarray) -> None:
        """A header whose names kglink does not know would be a link between two new entities."""
        is_first = links.lines[0] == 1 and "relation" not in links.table.column_names
        if is_first and are_both_new[0] and not are_both_new[1:].all():
            self.diagnostics.note(
                f"{links.where(0)}: {links['head'][0].as_py()!r} and {links['tail'][0].as_py()!r} become new "
                "entities. If that line is a header, call the columns head and tail."
            )

    def _refuse_lists(self, pair: Pair, links: Rows, numbers: Mapping[str, np.ndarray]) -> None:
        """A plain table has one id in a cell, even where the pair's own table has several."""
        for side, mark in self.shapes[pair.name].separators.items() if pair.name in self.shapes else ():
            is_list = (numbers[side] == UNKNOWN) & to_mask(pc.match_substring(links[side], mark))
            for place in links.cite(side, is_list):
                raise InputError(f"{place} is no entity, and looks like a list. Give a row for each link.")

    def _check_direction(self, pair: Pair, strangers: Rows, total: int) -> None:
        """A link the wrong way round would make two new entities. Numbers may be in both types by chance."""
        if pair.head == pair.tail or not len(strangers):
            return
        heads, tails = strangers["head"], strangers["tail"]
        is_turned = self.entities[pair.tail].identify(heads) != UNKNOWN
        is_turned &= self.entities[pair.head].identify(tails) != UNKNOWN
        if is_turned.sum() < total:
            is_turned &= ~(to_mask(pc.utf8_is_decimal(heads)) & to_mask(pc.utf8_is_decimal(tails)))
        for row in np.flatnonzero(is_turned):
            raise InputError(
                f"{strangers.where(row)}: {heads[row].as_py()!r} is of {pair.tail!r} and "
                f"{tails[row].as_py()!r} of {pair.head!r}, but the pair {pair.name!r} leads from "
                f"{pair.head!r} to {pair.tail!r}. Swap the head and the tail."
            )

    def _why_unplaced(
        self, cells: Mapping[str, pa.Array], row: int, rivals: Sequence[Pair], pairs: Sequence[Pair]
    ) -> str:
        given = {role: column[row].as_py() for role, column in cells.items()}
        if rivals:
            what = "pair" if given["relation"] else "relation or the pair"
            return f"name the {what}, as several pairs fit: {', '.join(repr(p.name) for p in rivals[:12])}"
        try:
            self.schema.pairs_with(given["pair"], given["relation"])
        except InputError as error:
            return str(error)
        stated = ", ".join(f"{role} {value!r}" for role, value in given.items() if value is not None)
        return f"a link with {stated} does not fit {', '.join(repr(pair.name) for pair in pairs[:12])}"


def _cells(links: Rows, role: str) -> pa.Array:
    return links[role] if role in links.table.column_names else pa.nulls(len(links), pa.string())


def _fits(pair: Pair, cells: Mapping[str, pa.Array]) -> np.ndarray:
    """Whether each link [n] may be of this pair, by what its cells state."""
    allowed = {
        "pair": [pair.name],
        "relation": pair.relations,
        "head_type": [pair.head],
        "tail_type": [pair.tail],
    }
    tests = [
        pc.is_in(cells[role], pa.array([*values, None], pa.string())) for role, values in allowed.items()
    ]
    return np.all([to_mask(test) for test in tests], axis=0)


def _relation_numbers(pair: Pair, names: pa.Array, links: Rows) -> np.ndarray:
    if names.null_count and len(pair.relations) > 1:
        where = links.where(pc.index(names.is_null(), True).as_py())
        listed = ", ".join(map(repr, pair.relations[:12]))
        raise InputError(f"{where}: name the relation, as {pair.name!r} has several: {listed}")
    return pc.index_in(names, pa.array(pair.relations, pa.string())).fill_null(0).to_numpy()
