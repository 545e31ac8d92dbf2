"""Answering queries: their best candidates, with probabilities, as rows for people."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from kglink.errors import InputError
from kglink.evaluation.calibration.matching import POOL, candidate_probabilities, pool_of
from kglink.evaluation.calibration.probabilities import FEWEST_TRIPLES, Calibration
from kglink.prediction.requests.candidates import allowed_answers, rereadable
from kglink.prediction.requests.reading import Requests
from kglink.prediction.rows import in_order, link_rows
from kglink.ranking.catalogue import Catalogue
from kglink.ranking.retriever import TopK, retriever_for
from kglink.schema import ANSWER, GIVEN, Pair, Side

CHUNK_ROWS = 1 << 16


@dataclass(frozen=True)
class Wanted:
    """Which candidates to list. `LinkPredictor.predict` explains each."""

    top_k: int = 10
    include_known: bool = False
    candidates: Any = None
    min_probability: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.top_k, int | np.integer) or self.top_k < 1:
            raise InputError(f"top_k: must be a whole number from 1 up (got {self.top_k!r})")
        if self.min_probability is not None and not 0 <= self.min_probability <= 1:
            raise InputError(f"min_probability: must be from 0 to 1 (got {self.min_probability})")
        object.__setattr__(self, "candidates", rereadable(self.candidates))


class Answerer:
    """Answers the queries that ask for one side of a pair. Every method is collective."""

    def __init__(
        self, catalogue: Catalogue, calibration: Calibration, pair: Pair, side: Side, wanted: Wanted
    ) -> None:
        self.graph, self.pair, self.side, self.wanted = catalogue.graph, pair, side, wanted
        self.is_unseen_loop = partial(catalogue.is_unseen_loop, pair)
        self.matcher = calibration.matcher(pair.name, side)
        if wanted.min_probability is not None and self.matcher is None:
            raise InputError(
                f"min_probability: the pair {pair.name!r} has no probabilities. "
                f"They are fitted in training, on at least {FEWEST_TRIPLES} validation triples."
            )
        allowed = allowed_answers(self.graph, wanted.candidates, pair.answer_type(side))
        count = self.graph.schema.entities[pair.answer_type(side)] if allowed is None else len(allowed)
        self.k = min(wanted.top_k, count)
        # Rivals come from all unknown links, so that no option changes a candidate's probability.
        self.plain = self.retriever = retriever_for(catalogue, pair, side, "all")
        if wanted.include_known or allowed is not None:
            self.retriever = retriever_for(
                catalogue, pair, side, None if wanted.include_known else "all", allowed
            )

    def top(self, given: np.ndarray, relations: np.ndarray, loops: bool) -> tuple[TopK, TopK | None]:
        """The best k candidates, and their pool of rivals if that came with them."""
        top = self.retriever.top(given, relations, max(self.k, POOL) + 1)
        pool = pool_of(self.plain, given, relations, top) if self.retriever is self.plain else None
        if not loops:
            top = top.without(self.is_unseen_loop(given, relations, top.ids))
        return top.first(self.k), pool

    def probabilities(
        self, given: np.ndarray, relations: np.ndarray, top: TopK, pool: TopK | None = None
    ) -> np.ndarray:
        """[m, k], NaN where the pair is not calibrated."""
        if self.matcher is None:
            return np.full(top.ids.shape, np.nan)
        pool = pool or pool_of(self.plain, given, relations)
        found = candidate_probabilities(self.matcher, relations, top, pool)
        return np.where(self.is_unseen_loop(given, relations, top.ids), 0, found)

    def rows(self, numbers: np.ndarray, queries: np.ndarray, loops: bool) -> pa.Table:
        """queries [m, 3] with their `numbers [m]` -> a row for each candidate, or one that says "none"."""
        given, relations, least = queries[:, GIVEN[self.side]], queries[:, 1], self.wanted.min_probability
        top, pool = self.top(given, relations, loops and least is None)
        probabilities = self.probabilities(given, relations, top, pool)
        real = top.ids >= 0 if least is None else (top.ids >= 0) & (probabilities >= least)
        listed = real.copy()
        if least is not None:
            listed[:, 0] |= ~real.any(1)
        rows, real = listed.nonzero()[0], real[listed]
        triples = queries[rows]
        triples[:, ANSWER[self.side]] = np.where(real, top.ids[listed], -1)
        scores, probabilities = (np.where(real, part[listed], np.nan) for part in (top.scores, probabilities))
        return link_rows(self.graph, self.pair, numbers[rows], triples, scores, probabilities)


def answer(
    catalogue: Catalogue,
    calibration: Calibration,
    requests: Iterable[Requests],
    wanted: Wanted,
    *,
    loops: bool = True,
) -> Iterator[pa.Table]:
    """The rows of all queries in their order, a bounded number at a time. Collective.

    Without `loops`, no entity answers itself under a relation that has no self-link in training.
    """
    schema = catalogue.graph.schema
    answerers: dict[tuple[str, Side], Answerer] = {}
    length = max(CHUNK_ROWS // max(min(wanted.top_k, max(schema.entities.values())), POOL), 1)
    for chunk in (chunk for batch in requests for chunk in batch.chunks(length)):
        parts = []
        for pair, side, rows in chunk.groups(schema):
            if (pair.name, side) not in answerers:
                answerers[pair.name, side] = Answerer(catalogue, calibration, pair, side, wanted)
            parts.append(answerers[pair.name, side].rows(chunk.start + rows, chunk.triples[rows], loops))
        yield in_order(parts)
