"""Finding what separates the cells of a text file."""

import re
from collections import Counter

from kglink.data.tables.compression import suffix
from kglink.data.tables.format import DELIMITERS, Request
from kglink.data.tables.names import is_id
from kglink.data.tables.readers.header import TITLE_ROWS, has_expected_names, has_usual_names
from kglink.data.tables.readers.text import Lines, TextFile
from kglink.errors import InputError

QUOTED_CELL = re.compile(r'(?<![^\n\t,;| ])"(?:[^"]|"")*+"(?![^\n\t,;| ])')
NAMES = {delimiter: name for name, delimiter in DELIMITERS.items()}


def find_delimiter(file: TextFile, sample: Lines, request: Request) -> str:
    """The delimiter that reveals a known header, or else the one that gives the most rows one width."""
    raw = "\n".join(sample.texts.to_pylist())
    lines = _filled(QUOTED_CELL.sub(lambda cell: re.sub(r"[\n\t,;| ]", "\0", cell[0][1:-1]), raw))
    options = ["\t", ",", ";", "|"]
    for delimiter in [*options, " "]:
        for line in lines[:TITLE_ROWS]:
            cells = [cell.replace("\0", " ").strip() for cell in _cells(line, delimiter)]
            named = has_expected_names(cells, request) or has_usual_names(cells)
            named |= request.kind == "entities" and delimiter != " " and line is lines[0] and is_id(cells[0])
            if named and len(cells) > 1 and (delimiter != " " or _regularity(lines, " ") == 1):
                return delimiter

    # Commas and spaces occur in text; a tab on most lines is there for one reason.
    if _regularity(lines, "\t") or _regularity(_filled(raw), "\t"):
        return "\t"
    if request.kind == "triples":
        options.append(" ")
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
    return line.split() if delimiter == " " else line.split(delimiter)


def _regularity(lines: list[str], delimiter: str) -> float:
    """The share of lines that have the commonest number of cells; 0 if most lines are a single cell."""
    widths = [width for line in lines if (width := len(_cells(line, delimiter))) > 1]
    if not widths or len(widths) < len(lines) / 2:
        return 0
    return Counter(widths).most_common(1)[0][1] / len(lines)
