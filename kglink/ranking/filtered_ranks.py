"""Exact filtered ranks, by counting. Each process counts among its own candidates, and the counts add up."""

import numpy as np
import torch
from torch import Tensor

from kglink.ranking.exact_scores import Queries, Sweep

MOST_IN_DOUBT = 0.02  # Past this share of a block, one float64 product beats scoring pair by pair.


def rank_answers(sweep: Sweep, given: np.ndarray, relations: np.ndarray, answers: np.ndarray) -> Tensor:
    """All processes name the same m queries, whose answers the sweep knows. Each gets the ranks of its part.

    A rank is 1, plus the number of better candidates, plus half the number of tied ones.
    """
    world, counts = sweep.world, sweep.world.split(len(given))
    own, queries = sweep.shared(given, relations)
    targets = world.gather_rows(sweep.score_answers(own, answers[world.part(len(given))]), counts)
    halves = torch.zeros(len(given), dtype=torch.int64, device=world.device)
    for block in sweep.blocks(queries):
        halves += _halves_ahead(sweep, queries, targets, block)
    return 1 + world.return_rows(halves, counts).sum(0).double() / 2


def _halves_ahead(sweep: Sweep, queries: Queries, targets: Tensor, block: slice) -> Tensor:
    """For each query [m]: 2 for each candidate of the block that beats its target, 1 for each that ties."""
    scores, error = sweep.screen(queries, block)
    high, low = (targets + error)[:, None], (targets - error)[:, None]
    marks = torch.empty_like(scores)  # Comparing into floats, and summing those, is vectorised on a CPU.
    ahead = torch.gt(scores, high, out=marks).sum(1).long()
    in_doubt = torch.ge(scores, low, out=marks).sum(1).long() - ahead
    if in_doubt.sum() > MOST_IN_DOUBT * scores.numel():
        scores = sweep.score_block(queries, block)
        return (scores > targets[:, None]).sum(1) + (scores >= targets[:, None]).sum(1)
    some = in_doubt.nonzero()[:, 0]
    scores = scores.index_select(0, some)
    rows, columns = ((scores >= low[some]) & (scores <= high[some])).nonzero(as_tuple=True)
    rows = some[rows]
    exact = sweep.score_own(queries, rows, columns + block.start)
    return (2 * ahead).index_add_(0, rows, (exact > targets[rows]).long() + (exact >= targets[rows]))
