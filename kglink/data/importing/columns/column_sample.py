"""What the first rows of a table hold, which is the evidence for every guess about its columns."""

import string
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import pyarrow as pa
import pyarrow.compute as pc

from kglink.data.store import is_list
from kglink.data.tables import Table
from kglink.data.tables.column_names import words
from kglink.data.values import cells, dates

# The first rows of a sorted file can mislead, so what looks unusual in few rows is judged again on many.
FEW_ROWS, MANY_ROWS = 10_000, 1_000_000
INDEX_NAMES = ("unnamed 0", "index", "level 0")


@dataclass(frozen=True)
class ColumnSample:
    """The `cells` of a column that are not blank, as text, from its first `rows` rows."""

    name: str
    cells: pa.Array
    rows: int

    @cached_property
    def values(self) -> pa.Array:
        return self.cells.unique()

    @property
    def distinct(self) -> int:
        return len(self.values)

    @property
    def repeats(self) -> bool:
        return 2 * self.distinct <= len(self.cells)

    def all_match(self, pattern: str) -> bool:
        """Whether there are values, and all fit `pattern`. Those such as `NA` do not count."""
        known = self.values.filter(pc.invert(pc.is_in(pc.utf8_lower(self.values), pa.array(cells.NO_NUMBER))))
        return bool(pc.all(pc.match_substring_regex(known, f"^({pattern})$", ignore_case=True)).as_py())

    @cached_property
    def is_whole(self) -> bool:
        return self.all_match(r"[-+]?\d+([.,]0*)?")

    @cached_property
    def is_numeric(self) -> bool:
        return self.all_match(r"[-+$€£]?[.,]?\d[\d.,]*(e[-+]?\d+)?%?")

    @cached_property
    def is_dates(self) -> bool:
        known = [value for value in self.values[:100].to_pylist() if not cells.is_missing(value)]
        return bool(known) and all(map(dates.is_date, known))

    @property
    def is_measure(self) -> bool:
        """Whether it holds what is hardly ever an id or a relation: fractions or dates."""
        return (self.is_numeric and not self.is_whole) or self.is_dates

    @cached_property
    def is_counter(self) -> bool:
        """Whether it numbers the rows, from 0 or from 1."""
        counts = (pa.array(range(start, start + self.rows)).cast(pa.string()) for start in (0, 1))
        return self.rows > 2 and self.distinct == self.rows and any(map(self.cells.equals, counts))

    @cached_property
    def has_digits(self) -> bool:
        return self.all_match(r".*\d.*")

    @cached_property
    def prefix(self) -> str:
        """What all values begin with, up to a number: `Q` for `Q42` and `Q47`."""
        lowest, highest = (value or "" for value in pc.min_max(self.values).as_py().values())
        common = takewhile(lambda letters: letters[0] == letters[1], zip(lowest, highest, strict=False))
        return "".join(letter for letter, _ in common).rstrip(string.digits)

    def shared(self, other: "ColumnSample") -> int:
        return pc.sum(pc.is_in(self.values, other.values), min_count=0).as_py()

    def overlap(self, other: "ColumnSample") -> float:
        """The share of the two columns' values that stand in both."""
        shared = self.shared(other)
        return shared / max(self.distinct + other.distinct - shared, 1)


def sample_columns(table: Table, names: Sequence[str], most: int) -> list[ColumnSample]:
    """Exactly the first `most` rows, as the size of a batch differs from format to format."""
    parts: dict[str, list[pa.Array]] = {name: [] for name in names}
    count = 0
    for rows in table.batches(names):
        for name in names:
            parts[name].append(_texts(rows[name][: most - count]))
        count = min(count + len(rows), most)
        if count == most:
            break
    texts = {name: pa.chunked_array(parts[name], pa.string()).combine_chunks() for name in names}
    return [ColumnSample(name, texts[name], count) for name in names]


def index_column(table: Table) -> str | None:
    """The first column, if it has the name that pandas and R give to row labels, and holds whole numbers."""
    first = table.columns[0]
    if table.has_header and (first == "1" or words(first) in INDEX_NAMES):
        return first if sample_columns(table, [first], FEW_ROWS)[0].is_whole else None
    return None


def _texts(column: pa.Array) -> pa.Array:
    if is_list(column.type):
        return _texts(column.flatten())
    try:
        texts = pc.utf8_trim_whitespace(column.cast(pa.string()))
    except pa.ArrowException:
        texts = pa.array(map(str, column.drop_null().to_pylist()), pa.string())
    return texts.filter(pc.not_equal(texts, ""))
