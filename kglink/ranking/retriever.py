"""Retrievers turn query vectors into top candidates: their contract, and the exact one."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from kglink.distributed.world import World
from kglink.ranking.exact_scores import QUERY_CHUNK, ExactScores, QueryVectors, chunks, exact_arithmetic

SLACK = 8  # The screen keeps this many more than k, so that near-ties at the cut are among them.
NONE = torch.iinfo(torch.int64).min
LAST_ID = (1 << 32) - 1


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
        runs = chunks(len(given), QUERY_CHUNK)
        with exact_arithmetic(self.exact.world.device):
            parts = [self.search(self.exact.encode(given[rows], relations[rows]), k) for rows in runs]
        return TopK(*map(np.concatenate, zip(*parts, strict=True)))

    def score_triples(self, triples: np.ndarray) -> np.ndarray:
        """triples [m, 3], with m >= 1 -> the scores [m] that `top` would give their answers."""
        return self.exact.score_triples(triples)

    def with_no_answers(self) -> "Retriever":
        """Of one that hides all known answers: the retriever as it would be if they were no candidates."""
        return self


class ExactRetriever(Retriever):
    """Each process finds the best of its own candidates. Of equal ones, the lower number comes first."""

    def search(self, queries: QueryVectors, k: int) -> TopK:
        return best_of_all(self.exact.world, self._own_best(queries, k))

    def _own_best(self, queries: QueryVectors, k: int) -> Tensor:
        """The keys [m, k] of the best among this process's candidates."""
        exact, device = self.exact, self.exact.world.device
        scores = torch.full((len(queries), k + SLACK), -torch.inf, device=device)
        columns, error = torch.zeros_like(scores, dtype=torch.int64), scores.new_zeros(len(queries))
        for block in exact.blocks(queries):
            screened, block_error = exact.screen(queries, block)
            top = screened.topk(min(k + SLACK, screened.shape[1]), sorted=False)
            scores, kept = torch.cat([scores, top.values], 1).topk(k + SLACK)
            columns = torch.cat([columns, top.indices + block.start], 1).gather(1, kept)
            error = torch.maximum(error, block_error)

        cut = scores[:, k - 1] - 2 * error
        rows, places = ((scores >= cut[:, None]) & scores.isfinite()).nonzero(as_tuple=True)
        keys, own = torch.full_like(columns, NONE), columns[rows, places]
        keys[rows, places] = keys_of(exact.world, exact.score_own(queries, rows, own), exact.slots[own])
        in_doubt = keys[:, -1] != NONE  # A candidate that the screen dropped may be as good.
        keys = best_keys(keys, k)
        if in_doubt.any():
            some, best = queries[in_doubt.cpu().numpy()], keys[in_doubt, :0]
            for block in exact.blocks(some):
                found = keys_of(exact.world, exact.score_block(some, block), exact.slots[block])
                best = best_keys(torch.cat([best, found], 1), k)
            keys[in_doubt] = best
        return keys


def best_of_all(world: World, keys: Tensor) -> TopK:
    """Each process's keys [m, k] -> the k best of them all. Collective."""
    counts = world.split(len(keys))
    lists = world.return_rows(keys, counts).transpose(0, 1).flatten(1)
    keys = world.gather_rows(best_keys(lists, keys.shape[1]), counts).cpu()
    ids, scores = LAST_ID - (keys & LAST_ID), _ordered((keys >> 32).int()).view(torch.float32)
    return TopK(np.where(keys == NONE, -1, ids), np.where(keys == NONE, -np.inf, scores))


def best_keys(keys: Tensor, k: int) -> Tensor:
    return F.pad(keys, (0, max(k - keys.shape[1], 0)), value=NONE).topk(k).values


def keys_of(world: World, scores: Tensor, slots: Tensor) -> Tensor:
    """A score and its candidate as one int64. A greater key has a greater score, or else a lower number."""
    ids = slots * world.size + world.rank
    bits = _ordered((scores + 0.0).view(torch.int32))  # + 0.0 turns -0.0 to 0.0
    return ((bits.long() << 32) + (LAST_ID - ids)).masked_fill(scores == -torch.inf, NONE)


def _ordered(bits: Tensor) -> Tensor:
    """Between a float's bits and an int32 that sorts as the float does. It is its own inverse."""
    return torch.where(bits < 0, bits ^ 0x7FFFFFFF, bits)
