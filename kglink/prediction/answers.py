"""Answers with their probabilities, as rows for people: to queries, for a whole relation, and of triples."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from kglink.errors import InputError
from kglink.evaluation.calibration.classification import triple_probabilities
from kglink.evaluation.calibration.matching import POOL, candidate_probabilities, pool_of
from kglink.evaluation.calibration.probabilities import FEWEST_TRIPLES, calibration_of
from kglink.prediction.requests.candidates import allowed_answers, rereadable
from kglink.prediction.requests.moment import Splits, at_moment, hidden_links, read_splits
from kglink.prediction.requests.reading import Requests
from kglink.prediction.rows import CHUNK_ROWS, link_rows, no_rows
from kglink.ranking.catalogue import Hide, ModelCatalogue
from kglink.ranking.exact_scores import QUERY_CHUNK, chunks
from kglink.ranking.final_order import final_retriever
from kglink.ranking.matching.contest import contest_of
from kglink.ranking.retriever import TopK
from kglink.schema import ANSWER, GIVEN, SPLITS, Pair, Schema, Side

Batches = Iterable[Requests]
OF_AN_ANSWER = "probability: that this is a missing link, if the query is as likely to have one as not"
OF_A_MATCH = "probability: that the two are partners, given that each has at most one"
OF_A_TRIPLE = {
    "match": OF_A_MATCH,
    "given": "probability: that the triple is true, among triples like the true and false ones of validation",
    "sampled": "probability: that the triple is true, if the alternative is an equally likely random triple",
}


@dataclass(frozen=True)
class Wanted:
    """Which candidates to list. `LinkPredictor.predict` explains each."""

    top_k: int = 10
    include_known: bool = False
    candidates: Any = None
    min_probability: float | None = None
    first_stage: bool = False
    hide: Any = None
    as_of: Any = None
    index: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.top_k, int | np.integer) or self.top_k < 1:
            raise InputError(f"top_k: must be a whole number from 1 up (got {self.top_k!r})")
        if self.min_probability is not None and not 0 <= self.min_probability <= 1:
            raise InputError(f"min_probability: must be from 0 to 1 (got {self.min_probability})")
        object.__setattr__(self, "candidates", rereadable(self.candidates))
        if self.splits and self.include_known:
            raise InputError("hide: cannot go with include_known, which hides nothing")

    @property
    def splits(self) -> Splits | None:
        """Those whose links are left out, if they are named."""
        return read_splits(self.hide) if self.hide is not None else () if self.include_known else None


class Answerer:
    """Answers the queries that ask for one side of a pair. Every method is collective."""

    def __init__(self, catalogue: ModelCatalogue, pair: Pair, side: Side, wanted: Wanted) -> None:
        catalogue = at_moment(catalogue.searching(wanted.index), wanted.as_of, pair, wanted.splits)
        catalogue = catalogue.first_stage() if wanted.first_stage else catalogue
        self.graph, self.pair, self.side, self.wanted = catalogue.graph, pair, side, wanted
        self.is_new_loop = partial(catalogue.is_new_loop, pair)
        self.matcher = calibration_of(catalogue, pair.name).get(side)
        self.is_contest = bool(contest_of(catalogue, pair.name)) and side in pair.trained_sides
        if wanted.min_probability is not None and self.matcher is None and not self.is_contest:
            raise InputError(
                f"min_probability: the pair {pair.name!r} has no probabilities. "
                f"They are fitted in training, on at least {FEWEST_TRIPLES} validation triples."
            )
        allowed = allowed_answers(self.graph, wanted.candidates, pair.answer_type(side))
        count = self.graph.schema.entities[pair.answer_type(side)] if allowed is None else len(allowed)
        self.k = min(wanted.top_k, count)
        # Rivals come from all unknown links, so that no option changes a candidate's probability.
        self.plain = self.retriever = final_retriever(catalogue, pair, side, "all")
        if wanted.splits is not None or allowed is not None:
            hide: Hide = (
                "all" if wanted.splits is None else hidden_links(self.graph, pair, side, wanted.splits)
            )
            self.retriever = final_retriever(catalogue, pair, side, hide, allowed)

    def top(self, given: np.ndarray, relations: np.ndarray, loops: bool) -> tuple[TopK, TopK | None]:
        """The best k candidates, and their pool of rivals if that came with them."""
        top = self.retriever.top(given, relations, max(self.k, 0 if self.is_contest else POOL) + 1)
        pool = pool_of(self.plain, given, relations, top) if self.retriever is self.plain else None
        if not loops:
            top = top.without(self.is_new_loop(given, relations, top.ids))
        return top.first(self.k), pool

    def probabilities(
        self, given: np.ndarray, relations: np.ndarray, top: TopK, pool: TopK | None = None
    ) -> np.ndarray:
        """[m, k], NaN where the pair is not calibrated."""
        if self.is_contest:
            return np.exp(top.scores.clip(max=0))
        if self.matcher is None:
            return np.full(top.ids.shape, np.nan)
        pool = pool or pool_of(self.plain, given, relations)
        found = candidate_probabilities(self.matcher, relations, top, pool)
        return np.where(self.is_new_loop(given, relations, top.ids), 0, found)

    def rows(self, numbers: np.ndarray, queries: np.ndarray, loops: bool) -> pa.Table:
        """queries [m, 3] with their `numbers [m]` -> a row for each candidate, or one that says "none"."""
        given, relations, least = queries[:, GIVEN[self.side]], queries[:, 1], self.wanted.min_probability
        top, pool = self.top(given, relations, loops and least is None)
        probabilities = self.probabilities(given, relations, top, pool)
        real = top.ids >= 0 if least is None else (top.ids >= 0) & (probabilities >= least)
        if least is not None and self.pair.one_to_one:
            real &= self._are_free(given, relations, top.ids)
        listed = real.copy()
        if least is not None:
            listed[:, 0] |= ~real.any(1)
        rows, real = listed.nonzero()[0], real[listed]
        triples = queries[rows]
        triples[:, ANSWER[self.side]] = np.where(real, top.ids[listed], -1)
        scores, probabilities = (np.where(real, part[listed], np.nan) for part in (top.scores, probabilities))
        return link_rows(self.graph, self.pair, numbers[rows], triples, scores, probabilities)

    def _are_free(self, given: np.ndarray, relations: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """[m, k]: whether neither the query's entity nor the candidate has a partner that is left out."""
        free, splits = np.ones(ids.shape, bool), SPLITS if self.wanted.splits is None else self.wanted.splits
        for side, ends in ((self.side, given[:, None]), (self.pair.opposite(self.side), ids.clip(min=0))):
            if (known := hidden_links(self.graph, self.pair, side, splits)) is not None:
                free &= known.counts(ends, relations[:, None]) == 0
        return free

    def missing_links(self, relation: int) -> pa.Table:
        """Ask every entity's query, and keep the best links of them all.

        A symmetric link is listed once, in its better direction. `query` is the entity that asked.
        """
        graph, pair, side, wanted = self.graph, self.pair, self.side, self.wanted
        length = min(max(16 * CHUNK_ROWS // self.k, 1), QUERY_CHUNK)
        links, scores = np.empty((0, 2), np.int64), np.empty(0, np.float32)
        for chunk in chunks(graph.schema.entities[pair.given_type(side)], length):
            given = np.arange(chunk.start, chunk.stop)
            top, _ = self.top(given, np.full(len(given), relation), loops=False)
            good = top.scores > (scores[-1] if len(scores) == wanted.top_k else -np.inf)
            links = np.concatenate([links, np.stack([given[good.nonzero()[0]], top.ids[good]], 1)])
            scores = np.concatenate([scores, top.scores[good]])
            order = np.argsort(-scores, kind="stable")
            if pair.relations[relation] in pair.symmetric:
                order = order[np.sort(np.unique(np.sort(links[order]), axis=0, return_index=True)[1])]
            links, scores = links[order[: wanted.top_k]], scores[order[: wanted.top_k]]
        if not len(links):
            return no_rows(graph)

        triples = np.full((len(links), 3), relation)
        triples[:, [GIVEN[side], ANSWER[side]]] = links
        found = self.probabilities(links[:, 0], triples[:, 1], TopK(links[:, 1:], scores[:, None]))[:, 0]
        rows = link_rows(graph, pair, links[:, 0], triples, scores, found)
        return rows if wanted.min_probability is None else rows.filter(found >= wanted.min_probability)


def answer(
    catalogue: ModelCatalogue, requests: Batches, wanted: Wanted, loops: bool = True
) -> Iterator[pa.Table]:
    """The rows of all queries in their order, a bounded number at a time. Collective.

    Without `loops`, no entity answers itself under a relation that has no self-loop in training.
    """
    schema, answerer = catalogue.graph.schema, cache(partial(Answerer, catalogue, wanted=wanted))
    length = max(CHUNK_ROWS // max(min(wanted.top_k, max(schema.entities.values())), POOL), 1)

    def rows_of(pair: Pair, side: Side, numbers: np.ndarray, queries: np.ndarray) -> pa.Table:
        return answerer(pair, side).rows(numbers, queries, loops)

    return _in_order(schema, requests, length, rows_of)


def score(catalogue: ModelCatalogue, requests: Batches) -> Iterator[pa.Table]:
    """A row for each triple, in their order. Its score is the tail's, unless only heads were trained."""

    def rows_of(pair: Pair, _: Side, numbers: np.ndarray, triples: np.ndarray) -> pa.Table:
        scores = final_retriever(catalogue, pair, pair.trained_sides[0], None).score_triples(triples)
        probabilities = np.full(len(triples), np.nan)
        if contest_of(catalogue, pair.name):
            probabilities = np.exp(scores.clip(max=0))
        elif classifier := calibration_of(catalogue, pair.name).get("triples"):
            probabilities = triple_probabilities(catalogue, pair, classifier, triples)
        return link_rows(catalogue.graph, pair, numbers, triples, scores, probabilities)

    return _in_order(catalogue.graph.schema, requests, CHUNK_ROWS, rows_of)


def _in_order(schema: Schema, requests: Batches, length: int, rows_of: Callable) -> Iterator[pa.Table]:
    """Has the rows of each pair and side made together, and puts them back in the order of their queries."""
    for chunk in (chunk for batch in requests for chunk in batch.chunks(length)):
        groups, triples = chunk.groups(schema), chunk.triples
        parts = [rows_of(pair, side, chunk.start + rows, triples[rows]) for pair, side, rows in groups]
        yield parts[0] if len(parts) == 1 else pa.concat_tables(parts).sort_by("query")
