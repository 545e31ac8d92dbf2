"""Echoes: triples whose two entities are also joined by another training triple of the pair."""

import numpy as np

from kglink.data.graph import Graph
from kglink.schema import Pair

SAMPLE, CHUNK = 20_000, 1 << 20
STANDARD_ERRORS = 3


def missing_echoes(graph: Graph) -> float:
    """By how much the share of echoes is greater in training than in validation, beyond what chance explains.

    It is 0 for a random split, and large where a split keeps all links between two entities together.
    """
    gaps, sizes = [], []
    for name, pair in graph.schema.pairs.items():
        train, valid = graph.triples(name, "train"), graph.triples(name, "valid")
        if len(train) and len(valid) and not pair.repeats:  # A repeat would count as its own echo.
            own, held_out = (_keys(pair, _sample(triples)) for triples in (train, valid))
            counts = _links_between(np.concatenate([own, held_out]), pair, train)
            share = (counts[: len(own)] > 1).mean()
            gap = share - (counts[len(own) :] > 0).mean()
            error = np.sqrt(share * (1 - share) * (1 / len(own) + 1 / len(held_out)))
            gaps.append(gap if gap > STANDARD_ERRORS * error else 0)
            sizes.append(len(train))
    return float(np.average(gaps, weights=sizes)) if sizes else 0.0


def _sample(triples: np.ndarray) -> np.ndarray:
    rows = np.random.default_rng(0).choice(len(triples), min(len(triples), SAMPLE), replace=False)
    return triples[np.sort(rows)]


def _keys(pair: Pair, triples: np.ndarray) -> np.ndarray:
    """One number [m] for each triple's two entities, whichever way round they are linked."""
    heads, tails = triples[:, 0].astype(np.int64), triples[:, 2].astype(np.int64)
    if pair.head == pair.tail:
        heads, tails = np.minimum(heads, tails), np.maximum(heads, tails)
    return (heads << 32) + tails


def _links_between(keys: np.ndarray, pair: Pair, train: np.ndarray) -> np.ndarray:
    """How many training triples [m] have each of the `keys [m]`."""
    counts = np.zeros(len(keys), np.int64)
    for start in range(0, len(train), CHUNK):
        found = np.sort(_keys(pair, train[start : start + CHUNK]))
        counts += found.searchsorted(keys, "right") - found.searchsorted(keys)
    return counts
