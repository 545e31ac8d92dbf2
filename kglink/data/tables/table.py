"""An open table, and the batches of rows that it gives."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from kglink.data.tables.cell_types import as_ids
from kglink.data.tables.format import Request
from kglink.errors import InputError, suggest


class EmptyError(InputError):
    """A file has no rows, and so no columns."""


@dataclass(frozen=True)
class Rows:
    """Rows of one file. `lines [n]` has the line, from 1, on which each starts; without lines, its row."""

    table: pa.Table
    lines: np.ndarray
    source: str = ""
    unit: str = "line"

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, column: str) -> pa.Array:
        return self.table[column].combine_chunks()

    def ids(self, column: str, name: str | None = None) -> pa.Array:
        """The cells of `column` as strings, null where blank. `name` is the column's name in the file."""
        return as_ids(self.table[column], f"{self.source}, column {name or column!r}")

    def take(self, rows: np.ndarray) -> "Rows":
        return replace(self, table=self.table.take(rows), lines=self.lines[rows])

    def filter(self, keep: np.ndarray) -> "Rows":
        """The rows where `keep [n]` is true."""
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def with_column(self, name: str, values: pa.Array) -> "Rows":
        """Replace the column `name`, or add it."""
        names = self.table.column_names
        if name in names:
            return replace(self, table=self.table.set_column(names.index(name), name, values))
        return replace(self, table=self.table.append_column(name, values))

    def where(self, row: int | np.integer) -> str:
        """The place of a row, to lead an error message."""
        return f"{self.source}, {self.unit} {self.lines[row]}"

    def cite(self, column: str, chosen: np.ndarray) -> Iterator[str]:
        """The places and cells of the `chosen` [n] rows, for a message."""
        for row in np.flatnonzero(chosen):
            yield f"{self.where(row)}: {str(self.table[column][row].as_py())[:80]!r}"


@dataclass
class Part:
    """One file of a table. `read` streams the named columns, and may add to `notes` as it ends."""

    name: str
    columns: list[str]
    read: Callable[[list[str]], Iterator[Rows]]
    has_header: bool = True
    notes: list[str] = field(default_factory=list)


class Table:
    """Rows under named columns, from one file or several. A table without a header has "1", "2" and so on."""

    def __init__(self, name: str, parts: Sequence[Part], request: Request) -> None:
        self.name, self.request = name, request
        self.columns, self.has_header = parts[0].columns, parts[0].has_header
        self._notes: list[str] = []
        self._names = set(self.columns)
        self._parts = [(part, _align(part, parts[0], request)) for part in parts]

    @property
    def notes(self) -> list[str]:
        """What was skipped or decided. Some of it is known only once the rows have been read."""
        of_parts = [note for part, _ in self._parts for note in part.notes]
        return list(dict.fromkeys(of_parts + self._notes))

    def note(self, message: str) -> None:
        self._notes.append(f"{self.name}: {message}")

    def column(self, name: str | int) -> str:
        """The real name of a column that is given in any letter case, or by its number from 1."""
        name = str(name)
        if name in self._names:  # Asked for each column of a wide table, so it must not go through them all.
            return name
        numbered = dict(zip(positions(len(self.columns)), self.columns, strict=True))
        found = _find(name, self.columns) or numbered.get(name)
        if found is not None:
            return found
        hint = suggest(name, self.columns)
        if not self.has_header:
            hint += f" It has no header; {self.request.setting('header')} can name its columns."
        raise InputError(f"{self.name}: no column {name!r}. {hint}")

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Rows]:
        """Stream the rows, with all columns or the given ones under their real names. No batch is empty."""
        wanted = list(dict.fromkeys(map(self.column, columns))) if columns else self.columns
        for part, own_names in self._parts:
            for rows in part.read([own_names[name] for name in wanted]):
                if len(rows):
                    yield replace(rows, table=rows.table.rename_columns(wanted))


def positions(width: int) -> list[str]:
    """The names of the columns of a table that has no header."""
    return [str(number) for number in range(1, width + 1)]


def name_columns(source: str, stored: list[str], request: Request) -> tuple[dict[str, str], bool]:
    """For a format that stores names: {name: stored name}, and whether the columns have real names."""
    given = request.format.header
    if isinstance(given, list):
        if not len(given) == len(set(given)) == len(stored):
            raise InputError(f"{source}: {request.setting('header')} must list {len(stored)} distinct names")
        return dict(zip(given, stored, strict=True)), True
    # pandas numbers the columns of a table without a header from 0.
    numbered = stored in (positions(len(stored)), ["0", *positions(len(stored) - 1)])
    return dict(zip(positions(len(stored)) if numbered else stored, stored, strict=True)), not numbered


def _find(name: str, columns: list[str]) -> str | None:
    if name in columns:
        return name
    alike = [column for column in columns if column.strip().casefold() == name.strip().casefold()]
    return alike[0] if len(alike) == 1 else None


def _align(part: Part, first: Part, request: Request) -> dict[str, str]:
    """For each column of the first file, its name in `part`."""
    if part.columns == first.columns:
        return {name: name for name in first.columns}
    names = {name: found for name in first.columns if (found := _find(name, part.columns))}
    if len(names) < len(first.columns) or sorted(names.values()) != sorted(part.columns):
        hint = "" if part.has_header == first.has_header else f" See {request.setting('header')}."
        raise InputError(
            f"{part.name}: its columns {part.columns} differ from those of {first.name}, "
            f"{first.columns}.{hint}"
        )
    return names
