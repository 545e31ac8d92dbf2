"""Cutting lines into cells, where double quotes may enclose delimiters and line breaks."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglink.data.tables.format import MAX_CELL
from kglink.data.tables.readers.text import Lines

OPENED = r' *"(?:[^"]|"")*'
QUOTED = OPENED + '" *'
# Unicode keeps these two characters out of all text, so they can stand in while a row is cut.
ESCAPES = {"\\\\": "\ufffe", '\\"': "\uffff"}


class QuoteError(Exception):
    """The row that starts on `line` cannot be read with quoting."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


def _matches(texts: pa.StringArray, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)


def _any(texts: pa.StringArray, pattern: str) -> bool:
    return bool(_matches(texts, pattern).any())


def _literal(delimiter: str) -> str:
    """The delimiter in a pattern of Arrow's."""
    return rf"\x{{{ord(delimiter):x}}}"


def hide_escapes(lines: Lines) -> Lines:
    """For a file in which a backslash keeps a quote from ending its cell. `split` undoes this."""
    for escape, stand_in in ESCAPES.items():
        lines = Lines(pc.replace_substring(lines.texts, escape, stand_in), lines.numbers)
    return lines


def is_well_quoted(batches: Iterable[Lines], delimiter: str) -> bool:
    try:
        return all(join_rows(batches, delimiter))
    except QuoteError:
        return False


def join_rows(batches: Iterable[Lines], delimiter: str) -> Iterator[Lines]:
    """Lines -> one text for each row, numbered by its first line. Raises `QuoteError`."""
    mark = _literal(delimiter)
    cell = rf'(?:{QUOTED}| *(?:[^" {mark}][^{mark}]*)?)'
    whole, unclosed = rf"^(?:{cell}{mark})*{cell}$", rf"^(?:{cell}{mark})*{OPENED}$"
    pieces: list[str] = []  # the lines so far of a row whose quote is open
    start = size = 0
    for texts, numbers in batches:
        if not pieces and _matches(texts, whole).all():
            yield Lines(texts, numbers)
            continue
        # A line inside a quoted cell reads like a line that starts with the opening quote.
        continued = pc.binary_join_element_wise('"', texts, "")
        ends = _matches(texts, whole), _matches(continued, whole)
        stays_open = _matches(texts, unclosed), _matches(continued, unclosed)
        rows, starts = [], []
        for place, text in enumerate(texts.to_pylist()):
            inside = bool(pieces)
            start, size = (start, size + len(text) + 1) if inside else (int(numbers[place]), 0)
            pieces.append(text)
            if ends[inside][place]:
                rows.append("\n".join(pieces))
                starts.append(start)
                pieces = []
            elif not stays_open[inside][place]:
                raise QuoteError(start, "a cell opens with a quote but does not end with the closing one")
            elif size > MAX_CELL:
                raise QuoteError(start, f"a quote is not closed within the limit of {MAX_CELL:,} characters")
        yield Lines(pa.array(rows, pa.string()), np.array(starts, np.int64))
    if pieces:
        raise QuoteError(start, "a quote opens and is never closed")


def split(rows: pa.StringArray, delimiter: str, quoting: bool | str) -> pa.ListArray:
    """Rows [n] -> their trimmed cells [n, any]."""
    if delimiter == " ":
        return pc.ascii_split_whitespace(pc.ascii_trim_whitespace(rows))
    if not quoting:
        cells = pc.split_pattern(rows, delimiter)
        return pa.ListArray.from_arrays(cells.offsets, pc.utf8_trim_whitespace(cells.values))
    cells = _split_quoted(rows, delimiter)
    values = pc.ascii_trim(cells.values, " ")
    inner = pc.replace_substring(pc.utf8_slice_codeunits(values, 1, -1), '""', '"')
    values = pc.if_else(pc.starts_with(values, '"'), inner, values)
    for escape, stand_in in ESCAPES.items() if quoting == "backslash" else ():
        values = pc.replace_substring(values, stand_in, escape[1])
    return pa.ListArray.from_arrays(cells.offsets, pc.utf8_trim_whitespace(values))


def _split_quoted(rows: pa.StringArray, delimiter: str) -> pa.ListArray:
    """Rows [n] -> cells [n, any] with their quotes still on."""
    mark = _literal(delimiter)
    simple = rf'(?: *"[^"{mark}]*" *|[^"{mark}]*)'
    if _matches(rows, rf"^(?:{simple}{mark})*{simple}$").all():
        return pc.split_pattern(rows, delimiter)
    # No text file that gets this far holds a NUL, so it can stand for the delimiters outside quotes.
    ended = pc.binary_join_element_wise(rows, delimiter, "")
    marked = pc.replace_substring_regex(ended, rf"({QUOTED}|[^{mark}]*){mark}", "\\1\0")
    return pc.split_pattern(pc.utf8_slice_codeunits(marked, 0, -1), "\0")


def has(lines: Lines, text: str) -> bool:
    return bool(pc.any(pc.match_substring(lines.texts, text)).as_py())


def is_quoted(batches: Iterable[Lines], delimiter: str) -> bool | None:
    """Whether a program quoted these lines, or quotes are just text; None if no cell opens with one."""
    mark = _literal(delimiter)
    any_quoted = needed = bare = False
    try:
        for rows, _ in join_rows(batches, delimiter):
            rows = rows.filter(pc.match_substring(rows, '"'))
            broken = rows.filter(pc.match_substring(rows, "\n"))
            widths = pc.list_value_length(_split_quoted(broken, delimiter)).to_pylist()
            for row, width in zip(broken.to_pylist(), widths, strict=True):
                # Two stray quotes can look like one cell. Then the lines that they join are rows already.
                if width > 1 and all(line.count(delimiter) == width - 1 for line in re.findall(".+", row)):
                    return False
            if needed:
                continue
            cells = _split_quoted(rows, delimiter).values
            any_quoted |= _any(rows, rf'(?:^|{mark}) *"')
            needed |= _any(cells, rf'(?s)^ *".*["\n{mark}].*" *$')
            bare |= _any(cells, '^ *[^" ].*"')
    except QuoteError:
        return False
    # A program that quotes cells does so for every cell that has a quote in it.
    return bool(needed or not bare) if any_quoted else None
