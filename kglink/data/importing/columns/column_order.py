"""In which order three columns hold the head, the relation and the tail, by the evidence of their cells.

Heads and tails are mostly drawn from the same ids, and relations from a few others.
"""

from typing import NamedTuple

from kglink.data.importing.columns.column_sample import ColumnSample
from kglink.data.tables.column_names import is_id

# By how much two columns must overlap more than any other two, to be plainly the ends of the links.
PLAIN_MARGIN = 0.3
# A middle column is not doubted with fewer values than the first of these, nor refused with fewer than the
# second. With more than the third, it may well hold entities.
FEW, SEVERAL, MANY = 4, 10, 100
GRADES = 20  # So many different numbers, such as ratings, serve well as relations.


class Roles(NamedTuple):
    head: str
    relation: str | None
    tail: str

    @property
    def stated(self) -> dict[str, str]:
        return {role: name for role, name in self._asdict().items() if name is not None}


class Guess(NamedTuple):
    """The `readings` that may be right, and the `reason`. Of several, the usual one may be `plausible`."""

    readings: list[Roles]
    reason: str = ""
    plausible: bool = False


def guess_order(first: ColumnSample, middle: ColumnSample, last: ColumnSample) -> Guess:
    usual = Roles(first.name, middle.name, last.name)
    if last.all_match(r"\{\}|\{['\"].*"):  # NetworkX writes a link's attributes like this.
        return Guess([Roles(first.name, None, middle.name)], f"{last.name!r} holds attributes of the links")

    # The middle column may be an end, together with the `end` beside it. The rarer `other` is tried first.
    orders = sorted([(first, last), (last, first)], key=lambda order: order[1].distinct)
    for end, other in orders:
        if _are_plainly_ends(middle, end, other):
            readings = _readings(first, middle, last, other)
            # Small numbers overlap by chance, so the usual order stays possible.
            is_sure = len(readings) == 1 and not (end.is_whole and other.is_whole)
            reason = f"the columns {readings[0].head!r} and {readings[0].tail!r} hold the same ids"
            return Guess(readings if is_sure else [*readings, usual], reason)

    looks_usual = middle.distinct < FEW or first.overlap(last) >= 0.5 or _are_alike(first, last, middle)
    reasons = ((end, other, _doubt(middle, end, other, other is last)) for end, other in orders)
    doubts = [] if looks_usual else [(end, other, why) for end, other, why in reasons if why]
    readings = [roles for _, other, _ in doubts for roles in _readings(first, middle, last, other)]
    relations = f"{middle.name!r} would give {middle.distinct:,} relations"
    if _is_measured(first, middle, last):
        without = Roles(first.name, None, last.name)
        plausible = middle.repeats and middle.distinct <= MANY
        return Guess([without, *readings, usual], f"{relations}, and holds only numbers or dates", plausible)
    if not doubts:
        return Guess([usual])
    end, other, why = doubts[0]
    is_like_ratings = other is last and middle.is_whole
    plausible = not (is_like_ratings or _holds_entities(middle, end, other))
    return Guess([*readings, usual], f"{relations}, and {why}", plausible)


def _is_measured(first: ColumnSample, middle: ColumnSample, last: ColumnSample) -> bool:
    """Whether the middle column may be a weight or a time, which says something about each link."""
    if middle.distinct <= GRADES or first.is_measure or last.is_measure:
        return False
    return middle.is_measure or (middle.is_whole and middle.distinct > MANY and not middle.repeats)


def _are_plainly_ends(one: ColumnSample, two: ColumnSample, other: ColumnSample) -> bool:
    overlap, rivals = one.overlap(two), max(one.overlap(other), two.overlap(other))
    is_ample = overlap >= 0.8 and one.shared(two) >= SEVERAL and one.repeats
    if one.is_whole and other.is_whole and not is_ample:
        return False
    return one.shared(two) > 1 and overlap >= rivals + PLAIN_MARGIN


def _are_alike(one: ColumnSample, two: ColumnSample, other: ColumnSample) -> bool:
    """Whether two columns hold ids of one kind, which the `other` does not."""
    if one.is_whole and two.is_whole:
        return not other.is_whole
    if one.prefix and one.prefix == two.prefix != other.prefix:
        return True
    return one.shared(two) > 1 + 2 * max(one.shared(other), two.shared(other))


def _doubt(middle: ColumnSample, end: ColumnSample, other: ColumnSample, is_last: bool) -> str:
    """Why `middle` and `end` may be the ends of the links, and not `other`. Empty if nothing says so."""
    if other.distinct <= middle.distinct and _are_alike(middle, end, other):
        return f"its values are like those of {end.name!r}"
    if is_id(middle.name) and is_id(end.name) and not is_id(other.name):
        return "it is named like a column of ids"
    few = f"{other.name!r} has only {other.distinct:,} value(s)"
    if (other.is_measure or (is_last and other.is_whole and not end.is_whole)) and not end.is_measure:
        return f"{other.name!r} holds only numbers or dates" if is_last or middle.distinct >= SEVERAL else ""
    if is_last:
        return few if 2 * other.distinct < middle.distinct else ""
    # The facts about a few subjects have more relations than heads too, but their tails seldom repeat.
    if middle.distinct < SEVERAL or not (end.repeats or _holds_entities(middle, end, other)):
        return ""
    if other.is_counter:
        return f"{other.name!r} numbers the rows"
    return few if (SEVERAL if other.has_digits else 2) * other.distinct < middle.distinct else ""


def _holds_entities(middle: ColumnSample, end: ColumnSample, other: ColumnSample) -> bool:
    """Whether a middle column that is in doubt has the marks of a column of entities."""
    if middle.distinct > MANY or is_id(middle.name) or _are_alike(middle, end, other):
        return True
    # Numbered relations, such as `r7`, go with entities that are numbered in the same way.
    is_numbered_alike = other.has_digits and not other.is_measure and other.is_whole == middle.is_whole
    return middle.has_digits and not is_numbered_alike


def _readings(
    first: ColumnSample, middle: ColumnSample, last: ColumnSample, other: ColumnSample
) -> list[Roles]:
    """The ways to read the links if `other` is no end of them: as their relation, or not at all."""
    head, tail = (column.name for column in (first, middle, last) if column is not other)
    without, with_relation = Roles(head, None, tail), Roles(head, other.name, tail)
    if other.is_measure or other.is_counter or (other.is_whole and other.distinct == 1):
        return [without]
    return [with_relation] if other.repeats and not other.is_whole else [with_relation, without]
