"""From the odds of single matches to their probabilities, where each entity has at most one partner.

A set of matches is as likely as the product of their odds. Belief propagation sums over all such sets: each
end of a possible match tells it how likely that end is to be free of its other offers.
"""

from typing import NamedTuple

import numpy as np

from kglink.data.ragged import distinct

ROUNDS = 30
SUREST = 25.0  # Greater log-odds would swallow their rivals in a sum of float64.


class Offers(NamedTuple):
    """e possible matches, between `heads [e]` and `tails [e]`, sorted by head and then tail."""

    heads: np.ndarray
    tails: np.ndarray

    @classmethod
    def distinct(cls, heads: np.ndarray, tails: np.ndarray) -> "Offers":
        keys = distinct(cls(heads, tails).keys)
        return cls((keys >> 32).astype(np.int32), keys.astype(np.int32))

    @property
    def keys(self) -> np.ndarray:
        return (self.heads.astype(np.int64) << 32) + self.tails

    def __or__(self, other: "Offers") -> "Offers":
        return Offers.distinct(*map(np.concatenate, zip(self, other, strict=True)))

    def take(self, rows: np.ndarray) -> "Offers":
        return Offers(self.heads[rows], self.tails[rows])

    def are_free(self, taken: "Offers") -> np.ndarray:
        """Whether neither end [e] is one of those matches."""
        return ~np.isin(self.heads, taken.heads) & ~np.isin(self.tails, taken.tails)


def compete(offers: Offers, logits: np.ndarray) -> np.ndarray:
    """Each offer's log-odds on its own [e] -> its log-odds among all [e]."""
    logits = logits.astype(np.float64)
    logits = np.minimum(logits, SUREST - 5) + 5 * np.tanh((logits - SUREST + 5).clip(min=0) / 20)
    heads, tails = (ends.astype(np.intp) for ends in offers)
    odds, free_head, free_tail = np.exp(logits), np.ones(len(logits)), np.ones(len(logits))
    for _ in range(ROUNDS):
        free_head = _free(heads, odds * free_tail)
        free_tail = _free(tails, odds * free_head)
    return logits + np.log(free_head * free_tail)


def chances(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


def _free(ends: np.ndarray, odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + (np.bincount(ends, odds)[ends] - odds))
