"""From rows of text cells, as a delimited file or a sheet has them, to named columns."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglink.data.tables.format import MAX_CELL, MAX_COLUMNS, Request
from kglink.data.tables.readers.header import find_start, is_guess
from kglink.data.tables.table import EmptyError, Part, Rows, positions
from kglink.errors import InputError


class Cells(NamedTuple):
    """`rows [n, any]` of trimmed strings, and the `numbers [n]` of their lines."""

    rows: pa.ListArray
    numbers: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[Sequence[str]], numbers: Sequence[int]) -> "Cells":
        return cls(pa.array(rows, pa.list_(pa.string())), np.array(numbers, np.int64))


class Grid:
    """Finds the header in `sample` and holds every row of `cells()` to it. `advice` is for a bad row."""

    def __init__(
        self,
        name: str,
        unit: str,
        sample: Cells,
        cells: Callable[[], Iterator[Cells]],
        request: Request,
        advice: str = "",
        notes: list[str] | None = None,
    ) -> None:
        self.name, self.unit, self.cells, self.request, self.advice = name, unit, cells, request, advice
        self.notes = [] if notes is None else notes
        self._check_sizes(sample)
        listed = zip(sample.rows.to_pylist(), sample.numbers.tolist(), strict=True)
        filled = [(row, number) for row, number in listed if any(row)]
        if not filled:
            raise EmptyError(f"{name}: there are no rows" + (" below `skip`" if request.format.skip else ""))
        rows, numbers = zip(*filled, strict=True)
        place, is_header = find_start(rows, numbers, request)
        self._note_start(rows, numbers, place, is_header)
        self.has_header = bool(is_header) or isinstance(request.format.header, list)
        self.first_line = numbers[place] + bool(is_header)
        self.places = self._name_columns(rows[place:], numbers[place], bool(is_header))
        self.width = max(self.places.values()) + 1

    def part(self) -> Part:
        return Part(self.name, list(self.places), self.read, self.has_header, self.notes)

    def read(self, columns: list[str]) -> Iterator[Rows]:
        repeats = 0
        for cells in self.cells():
            self._check_sizes(cells)
            if self.request.format.short_rows:
                rows = [row + [""] * (self.width - len(row)) for row in cells.rows.to_pylist()]
                cells = Cells.of(rows, cells.numbers.tolist())
            starts, numbers = self._whole_rows(cells)
            values = cells.rows.values
            if self.has_header and len(self.places) > 1:
                repeated = self._repeated_headers(values, starts)
                starts, numbers = np.delete(starts, repeated), np.delete(numbers, repeated)
                repeats += len(repeated)
            table = pa.table({name: values.take(starts + self.places[name]) for name in columns})
            yield Rows(table, numbers, self.name, self.unit)
        if repeats:
            self.notes.append(f"{self.name}: skipped {repeats:,} row(s) that repeat the header")

    def _note_start(
        self, rows: Sequence[list[str]], numbers: Sequence[int], place: int, is_header: bool | None
    ) -> None:
        setting, where = self.request.setting, f"{self.name}, {self.unit} {numbers[place]}"
        if place:
            self.notes.append(
                f"{where}: the table starts here; skipped {place} row(s) above, from {_show(rows[0])}; "
                f"{setting('skip')} decides"
            )
        first = f"{where}: {_show(rows[place])} is read as"
        if is_header is None:
            self.notes.append(f"{first} data; if it is a header, set {setting('header', 'true')}")
        elif is_header and self.request.format.header is None and is_guess(rows[place], self.request):
            self.notes.append(f"{first} a header; if it is data, set {setting('header', 'false')}")

    def _name_columns(self, rows: Sequence[list[str]], line: int, is_header: bool) -> dict[str, int]:
        """Each column's place in a row. A margin, which has neither a name nor values, is no column."""
        given = self.request.format.header
        if isinstance(given, list):
            names = dict(enumerate(given))
        else:
            width = len(rows[0]) if is_header else Counter(map(len, rows)).most_common(1)[0][0]
            used = [at for at in range(width) if any(at < len(row) and row[at] for row in rows)]
            if used and not is_header:  # A column's number is its place, whatever the others hold.
                used = list(range(used[0], used[-1] + 1))
            numbered = zip(used, positions(len(used)), strict=True)
            names = {
                at: (is_header and " ".join(rows[0][at].split("\n"))) or number for at, number in numbered
            }
        places = {name: at for at, name in names.items()}
        if len(places) < len(names) or not places:
            twice = [name for name, count in Counter(names.values()).items() if count > 1]
            problem = f"two columns are named {twice[0]!r}" if twice else "found no columns"
            header, skip = map(self.request.setting, ("header", "skip"))
            raise self._error(line, f"{problem}. {header} can list other names, with {skip}.")
        return places

    def _check_sizes(self, cells: Cells) -> None:
        offsets, values = cells.rows.offsets.to_numpy(), cells.rows.values
        if (wide := np.diff(offsets) > MAX_COLUMNS).any():
            raise self._error(cells.numbers[wide.argmax()], f"more than the limit of {MAX_COLUMNS:,} columns")
        # Bytes are free to count, and no text has more characters than bytes.
        if (pc.max(pc.binary_length(values)).as_py() or 0) > MAX_CELL:
            for cell in np.flatnonzero(pc.utf8_length(values).to_numpy() > MAX_CELL):
                line = cells.numbers[np.searchsorted(offsets, cell, side="right") - 1]
                raise self._error(line, f"a cell is longer than the limit of {MAX_CELL:,} characters")

    def _whole_rows(self, cells: Cells) -> tuple[np.ndarray, np.ndarray]:
        """The first cell's place and the line of each row of data, which must fit the columns."""
        offsets = cells.rows.offsets.to_numpy()
        is_filled = pc.binary_length(cells.rows.values).to_numpy() > 0
        filled = np.diff(np.concatenate([[0], np.cumsum(is_filled)])[offsets])
        keep = (filled > 0) & (cells.numbers >= self.first_line)
        starts, widths, numbers = offsets[:-1][keep], np.diff(offsets)[keep], cells.numbers[keep]
        bad = widths < self.width
        if not bad.any() and (widths > len(self.places)).any():
            bad = sum(is_filled[starts + place].astype(int) for place in self.places.values()) < filled[keep]
        if bad.any():
            row = bad.argmax()
            found = cells.rows.values[starts[row] : starts[row] + widths[row]].to_pylist()
            problem = f"expected {self.width} cell(s) but found {len(found)}: {_show(found)}"
            if len(found) == self.width:
                problem = f"a value stands in a column that is otherwise empty: {_show(found)}"
            if numbers[row] == self.first_line and not self.has_header:
                problem += f". If this is a title, set {self.request.setting('skip', numbers[row])}"
            elif self.has_header and 1 < len(found) < self.width:
                setting = self.request.setting("short_rows", "true")
                problem += f". If rows leave out blank cells at their end, set {setting}"
            raise self._error(numbers[row], f"{problem}. {self.advice}".strip())
        return starts, numbers

    def _repeated_headers(self, values: pa.StringArray, starts: np.ndarray) -> np.ndarray:
        """The rows that say the columns' names again, as when files were joined end to end."""
        rows = np.arange(len(starts))
        for name, place in self.places.items():
            rows = rows[pc.equal(values.take(starts[rows] + place), name).to_numpy(zero_copy_only=False)]
            if not len(rows):
                break
        return rows

    def _error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.name}, {self.unit} {line}: {problem}")


def _show(row: Sequence[str]) -> str:
    text = repr(list(row[:8]))
    return text if len(text) <= 100 and len(row) <= 8 else text[:100].removesuffix("]") + " ...]"
