"""The partner that each entity of a `one_to_one` pair gets, and how often that is a held-out match."""

from typing import Any, NamedTuple

import numpy as np

from kglink.ranking.catalogue import Catalogue
from kglink.ranking.matching.assignment import best_couples, best_matches
from kglink.ranking.matching.competition import Offers, chances
from kglink.ranking.matching.contest import matches_in
from kglink.ranking.matching.contest_ranker import standing_of
from kglink.schema import SPLITS, Pair, Split

THRESHOLD = 0.4  # A match raises the expected F1 if its probability is above half of that F1.


class Assigned(NamedTuple):
    """m new `matches`, with their `scores [m]` and their `probabilities [m]`."""

    matches: Offers
    scores: np.ndarray
    probabilities: np.ndarray


def known_matches(catalogue: Catalogue, pair: Pair, splits: tuple[Split, ...]) -> Offers:
    """Those of these splits, and the training and added ones in any case."""
    return matches_in(pair, *(catalogue.graph.triples(pair.name, own) for own in {"train", *splits}))


def assign(catalogue: Catalogue, pair: Pair, known: Offers, threshold: float) -> Assigned:
    """Partners for the entities that have no `known` one. Collective."""
    offers, logits, scores, _ = standing_of(catalogue, pair)
    found = chances(catalogue.second_stages[pair.name].standing(offers, logits, known))
    is_open = offers.are_free(known) & (found >= threshold)
    rows = np.flatnonzero(is_open & (offers.heads < offers.tails) if pair.symmetric else is_open)
    rows = rows[(best_couples if pair.symmetric else best_matches)(offers.take(rows), found[rows])]
    return Assigned(offers.take(rows), scores[rows], found[rows])


def measure_assignment(
    catalogue: Catalogue, pair: Pair, split: Split, threshold: float = THRESHOLD
) -> dict[str, Any] | None:
    """With the earlier splits known: how the entities of this split's matches fare. Collective."""
    known = known_matches(catalogue, pair, SPLITS[: SPLITS.index(split)])
    true = matches_in(pair, catalogue.graph.triples(pair.name, split))
    true = true.take(~np.isin(true.keys, known.keys))
    if not (count := int((true.heads <= true.tails).sum()) if pair.symmetric else len(true.heads)):
        return None
    found = assign(catalogue, pair, known, threshold).matches
    judged, right = int((~found.are_free(true)).sum()), int(np.isin(found.keys, true.keys).sum())
    precision = {"precision": right / judged} if judged else {}
    return precision | {
        "recall": right / count,
        "f1": 2 * right / (judged + count),
        "threshold": threshold,
        "matches": count,
    }
