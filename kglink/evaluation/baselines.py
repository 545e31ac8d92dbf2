"""The plain baselines, whose filtered ranks have the same rule for ties as a model's."""

from typing import Protocol

import numpy as np

from kglink.data.graph import Graph
from kglink.data.history.moments import time_span
from kglink.data.history.timetable import Asked, Timetable
from kglink.data.known import KnownAnswers
from kglink.evaluation.item_baseline import item_baseline
from kglink.evaluation.word_baseline import word_baseline
from kglink.ranking.exact_scores import chunks
from kglink.schema import Pair, Side

CHUNK = 1 << 18
HALF_LIFE = 1 / 30  # Of the time that training spans.


class Baseline(Protocol):
    def ranks(self, graph: Graph, hidden: KnownAnswers, asked: Asked, answers: np.ndarray) -> np.ndarray:
        """The ranks [m] of this process's answers, given the `graph` that their queries may see."""


def further_baselines(timetable: Timetable, allowed: np.ndarray | None) -> dict[str, Baseline]:
    """Those that apply to one side of a pair, by name. Popularity always does, and is not among them."""
    found: dict[str, Baseline] = {}
    if timetable.pair.time:
        found["recurrency"] = Recurrency(timetable, allowed)
    if by_words := word_baseline(timetable, allowed):
        found["word_overlap"] = by_words
    if by_items := item_baseline(timetable, allowed):
        found["item_to_item"] = by_items
    return found


class Popularity:
    """Ignores a query's entity: candidates rank by how many training queries of its relation they answer."""

    def __init__(self, graph: Graph, pair: Pair, side: Side, allowed: np.ndarray | None = None) -> None:
        self.allowed = allowed
        self.reverse = graph.known(pair.name, "head" if side == "tail" else "tail", "train")
        self.candidates = graph.schema.entities[pair.answer_type(side)] if allowed is None else len(allowed)
        codes, counts = _count(self.reverse)
        answers, relations = np.divmod(codes, len(pair.relations))
        self.span = int(counts.max(initial=0)) + 1
        self.standing = np.sort((relations * self.span + counts)[self.is_allowed(answers)])

    def ranks(
        self, hidden: KnownAnswers, given: np.ndarray, relations: np.ndarray, answers: np.ndarray
    ) -> np.ndarray:
        own, base = self.reverse.counts(answers, relations), relations.astype(np.int64) * self.span
        end = np.searchsorted(self.standing, base + self.span)
        better = end - np.searchsorted(self.standing, base + own, side="right")
        at_least = np.where(own > 0, end - np.searchsorted(self.standing, base + own), self.candidates)
        halves = (better + at_least).astype(np.float64)
        # Known answers, the query's own among them, are no rivals. In runs, as a query may have millions.
        for run in chunks(hidden.packing.answers, max(16 * CHUNK // max(len(given), 1), 1)):
            rows, known = hidden.between(given, relations, run.start, run.stop)
            rows, known = rows[self.is_allowed(known)], known[self.is_allowed(known)]
            signs = np.sign(self.reverse.counts(known, relations[rows]) - own[rows])
            halves -= np.bincount(rows, signs + 1, len(given))
        return 1 + halves / 2

    def is_allowed(self, ids: np.ndarray) -> np.ndarray:
        return np.ones(len(ids), bool) if self.allowed is None else np.isin(ids, self.allowed)


class Recurrency:
    """The baseline of forecasting, after Gastinger et al. (2024): what has happened will happen again.

    A query's earlier answers come first, by a count in which an event loses half its weight in `half_life`.
    Popularity among the links that the query may see breaks ties, and orders all other candidates.
    """

    def __init__(self, timetable: Timetable, allowed: np.ndarray | None) -> None:
        self.timetable, self.allowed = timetable, allowed
        self.half_life = HALF_LIFE * time_span(timetable.graph, timetable.pair)
        self._popularity: dict[Graph, Popularity] = {}

    def ranks(self, graph: Graph, hidden: KnownAnswers, asked: Asked, answers: np.ndarray) -> np.ndarray:
        table, graph = self.timetable, graph.before_additions or graph
        if graph not in self._popularity:
            self._popularity = {graph: Popularity(graph, table.pair, table.side, self.allowed)}
        popularity, (given, relations, _) = self._popularity[graph], asked
        rows, earlier, weights = self._counts(asked)
        own = np.full(len(given), -np.inf)
        own[rows[earlier == answers[rows]]] = weights[earlier == answers[rows]]
        is_rival = popularity.is_allowed(earlier) & ~hidden.contains(given[rows], relations[rows], earlier)
        rows, earlier, weights = rows[is_rival], earlier[is_rival], weights[is_rival]
        counts = (popularity.reverse.counts(ids, relations[rows]) for ids in (earlier, answers[rows]))
        by_popularity = np.sign(np.subtract(*counts))
        signs = np.where(weights == own[rows], by_popularity, np.where(weights > own[rows], 1, -1))
        among_earlier = 1 + np.bincount(rows, signs + 1, len(given)) / 2
        overtaking = np.bincount(rows, 1 - by_popularity, len(given)) / 2
        return np.where(
            own > -np.inf, among_earlier, popularity.ranks(hidden, given, relations, answers) + overtaking
        )

    def _counts(self, asked: Asked) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows [k] of the queries, their distinct earlier answers [k], and the logs [k] of their counts."""
        if not self.timetable.is_rolling:
            asked = asked._replace(times=np.full(len(asked.times), np.inf))
        rows, answers, times = self.timetable.past.before(asked)
        keys, places = np.unique((rows << 32) + answers, return_inverse=True)
        weights = np.full(len(keys), -np.inf)
        np.logaddexp2.at(weights, places, times / self.half_life)
        return keys >> 32, keys & 0xFFFFFFFF, weights


def _count(reverse: KnownAnswers) -> tuple[np.ndarray, np.ndarray]:
    """Each (answer, relation) of training as one code [k], and how many triples have it [k].

    The other side's sorted keys begin with (answer, relation), so each count is the length of a run.
    """
    starts, last = [np.empty(0, np.int64)], -1
    for start in range(0, len(reverse), CHUNK):
        codes = reverse.keys[start : start + CHUNK] // reverse.packing.answers
        starts.append(start + np.flatnonzero(np.diff(codes, prepend=last)))
        last = codes[-1]
    firsts = np.concatenate(starts)
    return reverse.keys[firsts] // reverse.packing.answers, np.diff(firsts, append=len(reverse))
