"""Finding where a table starts, and whether its first row names the columns."""

import re
from collections import Counter
from collections.abc import Sequence

from kglink.data.tables.column_names import find_triple, is_attribute, is_id, is_relation
from kglink.data.tables.format import Request

TITLE_ROWS = 30  # at most this many rows stand above a header
MISSING = {"", "na", "n/a", "nan", "null", "none", "-", "?"}

Row = Sequence[str]


def has_expected_names(row: Row, request: Request) -> bool:
    expected = _expected(request)
    return bool(expected) and expected <= {cell.casefold() for cell in row}


def has_usual_names(row: Row) -> bool:
    places = find_triple(row)
    # Single letters are ids in many a small graph, so they count only as `h r t` or `s p o`.
    return places is not None and (len(row[places[0]]) > 1 or "".join(sorted(row)).lower() in ("hrt", "ops"))


def is_guess(header: Row, request: Request) -> bool:
    """Whether a row was taken for a header by its looks alone, which the user should hear of."""
    named = request.kind == "entities" and any(map(is_attribute, header))
    return not (named or has_expected_names(header, request) or has_usual_names(header))


def find_start(rows: Sequence[Row], numbers: Sequence[int], request: Request) -> tuple[int, bool | None]:
    """The place of the table's first row, and whether it is a header; None when nothing tells.

    `rows` are a file's first rows that are not blank, and `numbers` their lines.
    """
    header = request.format.header
    stated = None if header is None else header is True
    if request.format.skip is not None:
        return 0, _is_header(rows, request) if stated is None else stated

    filled = [sum(map(bool, row)) for row in rows]
    # The commonest number of filled cells, other than the one cell of a title; but a list has only one.
    usual = max(Counter(filled).items(), key=lambda item: (item[0] > 1, item[1], item[0]))[0]
    if filled.count(1) > max(TITLE_ROWS, len(rows) / 2):
        usual = 1
    top = range(min(len(rows), TITLE_ROWS))
    after_gap = [place > 0 and numbers[place] > numbers[place - 1] + 1 for place in top]
    comments = next((place for place in top if not _is_comment(rows[place], request)), 0)
    # A title fills fewer cells than a row does.
    first = next((place for place in top[comments:] if filled[place] >= max(min(usual, 2), usual * 0.7)), 0)

    if stated is None and _is_numbered(rows):
        return 1, False
    if stated is not False and _is_indexed(rows):
        return 0, True
    if stated is not False:
        for place in top:
            plausible = place <= first or after_gap[place]
            if filled[place] >= min(usual, 2) and (
                has_expected_names(rows[place], request) or (plausible and _is_usual_header(rows[place:]))
            ):
                return place, True
    is_header = _is_header(rows[first:], request) if stated is None else stated
    if is_header:
        return first, True
    # With no header below it, a short row is more likely a broken one, unless a blank line sets it apart.
    set_apart = after_gap[first] and all(count == 1 for count in filled[comments:first])
    return first if set_apart else comments, is_header


def _expected(request: Request) -> set[str]:
    return {name.strip().casefold() for name in request.expect if not name.isdigit()}


def _is_comment(row: Row, request: Request) -> bool:
    if row[0] == "#" and request.kind == "entities":  # the name of a column of row numbers
        return not any(row[1:])
    return bool(re.match(r"[#%](\s|$)", row[0])) or (row[0].startswith("#") and not any(row[1:]))


def _is_numbered(rows: Sequence[Row]) -> bool:
    """pandas heads the columns of a frame without names 0, 1, 2. Above numbers only, that may be a triple."""
    first = rows[0][1:] if rows[0][0] == "" else rows[0]
    if len(rows) < 2 or len(first) < 2 or list(first) != [str(place) for place in range(len(first))]:
        return False
    has_words = (not any(map(str.isdigit, column)) for column in zip(*rows[1:], strict=False))
    return rows[0][0] == "" or any(has_words)


def _is_indexed(rows: Sequence[Row]) -> bool:
    """pandas and R write a column of row numbers, which has no name in the header."""
    names, body = rows[0][1:], rows[1:]
    if rows[0][0] not in ("", "Unnamed: 0") or len(names) < 2 or not all(names) or not body:
        return False
    is_new = set(names).isdisjoint(cell for row in body for cell in row)
    return is_new and not any(map(str.isdigit, names)) and all(row[0].isdigit() for row in body)


def _is_usual_header(rows: Sequence[Row]) -> bool:
    """In a graph of words `head part_of tail` is a triple, which shows when its relation is used again."""
    first = rows[0]
    could_be_triple = find_triple(first) in ((0, None, 2), (2, None, 0)) or list(first) == ["h", "r", "t"]
    if could_be_triple and first[1] and any(row[1:2] == first[1:2] and row != first for row in rows):
        return False
    return has_usual_names(first)


def _is_header(rows: Sequence[Row], request: Request) -> bool | None:
    """Weigh the first row against the rows below it."""
    first, body = rows[0], [row for row in rows[1:] if row != rows[0]]
    if _expected(request) & {cell.casefold() for cell in first} or _is_usual_header(rows):
        return True
    columns = [[row[place] for row in body if place < len(row)] for place in range(len(first))]
    if request.kind == "entities" and is_id(first[0]):
        return True
    if len(first) > 2 and list(first) == [str(place) for place in range(len(first))]:
        return None

    everywhere = {cell for row in body for cell in row}
    unlike = 0
    for cell, column in zip(first, columns, strict=True):
        values = [value for value in column if value.casefold() not in MISSING]
        # A long list of names may well hold the word "name" itself.
        if cell.casefold() in MISSING or (request.kind == "entities" and is_attribute(cell)):
            continue
        recurs = request.kind == "triples" and cell in everywhere
        if recurs or len(cell) > 80 or _shape(cell) in map(_shape, values):
            return False
        if len(values) > 1 and not _has_digit(cell) and all(map(_has_digit, values)):
            unlike += 1
    named = [is_attribute(cell) for cell in first if cell]
    familiar = any(named) if request.kind == "entities" else all(named) or any(map(is_relation, first))
    if unlike or familiar or _expected(request):
        return True
    return False if any(cell.replace(".", "").isdigit() for cell in first) else None


def _shape(cell: str) -> str:
    """`Q42` and `Q7` have one shape."""
    return re.sub(r"\d+", "0", cell[:200])


def _has_digit(cell: str) -> bool:
    return re.search(r"\d", cell) is not None
