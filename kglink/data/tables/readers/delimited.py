"""TSV, CSV and their like."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from kglink.data.tables.format import Request
from kglink.data.tables.readers.delimiter import NAMES, find_delimiter
from kglink.data.tables.readers.grid import Cells, Grid
from kglink.data.tables.readers.quoting import QuoteError, is_quoted, join_rows, split
from kglink.data.tables.readers.text import Lines, TextFile, open_text
from kglink.data.tables.table import Part
from kglink.errors import InputError


def open_delimited(path: Path, request: Request) -> Part:
    file = open_text(path, request)
    sample = file.sample()
    delimiter = request.format.delimiter or find_delimiter(file, sample, request)
    quoting = _find_quoting(file, delimiter, request)

    def cut(batches: Iterable[Lines]) -> Iterator[Cells]:
        for rows, numbers in join_rows(batches, delimiter) if quoting else batches:
            yield Cells(split(rows, delimiter, quoting), numbers)

    def cells() -> Iterator[Cells]:
        try:
            yield from cut(file.lines())
        except QuoteError as error:
            hint = f"If quotes are ordinary text in this file, set {request.setting('quoting', 'false')}."
            raise InputError(f"{path}, line {error.line}: {error}. {hint}") from None

    first = None
    with suppress(QuoteError):  # The sample may end inside a cell; a real fault shows when the rows are read.
        first = next(cut([sample]))
    if first is None or not len(first.numbers):
        first = next((batch for batch in cells() if len(batch.numbers)), Cells.of([], []))

    advice = (
        f"Cells are separated by {NAMES.get(delimiter, repr(delimiter))}; see {request.setting('delimiter')}"
    )
    advice += f" and {request.setting('quoting')}." if file.has_quotes else "."
    return Grid(str(path), "line", first, cells, request, advice).part(file.notes)


def _find_quoting(file: TextFile, delimiter: str, request: Request) -> bool:
    if delimiter == " " and request.format.quoting:
        raise InputError(f"{request.setting('quoting')}: cells that spaces separate cannot be quoted")
    if delimiter == " " or not file.has_quotes:
        return False
    if request.format.quoting is not None:
        return request.format.quoting
    if delimiter in ",;":
        return True
    quoted = is_quoted(file.lines(), delimiter)
    if quoted is not None:
        reading = "enclose cells" if quoted else "are part of the text"
        file.notes.append(f"{file.path}: its quotes {reading}; {request.setting('quoting')} decides")
    return bool(quoted)
