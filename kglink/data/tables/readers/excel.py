"""Sheets of an xlsx workbook, whose cells are read as text."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from kglink.data.files.unpacking import open_file
from kglink.data.tables.cell_types import as_text
from kglink.data.tables.format import MAX_COLUMNS, MAX_LINE, Request
from kglink.data.tables.readers.grid import Cells, Grid
from kglink.data.tables.table import Part
from kglink.errors import InputError, suggest

BATCH_ROWS = 1000
MAX_ROWS = 1 << 20  # of the format


def open_excel(path: Path, request: Request) -> Part:
    _check_sizes(path)
    with _workbook(path) as workbook:
        title = _choose_sheet(workbook, path, request)
        name = f"{path}, sheet {title!r}" if len(workbook.worksheets) > 1 else str(path)
        rows = _rows(workbook[title], request.format.skip or 0)
        sample = list(islice(rows, BATCH_ROWS))
    # A sheet does not store the blank cells at the end of a row.
    width = max((len(row) for row, _ in sample), default=0)

    def padded(batch: list[tuple[list[str], int]]) -> Cells:
        rows = [row + [""] * (width - len(row)) for row, _ in batch]
        return Cells.of(rows, [number for _, number in batch])

    def cells() -> Iterator[Cells]:
        with _workbook(path) as workbook:
            rows = _rows(workbook[title], request.format.skip or 0)
            while batch := list(islice(rows, BATCH_ROWS)):
                yield padded(batch)

    return Grid(name, "row", padded(sample), cells, request).part()


def _check_sizes(path: Path) -> None:
    """openpyxl holds a whole row, and every shared text, before we see it. So their XML is measured first."""
    with open_file(path, "an xlsx workbook") as file, ZipFile(file) as workbook:
        for name in filter(re.compile(r"(?i)(sheet|strings).*\.xml$").search, workbook.namelist()):
            with workbook.open(name) as xml:
                size = cells = 0  # of the row or text that goes on in the next block
                while block := xml.read(1 << 16):
                    *ended, rest = re.split(rb"<(?:\w+:)?(?:row|si)\b", block)
                    size, cells = (0, 0) if ended else (size, cells)
                    size, cells = size + len(rest), cells + len(re.findall(rb"<(?:\w+:)?c\b", rest))
                    if size > MAX_LINE or cells > MAX_COLUMNS:
                        raise ValueError(
                            f"a row passes the limit of {MAX_LINE:,} bytes or {MAX_COLUMNS:,} columns"
                        )


@contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    from openpyxl import load_workbook

    with open_file(path, "an xlsx workbook") as file:
        with warnings.catch_warnings(action="ignore"):  # about styles, which are of no concern here
            workbook = load_workbook(file, read_only=True, data_only=True)
        with closing(workbook):
            yield workbook


def _choose_sheet(workbook: Any, path: Path, request: Request) -> str:
    titles = [sheet.title for sheet in workbook.worksheets]
    if (wanted := request.format.sheet) is not None:
        known = {str(number): title for number, title in enumerate(titles, 1)}
        known |= {title.casefold(): title for title in titles}
        if wanted.casefold() not in known:
            raise InputError(f"{path}: no sheet {wanted!r}. {suggest(wanted, titles)}")
        return known[wanted.casefold()]
    filled = [sheet.title for sheet in workbook.worksheets if any(_rows(sheet, 0))]
    if len(filled) > 1:
        raise InputError(f"{path}: it has the sheets {filled}. Choose one with {request.setting('sheet')}.")
    return (filled or titles)[0]


def _rows(sheet: Any, skip: int) -> Iterator[tuple[list[str], int]]:
    """The rows that are not blank, with their numbers."""
    sheet.reset_dimensions()  # Some programs record too small a size, and rows beyond it would be lost.
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if number > MAX_ROWS:
            raise ValueError(f"a sheet has at most {MAX_ROWS:,} rows")
        row = [_text(cell) for cell in cells]
        if number > skip and any(row):
            yield row, number


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    text = (as_text(value) or "").strip()
    # A format such as 00000 is how a sheet keeps the leading zeros of an id.
    if text.isdigit() and not isinstance(value, str) and re.fullmatch("0+", cell.number_format):
        return text.zfill(len(cell.number_format))
    return text
