"""The baseline `word_overlap`: the TF-IDF cosine of all text of two entities, over character trigrams."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from kglink.data.graph import Graph
from kglink.data.history.timetable import Asked, Timetable
from kglink.data.known import KnownAnswers
from kglink.data.store import hash_of
from kglink.ranking.evidence.words.fields import Field, all_text, fields_of
from kglink.ranking.evidence.words.term_sets import term_sets
from kglink.ranking.evidence.words.term_space import TermSpace
from kglink.ranking.evidence.words.word_overlap import SIDES, links_share_words
from kglink.ranking.exact_scores import chunks
from kglink.schema import Pair

MOST_BYTES = 64 << 20  # Of a type's table. Beyond that, the index would take a training run's memory.
BUDGET = 100_000  # A query drops its commonest terms, until so many candidates have those that are left.
QUERIES_AT_ONCE = 32


class Indexed(NamedTuple):
    """A pair's vectors, and the ranks found so far. Each validation of a run asks for the same ones."""

    space: TermSpace
    ranks: dict[Any, np.ndarray]


_INDEXED: WeakKeyDictionary[Graph, dict[str, Indexed | None]] = WeakKeyDictionary()


def word_baseline(timetable: Timetable, allowed: np.ndarray | None) -> "WordCosine | None":
    """None where the pair's links have nothing to do with words."""
    graph, pair = timetable.graph, timetable.pair
    if pair.name not in (found := _INDEXED.setdefault(graph, {})):
        found[pair.name] = _index(graph, pair)
    return WordCosine(indexed, timetable, allowed) if (indexed := found[pair.name]) else None


def _index(graph: Graph, pair: Pair) -> Indexed | None:
    types = {side: graph.entities[pair.answer_type(side)] for side in SIDES}
    fits = all(own.has_all_columns and own.table.nbytes <= MOST_BYTES for own in types.values())
    if not (fits and links_share_words(graph, pair)):
        return None
    texts = {side: all_text(own.table, _worded(fields_of(graph, own.type))) for side, own in types.items()}
    return Indexed(TermSpace({side: term_sets(own, "grams") for side, own in texts.items()}), {})


def _worded(fields: list[Field]) -> list[Field]:
    """The digits of a price or a count are noise beside words."""
    return [field for field in fields if field.kind != "number"] or fields


class WordCosine:
    """In a pair of one type, an entity gets no credit for being like itself."""

    def __init__(self, indexed: Indexed, timetable: Timetable, allowed: np.ndarray | None) -> None:
        (self.space, self.found), self.pair, self.side = indexed, timetable.pair, timetable.side
        self.name = self.side, timetable.split, hash_of(allowed)
        self.is_allowed = np.full(len(self.space.sets[self.side]), allowed is None)
        if allowed is not None:
            self.is_allowed[allowed] = True

    def ranks(self, graph: Graph, hidden: KnownAnswers, asked: Asked, answers: np.ndarray) -> np.ndarray:
        if (key := (self.name, hash_of(*asked, answers))) not in self.found:
            runs = chunks(len(answers), QUERIES_AT_ONCE)
            parts = [self._ranks(hidden, asked.take(run), answers[run]) for run in runs]
            self.found[key] = np.concatenate([np.empty(0), *parts])
        return self.found[key].copy()

    def _ranks(self, hidden: KnownAnswers, asked: Asked, answers: np.ndarray) -> np.ndarray:
        (given, relations, _), count = asked, len(answers)
        shared = self.space.products(self.side, given, BUDGET)
        rows, ids = np.repeat(np.arange(count), np.diff(shared.indptr)), shared.indices
        # The query's own length changes no rank.
        scores = shared.data / np.sqrt(self.space.masses[self.side][ids])
        if self.pair.head == self.pair.tail:
            scores[ids == given[rows]] = 0
        own, is_answer = np.zeros(count), ids == answers[rows]
        own[rows[is_answer]] = scores[is_answer]
        ahead = np.flatnonzero((scores >= own[rows]) & (scores > 0) & self.is_allowed[ids])
        ahead = ahead[~hidden.contains(given[rows[ahead]], relations[rows[ahead]], ids[ahead])]
        better = np.bincount(rows[ahead], scores[ahead] > own[rows[ahead]], count)
        known_rows, known = hidden.of(given, relations)
        rivals = self.is_allowed.sum() - np.bincount(known_rows, self.is_allowed[known], count)
        at_least = np.where(own > 0, np.bincount(rows[ahead], minlength=count), rivals)
        return 1 + (better + at_least) / 2
