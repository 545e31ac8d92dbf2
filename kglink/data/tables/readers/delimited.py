"""TSV, CSV and their like, and finding what separates their cells."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Literal

from kglink.data.files.unpacking import suffix
from kglink.data.tables.column_names import is_id
from kglink.data.tables.format import DELIMITERS, MAX_COLUMNS, Request
from kglink.data.tables.readers.grid import Cells, Grid
from kglink.data.tables.readers.header import TITLE_ROWS, has_expected_names, has_usual_names
from kglink.data.tables.readers.quoting import (
    QuoteError,
    has,
    hide_escapes,
    is_quoted,
    is_well_quoted,
    join_rows,
    split,
)
from kglink.data.tables.readers.text import Lines, TextFile
from kglink.data.tables.table import Part
from kglink.errors import InputError

QUOTED_CELL = re.compile(r'(?<![^\n\t,;| ])"(?:[^"]|"")*+"(?![^\n\t,;| ])')
MAX_NAME = 1000  # characters of a cell that are looked at for a column's name
NAMES = {delimiter: name for name, delimiter in DELIMITERS.items()}


def open_delimited(path: Path, request: Request) -> Part:
    file = TextFile(path, request)
    sample = file.sample()
    delimiter = request.format.delimiter or _find_delimiter(file, sample, request)
    quoting = request.format.quoting
    if delimiter in (" ", "::") and quoting:
        raise InputError(f"{request.setting('quoting')}: cells that {delimiter!r} separates cannot be quoted")
    is_settled = delimiter in (" ", "::") or quoting in (False, "backslash")

    def cut(batches: Iterator[Lines]) -> Iterator[Cells]:
        nonlocal quoting, is_settled
        for lines in batches:
            # Nothing depends on what quotes mean until there is one, so most files are read in one pass.
            if not is_settled and has(lines, '"'):
                quoting, is_settled = _find_quoting(file, lines, delimiter), True
            if not (is_settled and quoting):
                yield Cells(split(lines.texts, delimiter, False), lines.numbers)
                continue
            rest = chain([lines], batches)
            for rows, numbers in join_rows(
                map(hide_escapes, rest) if quoting == "backslash" else rest, delimiter
            ):
                yield Cells(split(rows, delimiter, quoting), numbers)

    def cells() -> Iterator[Cells]:
        try:
            yield from cut(file.lines())
        except QuoteError as error:
            hint = f"If quotes are ordinary text in this file, set {request.setting('quoting', 'false')}"
            hint += f"; if backslashes escape them, {request.setting('quoting', 'backslash')}."
            raise InputError(f"{path}, line {error.line}: {error}. {hint}") from None

    first = None
    with suppress(QuoteError):  # The sample may end inside a cell; a real fault shows when the rows are read.
        first = next(cut(iter([sample])))
    if first is None or not len(first.numbers):
        first = next((batch for batch in cells() if len(batch.numbers)), Cells.of([], []))

    separator = NAMES.get(delimiter, repr(delimiter))
    advice = f"Cells are separated by {separator}; see {request.setting('delimiter')}"
    advice += f" and {request.setting('quoting')}." if has(sample, '"') else "."
    return Grid(str(path), "line", first, cells, request, advice, file.notes).part()


def _find_quoting(file: TextFile, first: Lines, delimiter: str) -> bool | Literal["backslash"]:
    """By all of the file, or for a stream by the `first` lines that have a quote."""
    request = file.request

    def batches() -> Iterable[Lines]:
        return [first] if request.streaming else file.lines()

    if request.format.quoting or delimiter in ",;":
        # A cell such as "C:\\" is well quoted, so backslashes escape quotes only where nothing else fits.
        if any(has(lines, '\\"') for lines in batches()) and not is_well_quoted(batches(), delimiter):
            return "backslash" if is_well_quoted(map(hide_escapes, batches()), delimiter) else True
        return True
    quoted = is_quoted(batches(), delimiter)
    if quoted is not None:
        reading = "enclose cells" if quoted else "are part of the text"
        file.notes.append(f"{file.path}: its quotes {reading}; {request.setting('quoting')} decides")
    return bool(quoted)


def _find_delimiter(file: TextFile, sample: Lines, request: Request) -> str:
    """The delimiter that reveals a known header, or else the one that gives the most rows one width."""
    raw = "\n".join(sample.texts.to_pylist())
    lines = _filled(QUOTED_CELL.sub(lambda cell: re.sub(r"[\n\t,;| ]", "\0", cell[0][1:-1]), raw))
    options = ["\t", ",", ";", "|"]
    for delimiter in [*options, " "]:
        for line in lines[:TITLE_ROWS]:
            cells = [cell[:MAX_NAME].replace("\0", " ").strip() for cell in _cells(line, delimiter)]
            if not 1 < len(cells) <= MAX_COLUMNS:
                continue
            named = has_expected_names(cells, request) or has_usual_names(cells)
            named |= request.kind == "entities" and delimiter != " " and line is lines[0] and is_id(cells[0])
            if named and (delimiter != " " or _regularity(lines, " ") == 1):
                return delimiter

    # Commas and spaces occur in text; a tab on most lines is there for one reason.
    if _regularity(lines, "\t") or _regularity(_filled(raw), "\t"):
        return "\t"
    if request.kind == "triples":
        options.append(" ")
    # Many ids have `::` in them, so it separates cells only where nothing else does as well.
    is_even = _regularity(lines, "::") == 1 > max(_regularity(lines, mark) for mark in options)
    if is_even and (request.kind == "triples" or suffix(file.path) == ".dat"):
        return "::"
    scores = {delimiter: _regularity(lines, delimiter) for delimiter in options}
    best = [delimiter for delimiter in options if scores[delimiter] == max(scores.values()) > 0]
    if len(best) > 1 and " " in best:
        best.remove(" ")
    if len(best) > 1 and "," in best and not any(re.search(r"(?<!\d),|,(?!\d)", line) for line in lines):
        best.remove(",")  # decimal commas
    if len(best) > 1:
        raise InputError(
            f"{file.path}: its cells could be separated by {' or by '.join(NAMES[mark] for mark in best)}. "
            f"Say which, as in {request.setting('delimiter', NAMES[best[0]])}."
        )
    return best[0] if best else "," if suffix(file.path) == ".csv" else "\t"


def _filled(text: str) -> list[str]:
    """The lines that are neither blank nor, at the top, comments."""
    lines = [line for line in text.split("\n") if line.strip()]
    return lines[next((place for place, line in enumerate(lines) if not line.startswith("# ")), 0) :]


def _cells(line: str, delimiter: str) -> list[str]:
    return line.split(None if delimiter == " " else delimiter, MAX_COLUMNS)


def _regularity(lines: list[str], delimiter: str) -> float:
    """The share of lines that have the commonest number of cells; 0 if most lines are a single cell."""
    widths = [width for line in lines if (width := len(_cells(line, delimiter))) > 1]
    if not widths or len(widths) < len(lines) / 2:
        return 0
    return Counter(widths).most_common(1)[0][1] / len(lines)
