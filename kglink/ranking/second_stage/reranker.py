"""The final order of a pair that has a second stage.

Training answers come first, with scores above 1. Next is the shortlist, with its log-softmax under the trees
plus the log of the chance that the query lacks an answer. All other candidates follow. Within the first and
the last group, the order is the first stage's.
"""

from abc import abstractmethod
from typing import Any, NamedTuple, cast

import numpy as np
import torch

from kglink.data.history.snapshot import Snapshot
from kglink.data.known import KnownAnswers
from kglink.data.ragged import is_among, places_in_lists, places_in_runs
from kglink.data.store import Which
from kglink.ranking.catalogue import Catalogue, Hide
from kglink.ranking.exact_scores import (
    QUERY_CHUNK,
    Allowed,
    ExactScores,
    QueryVectors,
    chunks,
    exact_arithmetic,
)
from kglink.ranking.first_order import retriever_on
from kglink.ranking.retriever import Retriever, TopK
from kglink.ranking.second_stage.gaps import log_chance_of_gap
from kglink.ranking.second_stage.shortlists import BEST_SCORE, CHUNK, SCORE, Shortlister
from kglink.ranking.second_stage.stage import query_keys
from kglink.schema import ANSWER, GIVEN, Pair, Side

# Evaluation and calibration ask the same queries, so the lists of up to this many candidates are kept.
REMEMBERED = 8_000_000
Found = tuple[
    np.ndarray, np.ndarray, np.ndarray
]  # Rows [p] of queries, their candidates [p], and scores [p].


class Ordered(NamedTuple):
    """Shortlists `ids [m, k]`, with their final `scores`, their `first` ones, and the `best [m]` of those.

    No other candidate's score is above the `ceiling`.
    """

    ids: np.ndarray
    scores: np.ndarray
    first: np.ndarray
    best: np.ndarray
    ceiling: float = 0

    def outside(self, rows: np.ndarray, first: np.ndarray) -> np.ndarray:
        """The first scores [p] of candidates that are not on the lists in `rows [p]` -> their final ones."""
        floors = self.scores.min(1, where=self.ids >= 0, initial=self.ceiling)
        above = first.astype(np.float64) - self.best[rows]
        return above / (1 + above.clip(min=0)) + floors[rows] - 1

    def known(self, rows: np.ndarray, first: np.ndarray) -> np.ndarray:
        """The same for training answers."""
        above = first.astype(np.float64) - self.best[rows]
        return 1 + np.where(above > 0, 1 + np.abs(above), 1 / (1 + np.abs(above)))


class FinalOrder(Retriever):
    """Leaves out the known answers in `hide`, and all that are not `allowed`. That changes no score."""

    def __init__(
        self, catalogue: Catalogue, pair: Pair, side: Side, hide: Hide, allowed: Allowed = None
    ) -> None:
        self.trained = cast(KnownAnswers, catalogue.hidden(pair, side, "train"))
        not_searched = hide | self.trained if isinstance(hide, KnownAnswers) else hide or "train"
        super().__init__(ExactScores(catalogue, pair, side, not_searched, allowed))
        self.hide, self.stage = hide, catalogue.second_stages[pair.name]

    @abstractmethod
    def ordered(self, given: np.ndarray, relations: np.ndarray) -> Ordered:
        """The shortlists of m >= 1 queries. Collective."""

    def search(self, queries: QueryVectors, k: int) -> TopK:
        lists = self.ordered(queries.given, queries.relations)
        shown = self._shown(queries.given, queries.relations, lists.ids)
        found = [(shown.nonzero()[0], lists.ids[shown], lists.scores[shown].astype(np.float64))]
        if len(short := np.flatnonzero(shown.sum(1) < k)):
            rest = retriever_on(self.exact).search(queries[short], k + lists.ids.shape[1])
            follows = (rest.ids >= 0) & (places_in_lists(lists.ids[short], rest.ids) < 0)
            rows = short[follows.nonzero()[0]]
            found.append((rows, rest.ids[follows], lists.outside(rows, rest.scores[follows])))
        if not isinstance(self.hide, str):
            found.append(self._training_answers(queries, lists))
        rows, ids, scores = map(np.concatenate, zip(*found, strict=True))
        order = np.lexsort((ids, -scores, rows))
        columns = places_in_runs(rows[order])
        order, columns = order[columns < k], columns[columns < k]
        top = TopK(np.full((len(queries), k), -1), np.full((len(queries), k), -np.inf))
        top.ids[rows[order], columns], top.scores[rows[order], columns] = ids[order], scores[order]
        return top

    def score_triples(self, triples: np.ndarray) -> np.ndarray:
        parts, side = [], self.exact.side
        for chunk in chunks(len(triples), QUERY_CHUNK):
            self.exact.world.check_stop()
            given, relations, answers = triples[chunk, [GIVEN[side], 1, ANSWER[side]]].T
            lists, first = self.ordered(given, relations), self.exact.score_triples(triples[chunk])
            rows, places = np.arange(len(first)), places_in_lists(lists.ids, answers[:, None])[:, 0]
            is_known = self.trained.contains(given, relations, answers)
            others = np.where(is_known, lists.known(rows, first), lists.outside(rows, first))
            parts.append(np.where(places >= 0, lists.scores[rows, places], others))
        return np.concatenate(parts)

    def ranks(
        self, given: np.ndarray, relations: np.ndarray, answers: np.ndarray, first_ranks: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Like `rank_answers`, from its result, and whether each answer is on its list. Collective."""
        exact, lists = self.exact, self.ordered(given, relations)
        with exact_arithmetic(exact.world.device):
            targets = exact.score_answers(exact.encode(given, relations), answers).cpu().numpy()[:, None]
        rivals, is_answer = self._shown(given, relations, lists.ids), lists.ids == answers[:, None]
        inside = 1 + count_ahead(lists.scores, lists.scores.sum(1, keepdims=True, where=is_answer), rivals)
        overtaking = count_ahead(-lists.first, -targets, rivals)  # They pass an answer that is not listed.
        own, is_listed = exact.world.part(len(given)), is_answer.any(1)
        ranks = np.where(is_listed[own], inside[own], first_ranks + overtaking[own])
        return np.where(self.trained.contains(given, relations, answers)[own], 1, ranks), is_listed[own]

    def _shown(self, given: np.ndarray, relations: np.ndarray, ids: np.ndarray) -> np.ndarray:
        known, allowed = self.exact.known, self.exact.allowed
        assert known is not None
        shown = (ids >= 0) & ~known.contains(given[:, None], relations[:, None], ids)
        return shown if allowed is None else shown & is_among(ids, allowed)

    def _training_answers(self, queries: QueryVectors, lists: Ordered) -> Found:
        rows, ids = self.trained.of(queries.given, queries.relations)
        shown = np.ones(len(ids), bool) if self.exact.allowed is None else is_among(ids, self.exact.allowed)
        if isinstance(self.hide, KnownAnswers):
            shown &= ~self.hide.contains(queries.given[rows], queries.relations[rows], ids)
        rows, ids = rows[shown], ids[shown]
        return rows, ids, lists.known(rows, self.exact.score_pairs(queries, rows, ids))


class Reranker(FinalOrder):
    """The shortlists are ordered by trees, and have none of the answers that are `unlisted`."""

    def __init__(
        self,
        catalogue: Catalogue,
        pair: Pair,
        side: Side,
        hide: Hide,
        allowed: Allowed = None,
        unlisted: Which = "train",
    ) -> None:
        super().__init__(catalogue, pair, side, hide, allowed)
        self.shortlister = Shortlister(catalogue, pair, side, self.stage.sources, self.stage.size, unlisted)
        self.remembered = catalogue.shortlists if unlisted == "train" else {}

    def ordered(self, given: np.ndarray, relations: np.ndarray) -> Ordered:
        world, remembered, names = self.exact.world, self.remembered, self._names(given, relations)
        if len(remembered) * self.stage.size > REMEMBERED:
            remembered.clear()
        new = sorted({name: row for row, name in enumerate(names) if name not in remembered}.values())
        for chunk in chunks(len(new), CHUNK):
            rows = np.array(new[chunk])
            listed = self.shortlister(given[rows], relations[rows])
            mine, best = rows[world.part(len(rows))], listed.features[:, 0, BEST_SCORE]
            gaps = log_chance_of_gap(self.stage.gaps, self.exact.asked(given[mine], relations[mine]), best)
            scores = self.stage.scores(self.fold_keys(given[mine], relations[mine]), listed) + gaps[:, None]
            own = listed.ids.astype(np.int32), scores.astype(np.float32), listed.features[..., SCORE], best
            moved = (torch.tensor(part, device=world.device) for part in own)
            parts = [world.gather_rows(part, world.split(len(rows))).cpu().numpy() for part in moved]
            remembered |= {names[row]: lists for row, *lists in zip(rows, *parts, strict=True)}
        ids, scores, first, best = map(np.stack, zip(*(remembered[name] for name in names), strict=True))
        return Ordered(ids, scores, first, best)

    def fold_keys(self, given: np.ndarray, relations: np.ndarray) -> np.ndarray:
        """The keys [m] that choose the trees. Once validation is past, no query is one that they learned."""
        graph, pair = self.exact.catalogue.graph, self.exact.pair
        keys = query_keys(pair, self.exact.side, given, relations)
        return -1 - keys if isinstance(graph, Snapshot) and graph.has_seen(pair, "valid") else keys

    def _names(self, given: np.ndarray, relations: np.ndarray) -> list[Any]:
        """For each query, all that its shortlist depends on."""
        graph, pair = self.exact.catalogue.graph, self.exact.pair
        keys = query_keys(pair, self.exact.side, given, relations).tolist()
        makers = self.stage, self.exact.catalogue.index_of(pair, self.exact.side)
        if not isinstance(graph, Snapshot):
            return [(*makers, key) for key in keys]
        times = graph.until(pair, given, relations).tolist()
        return [(*makers, graph.moment, graph.horizon, *query) for query in zip(keys, times, strict=True)]

    def with_no_answers(self) -> Retriever:
        """An answer on the list takes its share of the softmax, so it must not get there at all."""
        exact = self.exact
        return Reranker(exact.catalogue, exact.pair, exact.side, "all", exact.allowed, unlisted="all")


def count_ahead(scores: np.ndarray, targets: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    """scores [m, k], targets [m, 1] -> how many [m] of the `rivals [m, k]` are higher. A tie counts half."""
    return ((scores > targets).sum(1, where=rivals) + (scores >= targets).sum(1, where=rivals)) / 2
