"""The two terms of the usual loss, with gradients written by hand: they pass over memory far less often."""

import math
from typing import Any

import torch
from torch import Tensor

from kglink.model.kernel_loading import arrays
from kglink.model.precision import DTYPES, Precision
from kglink.training.compiled import kernels_for

# Products of round sizes are up to a third faster, and a CPU compiles a kernel for each new 16-bit shape.
ROUND_QUERIES, ROUND_CANDIDATES = 32, 32
LOG2_E = math.log2(math.e)
# Beside a weight of 1, none under 2 to this power counts. Far smaller ones slow a CPU's products tenfold.
LEAST_EXPONENT = -60


def padded(rows: Tensor, multiple: int, dtype: torch.dtype | None = None, spare: int = 0) -> Tensor:
    """`rows`, then at least `spare` rows of zeros, up to a multiple."""
    count = len(rows) + spare
    result = rows.new_empty(count + -count % multiple, *rows.shape[1:], dtype=dtype)
    result[: len(rows)], result[len(rows) :] = rows, 0
    return result


def products(queries: Tensor, candidates: Tensor, precision: Precision) -> Tensor:
    """[m, width], [n, width] -> [m, n] in 16 bits."""
    left = padded(queries, ROUND_QUERIES, DTYPES[precision])
    right = padded(candidates, ROUND_CANDIDATES, DTYPES[precision])
    return (left @ right.T)[: len(queries), : len(candidates)]


def fused_losses(
    scorer: Any,
    queries: Tensor,
    positives: Tensor,
    candidates: Tensor,
    known: Tensor,
    shifts: Tensor | None,
    precision: Precision,
) -> Tensor:
    """A drop-in for the plain path of `query_losses`, for a `Softmax` of dot products in fp32 or bf16."""
    function = SoftmaxInBf16 if precision == "bf16" else SoftmaxOfProducts
    return function.apply(positives - scorer.loss.margin, scorer.tempered(queries), candidates, known, shifts)


class SoftmaxOfProducts(torch.autograd.Function):
    """`Softmax` of `queries [m, width] @ candidates [n, width].T + shifts [n]`, less `known [2, k]`.

    One matrix holds the scores and then their exponentials. Each query's own gradient scales its vector
    rather than its row of that matrix. It works in powers of 2, which some CPUs take twice as fast.
    """

    @staticmethod
    def forward(
        ctx: Any, positives: Tensor, queries: Tensor, candidates: Tensor, known: Tensor, shifts: Tensor | None
    ) -> Tensor:
        m, n, own = len(queries), len(candidates), positives * LOG2_E
        candidates = padded(candidates, ROUND_CANDIDATES)
        matrix = padded(queries, ROUND_QUERIES).mul_(LOG2_E) @ candidates.T
        matrix.index_put_((known[0], known[1]), matrix.new_full((), -torch.inf))
        shifts = candidates.new_zeros(n) if shifts is None else shifts * LOG2_E
        if kernels := kernels_for(matrix):  # The same, while each row is in the cache.
            top, others = own.clone(), own.new_empty(m)
            kernels.exponentiate(*arrays(matrix, shifts, LEAST_EXPONENT, top, others))
        else:
            scores = matrix[:m, :n].add_(shifts)
            top = torch.maximum(own, scores.amax(1)) if n else own
            scores.sub_(top[:, None]).clamp_(min=LEAST_EXPONENT).exp2_()
            matrix.index_put_((known[0], known[1]), matrix.new_zeros(()))
            others = scores.sum(1)
        total = others + (own - top).exp2()
        ctx.save_for_backward(queries, candidates, matrix, others, total)
        ctx.n = n
        return total.log() + (top - own) / LOG2_E

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        queries, candidates, weights, others, total = ctx.saved_tensors
        scale = (gradients[0] / total)[:, None]
        to_queries = (weights @ candidates)[: len(queries)].mul_(scale)
        to_candidates = weights.T @ padded(queries * scale, ROUND_QUERIES)
        return -others * scale[:, 0], to_queries, to_candidates[: ctx.n], None, None


class SoftmaxInBf16(torch.autograd.Function):
    """The same in bf16, where the scores are written once and the probabilities once.

    A loss reads at most 87, past which a probability is 0 in bf16. Its gradient is right all the same.
    """

    @staticmethod
    def forward(
        ctx: Any, positives: Tensor, queries: Tensor, candidates: Tensor, known: Tensor, shifts: Tensor | None
    ) -> Tensor:
        m, n = len(queries), len(candidates)
        candidates = padded(candidates, ROUND_CANDIDATES, torch.bfloat16, spare=1)
        scores = padded(queries, ROUND_QUERIES, torch.bfloat16) @ candidates.T
        if shifts is not None:
            scores += padded(shifts, ROUND_CANDIDATES, torch.bfloat16, spare=1)
        scores[:m, n], scores[:, n + 1 :] = positives, -torch.inf  # Column n holds each query's own answer.
        scores.index_put_((known[0], known[1]), scores.new_full((), -torch.inf))
        probabilities = scores.softmax(1)
        own = probabilities[:m, n].float()
        probabilities[:, n] = 0
        others = probabilities[:m].sum(1).float()  # 1 - own has no bits left where own is near 1.
        ctx.save_for_backward(queries, candidates, probabilities, others)
        ctx.n = n
        return (others / own.clamp(min=torch.finfo().tiny)).log1p()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        (queries, candidates, probabilities, others), scale = ctx.saved_tensors, gradients[0][:, None]
        to_queries = (probabilities @ candidates)[: len(queries)].float().mul_(scale)
        to_candidates = probabilities.T @ padded(queries * scale, ROUND_QUERIES, torch.bfloat16)
        return -others * gradients[0], to_queries, to_candidates[: ctx.n].float(), None, None


class Penalty(torch.autograd.Function):
    """factors [m, parts, any] -> [m]: the sum of n3 |x|³ + l2 |x|² over numbers x that have `parts`."""

    @staticmethod
    def forward(ctx: Any, factors: Tensor, n3: float, l2: float) -> Tensor:
        first, *rest = factors.unbind(1)
        squares = first * first
        for part in rest:
            squares.addcmul_(part, part)
        lengths = squares.sqrt()
        ctx.save_for_backward(factors, lengths)
        ctx.n3, ctx.l2 = n3, l2
        of_squares = l2 * squares.sum(1) if l2 else 0
        return n3 * squares.mul_(lengths).sum(1) + of_squares

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        (factors, lengths), scale = ctx.saved_tensors, gradients[0][:, None]
        slopes = lengths * (3 * ctx.n3 * scale)
        return factors * (slopes.add_(2 * ctx.l2 * scale) if ctx.l2 else slopes)[:, None], None, None
