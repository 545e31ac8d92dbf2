"""Exact top-k. Each process finds the best of its own candidates, and a query's process merges the lists."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from kglink.ranking.exact_scores import Queries, Sweep

SLACK = 8  # The screen keeps this many more than k, so that near-ties at the cut are among them.
NONE = torch.iinfo(torch.int64).min
LAST_ID = (1 << 32) - 1


def top_candidates(sweep: Sweep, given: np.ndarray, relations: np.ndarray, k: int) -> tuple[Tensor, Tensor]:
    """All processes name the same m queries. Each gets, for its part, candidates [own, k] and their scores.

    The best comes first, and of equal ones the lower number. Where candidates run out there is -1 and -inf.
    """
    return top_of_shared(sweep, sweep.shared(given, relations)[1], k)


def top_of_shared(sweep: Sweep, queries: Queries, k: int) -> tuple[Tensor, Tensor]:
    lists = sweep.world.return_rows(_own_best(sweep, queries, k), sweep.world.split(len(queries)))
    return _unpack(_best(lists.transpose(0, 1).flatten(1), k))


def _own_best(sweep: Sweep, queries: Queries, k: int) -> Tensor:
    """The keys [m, k] of the best among this process's candidates."""
    device = sweep.world.device
    scores = torch.full((len(queries), k + SLACK), -torch.inf, device=device)
    columns, error = torch.zeros_like(scores, dtype=torch.int64), torch.zeros(len(queries), device=device)
    for block in sweep.blocks(queries):
        screened, block_error = sweep.screen(queries, block)
        top = screened.topk(min(k + SLACK, screened.shape[1]), sorted=False)
        scores, kept = torch.cat([scores, top.values], 1).topk(k + SLACK)
        columns = torch.cat([columns, top.indices + block.start], 1).gather(1, kept)
        error = torch.maximum(error, block_error)

    cut = scores[:, k - 1] - 2 * error
    rows, places = ((scores >= cut[:, None]) & scores.isfinite()).nonzero(as_tuple=True)
    keys, own = torch.full_like(columns, NONE), columns[rows, places]
    keys[rows, places] = _pack(sweep, sweep.score_own(queries, rows, own), sweep.slots[own])
    in_doubt = keys[:, -1] != NONE  # A candidate that the screen dropped may be as good.
    keys = _best(keys, k)
    if in_doubt.any():
        some, best = queries[in_doubt.cpu().numpy()], keys[in_doubt, :0]
        for block in sweep.blocks(some):
            best = _best(
                torch.cat([best, _pack(sweep, sweep.score_block(some, block), sweep.slots[block])], 1), k
            )
        keys[in_doubt] = best
    return keys


def _best(keys: Tensor, k: int) -> Tensor:
    return F.pad(keys, (0, max(k - keys.shape[1], 0)), value=NONE).topk(k).values


def _pack(sweep: Sweep, scores: Tensor, slots: Tensor) -> Tensor:
    """A score and its candidate as one int64. A greater key has a greater score, or else a lower number."""
    ids = slots * sweep.world.size + sweep.world.rank
    keys = (_ordered((scores + 0.0).view(torch.int32)).long() << 32) + (
        LAST_ID - ids
    )  # + 0.0 turns -0.0 to 0.0
    return keys.masked_fill(scores == -torch.inf, NONE)


def _unpack(keys: Tensor) -> tuple[Tensor, Tensor]:
    ids, scores = LAST_ID - (keys & LAST_ID), _ordered((keys >> 32).int()).view(torch.float32)
    return ids.masked_fill(keys == NONE, -1), scores.masked_fill(keys == NONE, -torch.inf)


def _ordered(bits: Tensor) -> Tensor:
    """Between a float's bits and an int32 that sorts as the float does. It is its own inverse."""
    return torch.where(bits < 0, bits ^ 0x7FFFFFFF, bits)
