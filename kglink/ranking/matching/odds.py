"""Learning the odds of a match from its features, with labelled matches or without.

If an entity's partner is known, all its other offers are wrong. They show what the best offers look like for
an entity that has no partner, so matches alone teach both what to take and when to take nothing.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kglink.data.ragged import ranges
from kglink.ranking.matching.competition import Offers, chances, compete
from kglink.support.hashing import scramble, seed_of, uniform

PENALTY, NEWTON_STEPS = 0.05, 30
MOST_MATCHES = 3000  # Of those that one fit learns from.
MOST_RIVALS = 200  # Of many equal rows, the first few get the offers of all. Their lists are cut.
SELF_TEACHING, SHARE_ROUNDS = 4, 4
ENOUGH_LABELS = 50  # With so many, the first fit needs no guesses, and one more fit will do.
FIRST_SHARE, MOST_MATCHED = 0.9, 0.99


class Lists(NamedTuple):
    """The `rows [n]` of some ends' offers, the list `numbers [n]` in rising order, and which is the match."""

    rows: np.ndarray
    numbers: np.ndarray
    is_match: np.ndarray


def lists_of(offers: Offers, matches: np.ndarray) -> Lists:
    """Two lists for each of some rows [m] of `offers`: those of its head, and those of its tail."""
    matches = matches[scramble(offers.keys[matches], seed_of("matches")).argsort()[:MOST_MATCHES]]
    rows, sizes = [], []
    for ends in offers:
        order = ends.argsort(kind="stable")
        first, last = (np.searchsorted(ends[order], ends[matches], side) for side in ("left", "right"))
        # A cut list is a run around its match.
        first = np.maximum(first, np.minimum(order.argsort()[matches], last - MOST_RIVALS))
        sizes.append(np.minimum(last - first, MOST_RIVALS))
        rows.append(order[ranges(first, sizes[-1])])
    found, numbers = np.concatenate(rows), np.repeat(np.arange(2 * len(matches)), np.concatenate(sizes))
    return Lists(found, numbers, found == np.tile(matches, 2)[numbers])


def loss_of(logits: np.ndarray, lists: Lists) -> float:
    """Each list is asked twice: its match should win, and without that, nothing should."""
    starts = np.flatnonzero(np.diff(lists.numbers, prepend=-1))
    asked = logits, np.where(lists.is_match, -np.inf, logits)
    totals = [np.logaddexp(0, np.logaddexp.reduceat(own, starts)) for own in asked]
    return float(np.sum(totals) - logits[lists.is_match].sum())


def fit_weights(features: np.ndarray, lists: Lists, prior: np.ndarray) -> np.ndarray:
    """The lists' features [n, f] -> weights [f + 1], the last for a constant. They stay near the `prior`."""
    from scipy import sparse

    inputs, weights = np.column_stack([features, np.ones(len(features))]).astype(np.float64), prior
    penalties = np.append(np.full(features.shape[1], PENALTY), PENALTY / 100)
    cells = lists.numbers, np.arange(len(inputs))

    def loss(weights: np.ndarray) -> float:
        return loss_of(inputs @ weights, lists) + penalties @ (weights - prior) ** 2 / 2

    for _ in range(NEWTON_STEPS):
        odds = np.exp((inputs @ weights).clip(max=200))
        slope, curvature = penalties * (weights - prior) - inputs[lists.is_match].sum(0), np.diag(penalties)
        both = np.zeros(len(inputs))
        for own in (odds, odds * ~lists.is_match):
            shares = own / (1 + np.bincount(lists.numbers, own))[lists.numbers]
            means = sparse.csr_array((shares, cells)) @ inputs
            slope, curvature, both = slope + means.sum(0), curvature - means.T @ means, both + shares
        step, before = np.linalg.solve(curvature + inputs.T @ (inputs * both[:, None]), slope), loss(weights)
        while loss(weights - step) > before and np.abs(step).max() > 1e-6:
            step /= 2
        weights = weights - step
        if np.abs(step).max() < 1e-4:
            break
    return weights.round(3)  # The last bits vary with the number of threads.


def logits_of(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[e, f] -> [e]. A row's sum does not depend on the other rows, as a matrix product's might."""
    return np.einsum("ef,f->e", features, weights[:-1], dtype=np.float64) + weights[-1]


def settle(
    offers: Offers, logits: np.ndarray, sizes: tuple[int, int], taken: Offers, bonus: float = 0.0
) -> tuple[float, np.ndarray]:
    """What the overlap of the tables adds to every offer's log-odds, and then the chances [e] of all.

    The more of the free entities find a partner, the likelier it is that the others have one too.
    """
    free, found = offers.are_free(taken), np.zeros(len(logits))
    heads, tails = (size - len(np.unique(ends)) for size, ends in zip(sizes, taken, strict=True))
    for _ in range(SHARE_ROUNDS if free.any() else 0):
        found[free] = chances(compete(offers.take(free), logits[free] + bonus))
        matched = min(max(found.sum(), 0.5), MOST_MATCHED * min(heads, tails))
        bonus = round(
            float(np.log(np.sqrt(sizes[0] * sizes[1]) * matched / (heads - matched) / (tails - matched))), 2
        )
    return bonus, found


def teach_itself(
    offers: Offers, features: np.ndarray, prior: np.ndarray, sizes: tuple[int, int], taken: Offers
) -> Iterator[tuple[np.ndarray, float]]:
    """Ever better weights, each with its bonus. They learn from the `taken` matches, and from guessed ones.

    The first guesses are most of the offers that win under the `prior` weights. Later ones are drawn by their
    chances, as the surest alone would teach that a match with a blank cell or a typo is none.
    """
    labelled, free = np.flatnonzero(np.isin(offers.keys, taken.keys)), np.flatnonzero(offers.are_free(taken))
    leads = compete(offers.take(free), logits_of(features, prior)[free] + 10)
    guessed = free[leads >= np.quantile(leads[leads > 0], 1 - FIRST_SHARE)] if (leads > 0).any() else free[:0]
    weights, bonus, turns = prior, 0.0, SELF_TEACHING
    if len(labelled) >= ENOUGH_LABELS:
        guessed, turns = guessed[:0], 2
    for turn in range(turns):
        if len(matches := np.concatenate([labelled, guessed])):
            lists = lists_of(offers, matches)
            weights = fit_weights(features[lists.rows], lists, prior)
        bonus, found = settle(offers, logits_of(features, weights), sizes, taken, bonus)
        guessed = np.flatnonzero(found > uniform(offers.keys, seed_of("guesses", turn)))
        yield weights, bonus
