"""Choosing among offers, so that each entity gets at most one partner."""

import numpy as np

from kglink.ranking.matching.competition import Offers


def best_matches(offers: Offers, gains: np.ndarray) -> np.ndarray:
    """The sorted rows of the offers that have the greatest sum of `gains [e]`, which are from 0 to 1."""
    from scipy import sparse
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    (_, heads), (_, tails) = (np.unique(ends, return_inverse=True) for ends in offers)
    is_alone = (np.bincount(heads)[heads] == 1) & (np.bincount(tails)[tails] == 1)
    if not len(rivals := np.flatnonzero(~is_alone)):
        return np.flatnonzero(is_alone)
    (_, heads), (_, tails) = (np.unique(ends[rivals], return_inverse=True) for ends in offers)
    # SciPy gives every head a tail, so each has one of its own that stands for none. Whole costs keep its
    # search from circling among near ties.
    own, count = np.arange(heads.max() + 1), tails.max() + 1
    costs = np.round(1e6 * np.append(2 - gains[rivals], np.full(len(own), 2.000001)))
    cells = np.append(heads, own).astype(np.int32), np.append(tails, count + own).astype(np.int32)
    _, partners = min_weight_full_bipartite_matching(sparse.csr_array((costs, cells)))
    return np.union1d(np.flatnonzero(is_alone), rivals[partners[heads] == tails])


def best_couples(offers: Offers, gains: np.ndarray) -> np.ndarray:
    """The same within one table, where an entity's two roles are one. The best offers are taken first."""
    rows, taken = [], set[int]()
    for row in np.argsort(-gains, kind="stable").tolist():
        if taken.isdisjoint(ends := (int(offers.heads[row]), int(offers.tails[row]))):
            taken.update(ends)
            rows.append(row)
    return np.sort(np.array(rows, np.int64))
