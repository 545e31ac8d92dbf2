"""`predict --assign`: the matches of a `one_to_one` pair as rows for people. See docs/guides/matching.md."""

from typing import Any

import numpy as np
import pyarrow as pa

from kglink.errors import InputError
from kglink.evaluation.calibration.partners import THRESHOLD, assign, known_matches, measure_assignment
from kglink.prediction.answers import Wanted
from kglink.prediction.requests.moment import at_moment
from kglink.prediction.rows import link_rows
from kglink.ranking.catalogue import ModelCatalogue
from kglink.ranking.final_order import final_retriever
from kglink.ranking.matching.assignment import best_couples, best_matches
from kglink.ranking.matching.competition import Offers
from kglink.ranking.matching.contest import contest_of
from kglink.schema import SPLITS, Pair, Schema
from kglink.support.console import note, warn


def pair_to_assign(schema: Schema, name: str | None, relation: str | None = None) -> Pair:
    named = schema.pairs_with(name, relation)
    if not (pairs := [pair for pair in named if pair.one_to_one]):
        key = f"pairs.{named[0].name if len(named) == 1 else 'NAME'}.one_to_one"
        raise InputError(
            f"assign: needs a pair whose entities have at most one partner. Train with {key}=true."
        )
    if len(pairs) > 1:
        raise InputError(f"assign: name the pair, as several are one to one: {[pair.name for pair in pairs]}")
    return pairs[0]


def assigned_rows(catalogue: ModelCatalogue, pair: Pair, wanted: Wanted) -> pa.Table:
    """A row for each match, in the order of the heads. Says how good they are. Collective.

    Where test matches are listed, they are predicted like unknown ones, so the rows can be checked by them.
    """
    if not contest_of(catalogue, pair.name):
        raise InputError(
            f"assign: the pair {pair.name!r} has no second stage, in which matches compete. "
            "Repeat the run's command with train.rerank=true, which fits one or says why it cannot."
        )
    if wanted.splits is not None and not wanted.include_known and "train" not in wanted.splits:
        raise InputError(
            "hide: training matches are never predicted, so name train too, or use include_known"
        )
    catalogue = at_moment(catalogue)
    threshold = THRESHOLD if wanted.min_probability is None else wanted.min_probability
    known = known_matches(catalogue, pair, ("valid",) if wanted.include_known else wanted.splits or SPLITS)
    matches, scores, probabilities = assign(catalogue, pair, known, threshold)
    triples, known = _triples(matches), known.take(known.heads <= known.tails) if pair.symmetric else known
    note(f"{len(triples):,} new matches reach the probability {threshold:g}. Other entities get no row.")
    if len(known.heads):
        what = "listed too" if wanted.include_known else "left out. --include-known lists them"
        note(f"{len(known.heads):,} known matches are {what}.")
    note(_in_words(measure_assignment(catalogue, pair, "valid", threshold), probabilities))
    is_known = np.zeros(len(triples), bool)
    if wanted.include_known and len(known.heads):
        listed = _triples(_one_each(pair, known))
        own_scores = final_retriever(catalogue, pair, pair.trained_sides[0], None).score_triples(listed)
        triples, scores = np.concatenate([triples, listed]), np.append(scores, own_scores)
        probabilities, is_known = (
            np.append(probabilities, np.ones(len(listed))),
            np.arange(len(triples)) >= len(is_known),
        )
    rows = link_rows(catalogue.graph, pair, triples[:, 0], triples, scores, probabilities)
    return rows.append_column("known", pa.array(is_known)).sort_by("query")


def _triples(matches: Offers) -> np.ndarray:
    return np.stack([matches.heads, 0 * matches.heads, matches.tails], 1, dtype=np.int64)


def _one_each(pair: Pair, known: Offers) -> Offers:
    rows = (best_couples if pair.symmetric else best_matches)(known, np.ones(len(known.heads)))
    if count := len(known.heads) - len(rows):
        warn(f"{count:,} known matches are not listed, as they would give an entity a second partner")
    return known.take(rows)


def _in_words(measured: dict[str, Any] | None, probabilities: np.ndarray) -> str:
    expected = f"{probabilities.mean():.1%} of the new ones to be right" if len(probabilities) else ""
    if measured is None:
        estimate = f" By its own probabilities, the model expects {expected}." if expected else ""
        return f"Nothing was measured, as there are no validation matches.{estimate}"
    precision = f"precision {measured['precision']:.3f} and " if "precision" in measured else ""
    estimate = f" Counting those, the model expects {expected}." if expected else ""
    return (
        f"On {measured['matches']:,} validation matches, that threshold gives {precision}recall "
        f"{measured['recall']:.3f}. They cannot show wrong matches "
        f"between entities that have no partner.{estimate}"
    )
