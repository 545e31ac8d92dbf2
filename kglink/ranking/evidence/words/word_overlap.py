"""The source of the kind `word_overlap`. See docs/second-stage.md."""

from collections.abc import Mapping, Sequence
from typing import Any, Self, cast
from weakref import WeakValueDictionary

import numpy as np

from kglink.data.graph import Graph
from kglink.distributed.world import World
from kglink.errors import InputError
from kglink.ranking.evidence.base import Evidence, Queries, Reason
from kglink.ranking.evidence.words.comparison import ALL_TEXT, Comparison, Tables, views_of
from kglink.ranking.evidence.words.fields import (
    SAMPLE,
    Field,
    all_text,
    content_of,
    fields_of,
    paired,
    sample_of,
)
from kglink.ranking.evidence.words.term_sets import term_sets, words_in
from kglink.ranking.evidence.words.term_space import TermSpace
from kglink.schema import ANSWER, Pair, Side
from kglink.support.hashing import seed_of

SIDES: tuple[Side, ...] = ("head", "tail")
PROPOSED, SHOWN = 32, 8
# How many candidates a search finds, and the weight of its cosine in their order.
SEARCHES = {"grams": (48, 2), "words": (24, 1), "codes": (12, 1)}
BUDGET = 4000  # The entries of the index that a search visits.
FEWEST_LINKS, LEAST_LIFT = 30, 0.03
# No link changes a fit, so the folds of a stage share one.
_FITTED: WeakValueDictionary[str, Any] = WeakValueDictionary()


class WordOverlap(Evidence):
    """Compares the `fields` of each side, of which `pairs` go together.

    The terms' weights come from the first `sizes` entities, which it was fitted to. They are worked out again
    from the tables when the source is first asked, so only this plan is saved.
    """

    kind = "word_overlap"

    def __init__(
        self,
        fields: Sequence[Sequence[Any]] = ((), ()),
        pairs: Sequence[Any] = (),
        sizes: Sequence[int] = (0, 0),
    ) -> None:
        self.fields = {
            side: [Field(*field) for field in own] for side, own in zip(SIDES, fields, strict=True)
        }
        self.pairs, self.sizes = pairs, dict(zip(SIDES, sizes, strict=True))
        self.views = list(views_of(self.fields, pairs))
        self.names = dict.fromkeys((name for view in self.views for name in view.names), 0.0)
        self._base: Comparison | None = None
        self._grown: tuple[Tables, Comparison] | None = None

    def fit(self, graph: Graph, world: World, pair: Pair) -> Self:
        key = content_of(graph, pair.head) + content_of(graph, pair.tail)
        if (fitted := _FITTED.get(key)) is None:
            heads, tails = graph.entities[pair.head], graph.entities[pair.tail]
            fields = fields_of(graph, pair.head), fields_of(graph, pair.tail)
            fitted = _FITTED[key] = type(self)(fields, paired(heads, tails, fields), (len(heads), len(tails)))
        return fitted

    def columns(self, pair: Pair) -> list[tuple[str, str]]:
        return [(pair.answer_type(side), field.column) for side in SIDES for field in self.fields[side]]

    def propose(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        ids = self.nearest(queries, PROPOSED)
        return ids, self.features(queries, ids.clip(min=0)) * (ids >= 0)[..., None]

    def nearest(self, queries: Queries, count: int) -> np.ndarray:
        """Candidates [m, count], then -1: of those that share rare terms, the most alike in all text."""
        pair, given, side, parts = (
            queries.pair,
            queries.given,
            _side(queries),
            self._comparison(queries).parts,
        )
        searches = [
            (cast(TermSpace, part), *SEARCHES[view.terms])
            for view, part in zip(self.views, parts, strict=True)
            if view.terms and (view.name == ALL_TEXT or view.opening == side)
        ]
        found = [space.nearest(side, given, wanted, BUDGET) for space, wanted, _ in searches]
        ids = np.sort(np.hstack(found))
        is_new = (
            (ids >= 0)
            & (np.diff(ids, prepend=-1) != 0)
            & ((ids != given[:, None]) | (pair.head != pair.tail))
        )
        ids, likeness = ids * is_new, np.zeros(ids.shape)
        for space, _, weight in searches:
            masses = space.masses[pair.opposite(side)][given, None] * space.masses[side][ids]
            likeness += weight * space.shared(side, given, ids) / np.sqrt(masses.clip(min=1))
        order = np.argsort(np.where(is_new, -likeness, 1), axis=1, kind="stable")[:, :count]
        return np.take_along_axis(np.where(is_new, ids, -1), order, 1)

    def features(self, queries: Queries, candidates: np.ndarray) -> np.ndarray:
        candidates = np.broadcast_to(candidates, (len(queries.given), candidates.shape[1]))
        return self._comparison(queries).features(_side(queries), queries.given, candidates)

    def why(self, query: Queries, candidate: int) -> list[Reason]:
        rows = {query.side: candidate, Pair.opposite(query.side): int(query.given[0])}
        cells = {side: table.slice(rows[side], 1) for side, table in self._tables(query).items()}
        head, tail = (words_in(all_text(cells[side], self.fields[side])[0].as_py()) for side in SIDES)
        shared = sorted((word for word in head if word in tail), key=lambda word: -len(word))[:SHOWN]
        reasons = [Reason(f"Both have the words: {', '.join(shared)}.", [])] if shared else []
        values = dict(zip(self.names, self.features(query, np.array([[candidate]]))[0, 0], strict=True))
        for view in self.views:
            one, other = (view.fields[side][0].column for side in SIDES)
            if view.terms == "grams" and not view.opening and (cosine := values[view.names[0]]) >= 0.1:
                what = (
                    "All their text has"
                    if view.name == ALL_TEXT
                    else f"The head's {one} and the tail's {other} have"
                )
                reasons.append(Reason(f"{what} a cosine of {cosine:.2f} over character n-grams.", []))
        return reasons

    def save(self) -> dict[str, Any]:
        fields = [[list(field) for field in self.fields[side]] for side in SIDES]
        return {"fields": fields, "pairs": [*map(list, self.pairs)], "sizes": list(self.sizes.values())}

    @classmethod
    def load(cls, record: Mapping[str, Any]) -> Self:
        return cls(**record)

    def _comparison(self, queries: Queries) -> Comparison:
        tables = self._tables(queries)
        if self._base is None:
            self._base = Comparison.of(self.views, {s: tables[s].slice(0, self.sizes[s]) for s in SIDES})
        if all(len(tables[side]) == self.sizes[side] for side in SIDES):
            return self._base
        if self._grown is None or any(tables[side] is not self._grown[0][side] for side in SIDES):
            self._grown = tables, self._base.with_rows({s: tables[s].slice(self.sizes[s]) for s in SIDES})
        return self._grown[1]

    def _tables(self, queries: Queries) -> Tables:
        entities = queries.graph.entities
        for type, column in self.columns(queries.pair):
            if entities[type].table.schema.get_field_index(column) < 0:
                raise InputError(
                    f"the entities of {type!r} lack the column {column!r}, whose words the model compares"
                )
        return {side: entities[queries.pair.answer_type(side)].table for side in SIDES}


def _side(queries: Queries) -> Side:
    """Within one type, the query stands for the head, as both ends of a symmetric link ask alike."""
    return "tail" if queries.pair.head == queries.pair.tail else queries.side


def has_fields(graph: Graph, pair: Pair) -> bool:
    """Whether both of the pair's types have columns to compare."""
    return bool(fields_of(graph, pair.head) and fields_of(graph, pair.tail))


def links_share_words(graph: Graph, pair: Pair) -> bool:
    """Whether linked entities are more alike than others, by a sample. With few links, they may be."""
    if not has_fields(graph, pair):
        return False
    links = graph.triples(pair.name, "train")
    if len(links) < FEWEST_LINKS:
        return True
    links = links[
        np.random.default_rng(seed_of("words")).choice(len(links), min(len(links), 2 * SAMPLE), False)
    ]
    sets = {}
    for side in SIDES:
        entities, fields = graph.entities[pair.answer_type(side)], fields_of(graph, pair.answer_type(side))
        table = sample_of(entities, [field.column for field in fields], links[:, ANSWER[side]]).table
        sets[side] = term_sets(all_text(table, fields), "grams")
    space, rows = TermSpace(sets), np.arange(len(links))
    heads, tails = (space.vectors(side) for side in SIDES)
    linked, others = (heads.multiply(tails[order]).sum(1) for order in (rows, np.roll(rows, 1)))
    gains = linked - others
    return bool(gains.mean() > max(LEAST_LIFT * others.mean(), 3 * gains.std() / np.sqrt(len(rows))))
