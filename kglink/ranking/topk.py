"""Exact top-k. Each process finds the best of its own candidates, and a query's process merges the lists."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from kglink.ranking.exact_scores import ExactScores, QueryVectors

SLACK = 8  # The screen keeps this many more than k, so that near-ties at the cut are among them.
NONE = torch.iinfo(torch.int64).min
LAST_ID = (1 << 32) - 1


def top_candidates(exact: ExactScores, queries: QueryVectors, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Candidates [m, k] and their scores, best first, and of equal ones the lower number. Collective."""
    world, counts = exact.world, exact.world.split(len(queries))
    lists = world.return_rows(_own_best(exact, queries, k), counts)
    keys = world.gather_rows(_best(lists.transpose(0, 1).flatten(1), k), counts).cpu()
    ids, scores = LAST_ID - (keys & LAST_ID), _ordered((keys >> 32).int()).view(torch.float32)
    return ids.masked_fill(keys == NONE, -1).numpy(), scores.masked_fill(keys == NONE, -torch.inf).numpy()


def _own_best(exact: ExactScores, queries: QueryVectors, k: int) -> Tensor:
    """The keys [m, k] of the best among this process's candidates."""
    device = exact.world.device
    scores = torch.full((len(queries), k + SLACK), -torch.inf, device=device)
    columns, error = torch.zeros_like(scores, dtype=torch.int64), torch.zeros(len(queries), device=device)
    for block in exact.blocks(queries):
        screened, block_error = exact.screen(queries, block)
        top = screened.topk(min(k + SLACK, screened.shape[1]), sorted=False)
        scores, kept = torch.cat([scores, top.values], 1).topk(k + SLACK)
        columns = torch.cat([columns, top.indices + block.start], 1).gather(1, kept)
        error = torch.maximum(error, block_error)

    cut = scores[:, k - 1] - 2 * error
    rows, places = ((scores >= cut[:, None]) & scores.isfinite()).nonzero(as_tuple=True)
    keys, own = torch.full_like(columns, NONE), columns[rows, places]
    keys[rows, places] = _pack(exact, exact.score_own(queries, rows, own), exact.slots[own])
    in_doubt = keys[:, -1] != NONE  # A candidate that the screen dropped may be as good.
    keys = _best(keys, k)
    if in_doubt.any():
        some, best = queries[in_doubt.cpu().numpy()], keys[in_doubt, :0]
        for block in exact.blocks(some):
            found = _pack(exact, exact.score_block(some, block), exact.slots[block])
            best = _best(torch.cat([best, found], 1), k)
        keys[in_doubt] = best
    return keys


def _best(keys: Tensor, k: int) -> Tensor:
    return F.pad(keys, (0, max(k - keys.shape[1], 0)), value=NONE).topk(k).values


def _pack(exact: ExactScores, scores: Tensor, slots: Tensor) -> Tensor:
    """A score and its candidate as one int64. A greater key has a greater score, or else a lower number."""
    ids = slots * exact.world.size + exact.world.rank
    bits = _ordered((scores + 0.0).view(torch.int32))  # + 0.0 turns -0.0 to 0.0
    return ((bits.long() << 32) + (LAST_ID - ids)).masked_fill(scores == -torch.inf, NONE)


def _ordered(bits: Tensor) -> Tensor:
    """Between a float's bits and an int32 that sorts as the float does. It is its own inverse."""
    return torch.where(bits < 0, bits ^ 0x7FFFFFFF, bits)
