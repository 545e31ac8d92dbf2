"""The entities of one type: their ids, names and columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglink.data.finding.directory import Directory
from kglink.data.finding.whole_cells import UNKNOWN, scan
from kglink.errors import InputError, suggest


@dataclass(frozen=True)
class Entities:
    """Consecutive entities of one type, from number `start` on. An entity's number is its global id.

    `table` is memory-mapped where it comes from a store. `degree` counts each entity's training triples.
    `link_columns` state the entities' links or their type, so reading them would reveal answers.
    """

    type: str
    table: pa.Table
    id_column: str
    degree: np.ndarray
    name_column: str | None = None
    source: str = ""
    start: int = 0
    link_columns: tuple[str, ...] = ()
    has_all_columns: bool = True  # A saved model keeps only those that it reads.
    directory: Directory | None = field(default=None, init=False, compare=False, repr=False)

    def __len__(self) -> int:
        return self.table.num_rows

    @property
    def index(self) -> np.ndarray:
        """The entities' numbers [n]."""
        return np.arange(self.start, self.start + len(self))

    @property
    def ids(self) -> pa.ChunkedArray:
        """Each entity's id, as text. An entity's number is its place here."""
        return self.table[self.id_column]

    @property
    def columns(self) -> list[str]:
        """What an encoder reads by default: all but the id and `link_columns`, or else the id."""
        left_out = (self.id_column, *self.link_columns)
        return [name for name in self.table.column_names if name not in left_out] or [self.id_column]

    def slice(self, start: int, length: int) -> "Entities":
        table, degree = self.table.slice(start, length), self.degree[start : start + length]
        return replace(self, table=table, degree=degree, start=self.start + start)

    def take(self, rows: np.ndarray) -> "Entities":
        """A few of the entities, for their columns. Arrow's own `take` would first copy the whole table."""
        table = pa.concat_tables([self.table.slice(0, 0), *(self.table.slice(row, 1) for row in rows)])
        return replace(self, table=table.combine_chunks(), degree=self.degree[rows])

    def column(self, name: str) -> pa.ChunkedArray:
        """The column of that name, in any letter case. Cells of a text file are strings."""
        return self.table[self.spell(name)]

    def spell(self, name: str) -> str:
        """The name of a column, given in any letter case, as the table spells it."""
        if self.table.schema.get_field_index(name) >= 0:  # Listing the names is slow in a wide table.
            return name
        names = self.table.column_names
        for found in (other for other in names if other.casefold() == name.casefold()):
            return found
        where = self.source or f"entities.{self.type}"
        raise InputError(f"{where}: no column {name!r}. {suggest(name, names)}")

    def texts(self, columns: Sequence[str], separator: str = " ") -> list[str]:
        """Each entity's cells in `columns`, joined; blank cells are left out."""
        cells = [map(_text, self.column(name).to_pylist()) for name in columns]
        return [separator.join(filter(None, row)) for row in zip(*cells, strict=True)]

    def where(self, row: int) -> str:
        """The place of the entity in `row`, to lead an error message."""
        return f"{self.source or f'entities.{self.type}'}, id {self.ids[row].as_py()!r}"

    def find(self, ids: pa.Array | pa.ChunkedArray) -> np.ndarray:
        """String ids [m] -> their entities' numbers [m], -1 where there is none."""
        rows = pc.index_in(ids, value_set=self.ids).fill_null(-1).to_numpy().astype(np.int64)
        return np.where(rows < 0, -1, rows + self.start)

    def identify(self, words: pa.Array, by_name: bool = True) -> np.ndarray:
        """Ids or names [m] -> numbers [m], or UNKNOWN or AMBIGUOUS. An id wins over a name.

        Without a `directory` it scans the memory-mapped ids once, which is faster than indexing millions.
        """
        find = self.directory.find if self.directory else scan
        rows = find(self.ids, words, False)
        is_open = (rows == UNKNOWN) & words.is_valid().to_numpy(zero_copy_only=False)
        if by_name and self.name_column and is_open.any():
            rows[is_open] = find(self.table[self.name_column], words.filter(is_open), True)
        return np.where(rows < 0, rows, rows + self.start)

    @property
    def ids_and_names(self) -> pa.Table:
        return self.table.select([self.id_column, *filter(None, [self.name_column])])

    def keep_directory(self) -> None:
        """Index the ids and names, for a program that will look up many. Grown entities inherit it."""
        object.__setattr__(self, "directory", Directory(self.ids_and_names, self.degree))

    def blank_rows(self, ids: Sequence[str]) -> pa.Table:
        """A table of new entities with these ids, and nothing in their other cells."""
        cells = {field.name: pa.nulls(len(ids), field.type) for field in self.table.schema}
        return pa.table(cells | {self.id_column: pa.array(ids, pa.string())})

    def grown_to(self, table: pa.Table) -> "Entities":
        """These entities and those that follow them in `table`, which have no training triples."""
        grown = object.__new__(_Grown)
        vars(grown).update(vars(self), table=table, old_degree=self.degree)
        del vars(grown)["degree"]
        return grown


class _Grown(Entities):
    """Adding a few entities should not copy the degrees of millions, so that waits until they are read."""

    old_degree: np.ndarray

    @cached_property
    def degree(self) -> np.ndarray:
        return np.pad(self.old_degree, (0, len(self) - len(self.old_degree)))


def _text(cell: object) -> str:
    if isinstance(cell, list):
        return ", ".join(map(_text, cell))
    return "" if cell is None else str(cell)
