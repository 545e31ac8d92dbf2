"""How far the difference between two runs could be chance."""

import numpy as np

from kglink.support.hashing import seed_of

RESAMPLES, CONFIDENCE = 2000, 0.95


def paired_intervals(differences: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Each query's differences [n, columns] -> the percentile interval [columns, 2] of each column's mean.

    Queries with the same number in `units [n]` are drawn together. The two queries of a triple are mostly
    both easy or both hard, so to draw them apart would make the interval too narrow. A NaN is left out.
    """
    count = units.max() + 1
    sums, sizes = np.zeros((2, count, differences.shape[1]))
    np.add.at(sums, units, np.nan_to_num(differences))
    np.add.at(sizes, units, ~np.isnan(differences))
    random = np.random.default_rng(seed_of("bootstrap"))
    means = np.full((RESAMPLES, differences.shape[1]), np.nan)
    for row in means:
        times_drawn = np.bincount(random.integers(count, size=count), minlength=count).astype(np.float64)
        drawn = times_drawn @ sizes
        np.divide(times_drawn @ sums, drawn, out=row, where=drawn > 0)
    return np.nanquantile(means, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0).T
