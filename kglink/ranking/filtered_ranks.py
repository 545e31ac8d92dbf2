"""Exact filtered ranks, by counting. Each process counts among its own candidates, and the counts add up."""

import numpy as np
import torch
from torch import Tensor

from kglink.ranking.exact_scores import ExactScores, QueryVectors

MOST_IN_DOUBT = 0.02  # Past this share of a block, one float64 product beats scoring pair by pair.


def rank_answers(exact: ExactScores, given: np.ndarray, relations: np.ndarray, answers: np.ndarray) -> Tensor:
    """All processes name the same m queries, whose answers `exact` hides. Each gets the ranks of its part.

    A rank is 1, plus the number of better candidates, plus half the number of tied ones.
    """
    world, queries = exact.world, exact.encode(given, relations)
    targets = exact.score_answers(queries, answers)[:, None]
    halves = torch.zeros(len(given), dtype=torch.int64, device=world.device)
    vectors = None if exact.has_float64 else exact.answers[0].fetch(torch.from_numpy(answers).long())
    for block in exact.blocks(queries):
        if vectors is None:
            halves += _screened_halves(exact, queries, targets, block)
        else:  # In fp32 a score may vary with its place in the batch, so an equal vector is made to tie.
            scores, candidates = exact.score_block(queries, block), exact.answers[0].local[exact.slots[block]]
            is_equal = (torch.cdist(vectors, candidates, p=0) == 0) & scores.isfinite()
            halves += _halves(torch.where(is_equal, targets, scores), targets)
    return 1 + world.return_rows(halves, world.split(len(given))).sum(0).double() / 2


def _halves(scores: Tensor, targets: Tensor) -> Tensor:
    """scores [m, n], targets [m, 1] -> [m]: 2 for each score that beats its target, 1 for each that ties."""
    return (scores > targets).sum(1) + (scores >= targets).sum(1)


def _screened_halves(exact: ExactScores, queries: QueryVectors, targets: Tensor, block: slice) -> Tensor:
    scores, error = exact.screen(queries, block)
    high, low = targets + error[:, None], targets - error[:, None]
    marks = torch.empty_like(scores)  # Comparing into floats, and summing those, is vectorised on a CPU.
    ahead = torch.gt(scores, high, out=marks).sum(1).long()
    in_doubt = torch.ge(scores, low, out=marks).sum(1).long() - ahead
    if in_doubt.sum() > MOST_IN_DOUBT * scores.numel():
        return _halves(exact.score_block(queries, block), targets)
    some = in_doubt.nonzero()[:, 0]
    scores = scores.index_select(0, some)
    rows, columns = ((scores >= low[some]) & (scores <= high[some])).nonzero(as_tuple=True)
    scores = exact.score_own(queries, some[rows], columns + block.start)
    return (2 * ahead).index_add_(0, some[rows], _halves(scores[:, None], targets[some[rows]]))
