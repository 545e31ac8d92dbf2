"""The final order of a `one_to_one` pair. A listed candidate's score is the log of its probability."""

from typing import NamedTuple

import numpy as np

from kglink.data.history.snapshot import Snapshot
from kglink.data.ragged import Ragged, places_in_runs
from kglink.ranking.catalogue import Catalogue, Hide
from kglink.ranking.exact_scores import Allowed, exact_arithmetic
from kglink.ranking.matching.competition import Offers
from kglink.ranking.matching.contest import TAKEN, Contest, matches_in
from kglink.ranking.second_stage.reranker import FinalOrder, Ordered
from kglink.schema import Pair, Side


class Standing(NamedTuple):
    """All `offers`, their own `logits [e]`, and their `scores [e]` once the training matches are taken."""

    offers: Offers
    logits: np.ndarray
    scores: np.ndarray
    lists: dict[Side, Ragged]  # For each entity, the rows of its best offers.


def standing_of(catalogue: Catalogue, pair: Pair) -> Standing:
    """It is worked out once for a graph. Collective."""
    graph, contest = catalogue.graph, catalogue.second_stages[pair.name]
    key = contest, graph.moment if isinstance(graph, Snapshot) else None
    if key not in catalogue.shortlists:
        (offers, logits), taken = (
            contest.offered(catalogue, pair),
            matches_in(pair, graph.triples(pair.name, "train")),
        )
        is_new = ~np.isin(offers.keys, taken.keys)
        offers, logits = offers.take(is_new), logits[is_new]
        scores = -np.logaddexp(0, -contest.standing(offers, logits, taken))
        catalogue.shortlists[key] = Standing(offers, logits, scores, {})
    return catalogue.shortlists[key]


class ContestRanker(FinalOrder):
    """It searches no vectors, unless more candidates are wanted than a query has offers."""

    stage: Contest

    def __init__(
        self, catalogue: Catalogue, pair: Pair, side: Side, hide: Hide, allowed: Allowed = None
    ) -> None:
        super().__init__(catalogue, pair, side, hide, allowed)
        self.standing = standing_of(catalogue, pair)
        (offers, _, scores, lists), count = (
            self.standing,
            catalogue.graph.schema.entities[pair.given_type(side)],
        )
        given, self.answers = offers if side == "tail" else offers[::-1]
        if side not in lists:
            order = np.lexsort((-scores, given))
            order = order[places_in_runs(given[order]) < self.stage.size]
            lists[side] = Ragged(order, np.searchsorted(given[order], np.arange(count + 1)))

    def ordered(self, given: np.ndarray, relations: np.ndarray) -> Ordered:
        rows, is_real = self.standing.lists[self.exact.side].padded(given)
        ids, scores = np.full(rows.shape, -1), np.full(rows.shape, -np.inf)
        ids[is_real], scores[is_real] = self.answers[rows[is_real]], self.standing.scores[rows[is_real]]
        with exact_arithmetic(self.exact.world.device):
            first = np.zeros(rows.shape, np.float32)
            queries = self.exact.encode(given, relations)
            first[is_real] = self.exact.score_pairs(queries, is_real.nonzero()[0], ids[is_real])
        return Ordered(ids, scores, first, np.zeros(len(given)), TAKEN)
