"""Logistic regression with terms for each relation, which turns scores into probabilities."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.optim import LBFGS

SHARED_PENALTY, RELATION_PENALTY = 0.01, 1.0
ITERATIONS, BINS = 200, 10
Fitted = dict[str, Any]  # As a saved model holds it: a regression, and what else was noted of it.


@dataclass(frozen=True)
class Logistic:
    """`weights [relations, f + 1]` apply to f features, standardised by `mean` and `scale`, and then to 1."""

    mean: np.ndarray
    scale: np.ndarray
    weights: np.ndarray

    @classmethod
    def fit(
        cls, features: np.ndarray, relations: np.ndarray, labels: np.ndarray, *, count: int, rising: int
    ) -> "Logistic":
        """features [n, f], relations [n] of `count`, labels [n]. The first `rising` features weigh above 0.

        A relation's weights are the shared ones plus its own, which a penalty keeps small. So a relation
        with few examples, or none, is calibrated like the others.
        """
        mean, scale = features.mean(0), features.std(0).clip(min=1e-6)
        inputs, rows = torch.from_numpy(_inputs(features, mean, scale)), torch.tensor(relations).long()
        # Platt's targets: a few examples that separate perfectly are no ground for certainty.
        trues, falses = labels.sum(), (~labels).sum()
        targets = torch.from_numpy(np.where(labels, (trues + 1) / (trues + 2), 1 / (falses + 2)))
        shared = inputs.new_zeros(inputs.shape[1], requires_grad=True)
        own = inputs.new_zeros(count, inputs.shape[1], requires_grad=True)

        def weights() -> Tensor:
            total = shared + own
            return torch.cat([F.softplus(total[:, :rising]), total[:, rising:]], 1)

        def loss() -> Tensor:
            logits = (weights().index_select(0, rows) * inputs).sum(1)
            value = F.binary_cross_entropy_with_logits(logits, targets, reduction="sum")
            return value + SHARED_PENALTY * shared.square().sum() + RELATION_PENALTY * own.square().sum()

        minimise(loss, [shared, own])
        # Rounded, so that the last bits of a sum, which vary with the threads, do not reach the saved model.
        return cls(mean, scale, weights().detach().numpy().round(6))

    def __call__(self, features: np.ndarray, relations: np.ndarray) -> np.ndarray:
        """features [..., f], relations [...] -> probabilities [...]."""
        logits = (self.weights[relations] * _inputs(features, self.mean, self.scale)).sum(-1)
        return np.exp(-np.logaddexp(0, -logits))

    def to_dict(self) -> Fitted:
        return {name: values.tolist() for name, values in asdict(self).items()}

    @classmethod
    def from_dict(cls, values: Fitted) -> "Logistic":
        return cls(*(np.array(values[name]) for name in ("mean", "scale", "weights")))


def minimise(loss: Callable[[], Tensor], weights: list[Tensor]) -> None:
    optimizer = LBFGS(weights, max_iter=ITERATIONS, history_size=20, line_search_fn="strong_wolfe")

    def with_gradients() -> Tensor:
        optimizer.zero_grad()
        (value := loss()).backward()
        return value.detach()

    optimizer.step(with_gradients)


def calibration_error(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The mean gap between the probability and the share that is true, over bins of equal width."""
    bins = (probabilities * BINS).astype(int).clip(max=BINS - 1)
    return float(np.abs(np.bincount(bins, probabilities - labels)).sum() / len(labels))


def _inputs(features: np.ndarray, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return np.concatenate([(features - mean) / scale, np.ones((*features.shape[:-1], 1))], -1)
