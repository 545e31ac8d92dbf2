"""Reading a column of times, batch by batch."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglink.data.importing.conditions import PLAIN_NUMBER, cell_texts
from kglink.data.importing.selection import select
from kglink.data.tables import Rows, Table
from kglink.data.values import cells, dates
from kglink.data.values.times import EXACT_BELOW, time_of
from kglink.errors import InputError
from kglink.schema import TimeKind


@dataclass
class TimeColumn:
    """What the cells so far have shown. It holds for all tables of a pair, as a small one may not tell."""

    kind: TimeKind | None = None
    decimal: cells.DecimalMark | None = None
    day_first: bool | None = None

    def read(self, rows: Rows, table: Table, name: str, blank: float | None = None) -> np.ndarray:
        """The `time` [n] of `rows`, which `table` calls `name`. A blank cell is `blank`, or an error."""
        try:
            return self._read(rows, name, blank)
        except InputError:
            # Later rows, or those that `where` leaves out, may tell how the column is written.
            for others in select(table, [name]):
                self._learn_spelling(_texts(others, name).drop_null().unique())
            return self._read(rows, name, blank)

    def _read(self, rows: Rows, name: str, blank: float | None) -> np.ndarray:
        encoded = _texts(rows, "time").dictionary_encode()
        texts, places = encoded.dictionary, encoded.indices.fill_null(-1).to_numpy()

        def refuse(place: int, problem: str) -> InputError:
            row = int(np.argmax(places == place))
            cell = "" if place < 0 else f" {texts[place].as_py()!r:.80}"
            return InputError(f"{rows.where(row)}: the time{cell} in column {name!r} {problem}.")

        if blank is None and (places < 0).any():
            raise refuse(-1, "is blank. Every link needs one; a range in `where` leaves such rows out")
        self._learn_spelling(texts)
        times = self._at_once(texts)
        if times is None:
            times = np.empty(len(texts))
            for place, text in enumerate(texts.to_pylist()):
                try:
                    times[place] = self._one(text)
                except ValueError as error:
                    raise refuse(place, str(error)) from None
        return np.append(times, np.nan if blank is None else blank)[places]

    def _one(self, text: str) -> float:
        kind, time = time_of(text, self.decimal, self.day_first)
        self.kind = self.kind or kind
        if kind != self.kind:
            raise ValueError(f"is a {kind.removesuffix('s')}, but the other times are {self.kind}")
        return time

    def _learn_spelling(self, texts: pa.Array) -> None:
        if self.day_first is None:
            self.day_first = dates.day_first(_matching(texts, r"^\d\d?[-/.]\d\d?[-/.]").to_pylist())
        if self.decimal is None:
            marked = (text.as_py() for text in _matching(texts, r"^[-+]?[\d.,]*[.,]\d*$"))
            telling = (found for text in marked if len(found := cells.readings(text)) == 1)
            self.decimal = next((mark for found in telling for mark in found), None)

    def _at_once(self, texts: pa.Array) -> np.ndarray | None:
        """Arrow reads plain numbers and ISO dates a hundred times as fast as Python, to the same values."""
        if not len(texts):
            return np.empty(0)
        if self.kind != "dates" and self.decimal != "," and len(_matching(texts, PLAIN_NUMBER)) == len(texts):
            times = texts.cast(pa.float64()).to_numpy()
            if (abs(times) < EXACT_BELOW).all():
                self.kind = "numbers"
                return times + 0.0
        elif self.kind != "numbers":
            for zone in (None, "UTC"):
                with suppress(pa.ArrowInvalid):
                    microseconds = texts.cast(pa.timestamp("us", zone)).cast(pa.int64()).to_numpy()
                    self.kind = "dates"
                    return microseconds / 1e6 / dates.DAY_SECONDS
        return None


def _texts(rows: Rows, column: str) -> pa.Array:
    """The cells as text, null where blank, so that a typed time and a written one read the same."""
    values = rows[column]
    if pa.types.is_timestamp(values.type):
        values = values.cast(pa.timestamp("us"), safe=False)  # A stored timestamp with a zone is in UTC.
    elif pa.types.is_floating(values.type):
        # Arrow would write 1.5e+12, and a float32 with only the digits that tell it from its neighbours.
        values = pa.array(values.to_numpy(zero_copy_only=False).astype(np.float64), from_pandas=True)
        with suppress(pa.ArrowInvalid):
            values = values.cast(pa.int64())
    return cell_texts(rows.with_column(column, values), column)


def _matching(texts: pa.Array, pattern: str) -> pa.Array:
    return texts.filter(pc.match_substring_regex(texts, pattern))
