"""The contract of a retriever, which turns query vectors into top candidates, and the choice of one."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from kglink.data.store import Which
from kglink.ranking.catalogue import Catalogue
from kglink.ranking.exact_scores import QUERY_CHUNK, ExactScores, QueryVectors, chunks, exact_arithmetic
from kglink.ranking.topk import top_candidates
from kglink.schema import Pair, Side


class TopK(NamedTuple):
    """Each query's candidates `ids [m, k]` and their `scores [m, k]`, best first, then -1 and -inf."""

    ids: np.ndarray
    scores: np.ndarray

    def first(self, k: int) -> "TopK":
        return TopK(self.ids[:, :k], self.scores[:, :k])

    def without(self, dropped: np.ndarray) -> "TopK":
        """The lists closed up, without the candidates where `dropped [m, k]` is true."""
        order = dropped.argsort(axis=1, kind="stable")
        ids, scores = np.where(dropped, -1, self.ids), np.where(dropped, -np.inf, self.scores)
        return TopK(np.take_along_axis(ids, order, 1), np.take_along_axis(scores, order, 1))


class Retriever(ABC):
    """All processes make each call with the same arguments, and all get the whole result."""

    def __init__(self, exact: ExactScores) -> None:
        self.exact = exact

    @abstractmethod
    def search(self, queries: QueryVectors, k: int) -> TopK:
        """The k best of `exact`'s candidates, with its scores. An index may miss some."""

    def top(self, given: np.ndarray, relations: np.ndarray, k: int) -> TopK:
        """given [m], relations [m], with m >= 1 -> their k best candidates."""
        with exact_arithmetic(self.exact.world.device):
            encoded = (
                self.exact.encode(given[rows], relations[rows]) for rows in chunks(len(given), QUERY_CHUNK)
            )
            return TopK(
                *map(np.concatenate, zip(*(self.search(queries, k) for queries in encoded), strict=True))
            )


class ExactRetriever(Retriever):
    def search(self, queries: QueryVectors, k: int) -> TopK:
        return TopK(*top_candidates(self.exact, queries, k))


def retriever_for(
    catalogue: Catalogue, pair: Pair, side: Side, hide: Which | None, allowed: np.ndarray | None = None
) -> Retriever:
    """Mining, prediction, calibration and the fitting of weights all get their retriever here."""
    return ExactRetriever(ExactScores(catalogue, pair, side, hide, allowed))
