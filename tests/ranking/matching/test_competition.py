"""The arithmetic of matching, against enumeration and general solvers."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment, minimize

from kglink.ranking.matching.assignment import best_matches
from kglink.ranking.matching.competition import Offers, chances, compete
from kglink.ranking.matching.odds import MOST_RIVALS, PENALTY, fit_weights, lists_of


def random_offers(random, heads, tails, count):
    return Offers.distinct(random.integers(heads, size=count), random.integers(tails, size=count))


def test_probabilities_are_exact_where_offers_form_no_cycle():
    offers = Offers.distinct(np.array([0, 0, 0, 1, 1, 2, 3, 3, 4]), np.array([0, 1, 2, 2, 3, 3, 1, 4, 5]))
    logits, total, wanted = np.random.default_rng(0).normal(1, 3, 9), 0, np.zeros(9)
    for chosen in map(np.array, product([False, True], repeat=9)):
        if all(len(set(ends[chosen])) == chosen.sum() for ends in offers):
            total, wanted = (
                total + np.exp(logits[chosen].sum()),
                wanted + chosen * np.exp(logits[chosen].sum()),
            )
    assert chances(compete(offers, logits)) == pytest.approx(wanted / total)


def test_equal_rivals_share_a_partner_however_sure_each_is():
    offers = Offers(np.array([0, 1, 2]), np.array([0, 0, 0]))
    assert chances(compete(offers, np.array([500.0, 500.0, -500.0]))) == pytest.approx(
        [0.5, 0.5, 0], abs=1e-4
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_assignment_has_the_greatest_sum(seed):
    offers = random_offers(random := np.random.default_rng(seed), 30, 40, 20 * seed + 1)
    gains, dense = random.random(len(offers.heads)), np.zeros((30, 40))
    dense[offers] = gains
    rows = best_matches(offers, gains)
    assert all(len(set(ends[rows])) == len(rows) for ends in offers)
    assert gains[rows].sum() == pytest.approx(dense[linear_sum_assignment(dense, maximize=True)].sum())


def test_the_list_of_a_hub_is_cut_and_keeps_its_match():
    offers = Offers(np.arange(1000), np.zeros(1000, int))
    for match in (0, 500, 999):
        lists = lists_of(offers, np.array([match]))
        assert np.bincount(lists.numbers).tolist() == [1, MOST_RIVALS]
        assert lists.rows[lists.is_match].tolist() == [match, match]


def test_the_weights_are_the_likeliest():
    offers = random_offers(random := np.random.default_rng(0), 20, 20, 90)
    features = random.random((len(offers.heads), 2))
    matches, prior = best_matches(offers, features[:, 0]), np.array([1.0, 1.0, 0.0])

    def loss(weights):
        odds = np.exp(features @ weights[:2] + weights[2])
        total = PENALTY * np.square(weights - prior) @ [1, 1, 0.01] / 2
        for ends, match in product(offers, matches):
            offered = 1 + odds[ends == ends[match]].sum()
            total -= np.log(odds[match] / offered) + np.log(1 / (offered - odds[match]))
        return total

    lists = lists_of(offers, matches)
    assert fit_weights(features[lists.rows], lists, prior) == pytest.approx(minimize(loss, prior).x, abs=2e-3)
