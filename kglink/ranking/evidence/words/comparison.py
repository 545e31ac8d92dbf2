"""The features by which an entity of one table resembles one of another."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglink.ranking.evidence.words.fields import Field, all_text
from kglink.ranking.evidence.words.term_sets import Terms, term_sets
from kglink.ranking.evidence.words.term_space import TermSpace
from kglink.schema import Side

Tables = Mapping[Side, pa.Table]
ALL_TEXT = "all_text"
OF_ALL_TEXT: tuple[Terms, ...] = ("grams", "words", "codes")
OPENING = r"(?s)^\s*((?:[^\s,;:(]+\s*){0,4}).*"  # Up to four words, before the first comma or the like.
OF_TERMS = ("cosine", "share_of_head", "share_of_tail", "shared", "filled")
OF_VALUES = ("equal", "near", "close", "filled")


class View(NamedTuple):
    """One comparison: of the `terms` of some `fields` on each side, or else of two fields' values.

    Of the side in `opening`, it reads only how the text opens.
    """

    name: str
    fields: Mapping[Side, Sequence[Field]]
    terms: Terms | None
    opening: Side | None = None

    @property
    def names(self) -> list[str]:
        return [
            f"{self.name}.{self.terms or 'value'}.{own}" for own in (OF_TERMS if self.terms else OF_VALUES)
        ]


def views_of(fields: Mapping[Side, Sequence[Field]], pairs: Sequence[Sequence[int]]) -> Iterator[View]:
    """All text against all text, which survives values in the wrong column, and then each pair of columns."""
    yield from (View(ALL_TEXT, fields, terms) for terms in OF_ALL_TEXT)
    for side, (first, *others) in ((side, own) for side, own in fields.items() if own):
        if first.kind == "text" and not others:  # With no column for it, a name usually opens the text.
            yield View(f"{side}_opening", fields, "grams", side)
    for head, tail in pairs:
        one, other = fields["head"][head], fields["tail"][tail]
        name = f"{one.column}={other.column}"
        own: dict[Side, list[Field]] = {"head": [one], "tail": [other]}
        if max(map(len, fields.values())) > 1:  # Otherwise these two are all the text.
            yield View(name, own, "grams")
            if one.kind == other.kind == "text":
                yield View(name, own, "codes")
        if one.kind == other.kind != "text":
            yield View(name, own, None)


class Values(NamedTuple):
    """Each side's numbers [n], and the typical gap between two of them."""

    of: dict[Side, np.ndarray]
    spread: float

    def closeness(self, heads: np.ndarray, tails: np.ndarray) -> list[np.ndarray]:
        one, other = self.of["head"][heads], self.of["tail"][tails]
        gaps, sizes = np.abs(one - other), np.maximum(np.abs(one), np.abs(other)).clip(min=1e-300)
        # A price is near in proportion to itself, and a year in proportion to the spread of all years.
        found = [gaps == 0, np.exp(-3 * np.maximum(gaps / sizes, 0)), 1 / (1 + 10 * gaps / self.spread)]
        return [*map(np.nan_to_num, found), ~np.isnan(gaps)]


class Comparison:
    """What the views need of two tables, in memory."""

    def __init__(self, views: Sequence[View], parts: Sequence[TermSpace | Values]) -> None:
        self.views, self.parts = views, parts

    @classmethod
    def of(cls, views: Sequence[View], tables: Tables) -> Self:
        return cls(views, [TermSpace(_sets(v, tables)) if v.terms else _values(v, tables) for v in views])

    def with_rows(self, further: Tables) -> Self:
        parts: list[TermSpace | Values] = []
        for view, part in zip(self.views, self.parts, strict=True):
            if isinstance(part, TermSpace):
                parts.append(part.with_rows(_sets(view, further)))
            else:
                new = _values(view, further).of
                parts.append(part._replace(of={side: np.append(part.of[side], new[side]) for side in new}))
        return type(self)(self.views, parts)

    def features(self, side: Side, given: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """given [m], candidates [m, n] on `side` -> [m, n, f]. A link has the same from either end."""
        heads, tails = (given[:, None], candidates) if side == "tail" else (candidates, given[:, None])
        columns = []
        for part in self.parts:
            if isinstance(part, Values):
                columns += part.closeness(heads, tails)
                continue
            shared, one, other = (
                part.shared(side, given, candidates),
                part.masses["head"][heads],
                part.masses["tail"][tails],
            )
            shares = shared / one.clip(min=1), shared / other.clip(min=1)
            columns += [
                np.sqrt(shares[0] * shares[1]),
                *shares,
                np.log1p(shared / 100),
                (one > 0) & (other > 0),
            ]
        return np.stack(columns, -1, dtype=np.float32)


def _sets(view: View, tables: Tables) -> dict:
    assert view.terms
    texts = {side: all_text(table, view.fields[side]) for side, table in tables.items()}
    if view.opening:
        texts[view.opening] = pc.replace_substring_regex(texts[view.opening], OPENING, r"\1")
    return {side: term_sets(own, view.terms) for side, own in texts.items()}


def _values(view: View, tables: Tables) -> Values:
    of = {side: view.fields[side][0].values(table).clip(-1e150, 1e150) for side, table in tables.items()}
    known = np.concatenate([own[~np.isnan(own)] for own in of.values()])
    spread = float(np.subtract(*np.quantile(known, [0.75, 0.25]))) if len(known) else 0
    return Values(of, spread or 1.0)
