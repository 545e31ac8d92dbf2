"""Losses: how far a query's answer is from standing out among its negatives."""

from typing import Any

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import Tensor

from kglink.model.component import Component


class Loss(Component):
    """One number for each query. The trainer weighs and sums them, over the step's global count."""

    def forward(self, positives: Tensor, negatives: Tensor) -> Tensor:
        """positives [m], negatives [m, n] -> [m].

        `negatives` may have 16 bits. It is -inf where a candidate is a known answer, maybe in a whole row.
        """
        raise NotImplementedError(
            f"{type(self).__name__} must define forward(positives, negatives). "
            "To train a saved model that has a loss of your own, load it with that class in `custom`."
        )

    def of_outputs(self, outputs: Tensor, extras: dict[str, Tensor]) -> Tensor | None:
        """A decoder's `outputs [m, ...]` and the triples' extra columns [m] -> a further loss [m]."""
        return None


class Softmax(Loss):
    """The cross-entropy of the answer among itself and the negatives, with `margin` taken off its score."""

    kind = "softmax"

    def __init__(self, margin: NonNegativeFloat = 0.0) -> None:
        super().__init__()
        self.margin = margin

    def forward(self, positives: Tensor, negatives: Tensor) -> Tensor:
        return _CrossEntropy.apply(positives - self.margin, negatives)


class Margin(Loss):
    """The mean over the negatives of how far each comes within `margin` of the answer."""

    kind = "margin"

    def __init__(self, margin: NonNegativeFloat = 1.0) -> None:
        super().__init__()
        self.margin = margin

    def forward(self, positives: Tensor, negatives: Tensor) -> Tensor:
        count = (negatives != -torch.inf).sum(1).clamp(min=1)
        return F.relu(negatives.float() + (self.margin - positives)[:, None]).sum(1) / count


class Adversarial(Loss):
    """The logistic loss of score + `margin`, with negatives weighted by softmax(`sharpness` * score).

    This is the self-adversarial loss of Sun et al. (2019). Scores that are distances need a margin.
    """

    kind = "adversarial"

    def __init__(self, margin: float = 0.0, sharpness: NonNegativeFloat = 1.0) -> None:
        super().__init__()
        self.margin, self.sharpness = margin, sharpness

    def forward(self, positives: Tensor, negatives: Tensor) -> Tensor:
        negatives = negatives.float()
        logits = (self.sharpness * negatives.detach()).masked_fill(negatives == -torch.inf, -1e30)
        wrong = (logits.softmax(1) * F.softplus(negatives + self.margin)).sum(1)
        return F.softplus(-positives - self.margin) + wrong


class _CrossEntropy(torch.autograd.Function):
    """Autograd's own would keep several fp32 copies of the score matrix, the largest tensor of a step."""

    @staticmethod
    def forward(ctx: Any, positives: Tensor, negatives: Tensor) -> Tensor:
        top = torch.maximum(positives, negatives.amax(1)) if negatives.shape[1] else positives
        weights = negatives.to(top.dtype, copy=True).sub_(top[:, None]).exp_()
        others = weights.sum(1)
        total = others + (positives - top).exp()
        ctx.save_for_backward(weights, others, total)
        ctx.dtype = negatives.dtype
        return total.log() + top - positives

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        weights, others, total = ctx.saved_tensors
        scale = gradients[0] / total
        return -others * scale, weights.mul_(scale[:, None]).to(ctx.dtype)
