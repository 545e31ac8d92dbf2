"""A query's shortlist, and a row of features for each of its candidates."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
import torch

from kglink.data.known import KnownAnswers
from kglink.data.store import Which
from kglink.errors import InputError
from kglink.ranking.catalogue import Catalogue
from kglink.ranking.evidence.base import Evidence, Queries, features_among
from kglink.ranking.evidence.kinds import name_of
from kglink.ranking.exact_scores import exact_arithmetic
from kglink.ranking.first_order import retriever_for
from kglink.ranking.retriever import TopK
from kglink.schema import Pair, Side

FIRST_STAGE, SCORERS = "first_stage", "scorers"
# The first columns. Next are each scorer's two directions and the evidence, and then the gaps of those.
RELATION, LOG_SOFTMAX, SCORE, PLACE, BEST_SCORE = range(LEADING := 5)
SOURCE_TURN = 3  # The first stage puts this many candidates on the list for each one of a source's.
CHUNK = 256
LAST = np.iinfo(np.int32).max


class Listed(NamedTuple):
    """Candidates `ids [m, k]`, then -1, with their `features [m, k, f]`.

    `places [m, k]` has the earliest place at which anyone proposed each, counted in the first stage's turns.
    """

    ids: np.ndarray
    places: np.ndarray
    features: np.ndarray


class Shortlister:
    """Lists up to `size` candidates for each query of one side of a pair, but none that is in `hide`."""

    def __init__(
        self,
        catalogue: Catalogue,
        pair: Pair,
        side: Side,
        sources: Sequence[Evidence],
        size: int,
        hide: Which = "train",
    ) -> None:
        self.retriever, self.sources = retriever_for(catalogue, pair, side, hide), sources
        self.known = cast(KnownAnswers, self.retriever.exact.known)
        self.size = min(size, catalogue.graph.schema.entities[pair.answer_type(side)])

    def __call__(self, given: np.ndarray, relations: np.ndarray) -> Listed:
        """All processes name the same queries, and each gets the lists of its part of them. Collective."""
        exact, world = self.retriever.exact, self.retriever.exact.world
        own = world.part(len(given))
        with exact_arithmetic(world.device):
            queries, asked = exact.encode(given, relations), exact.asked(given[own], relations[own])
            top = TopK(*(part[own] for part in self.retriever.search(queries, self.size)))
            listed = shortlist(self.sources, asked, top.ids, self.known, self.size)
            ids = world.gather_rows(torch.from_numpy(listed.ids).to(world.device), world.split(len(given)))
            terms = exact.terms_of_lists(queries, ids.cpu().numpy())
            scores = (terms * queries.weights[:, None]).sum(2)
            both_ways = [terms[..., : len(exact.scorers)], exact.reverse_scores(queries, ids)]
        of_scorers = torch.cat(both_ways, 2)[own].float().cpu().numpy()
        of_first = _first_stage(scores[own].float().cpu().numpy(), top)
        return with_columns(listed, asked, of_first, of_scorers)


def shortlist(
    sources: Sequence[Evidence], queries: Queries, leaders: np.ndarray, known: KnownAnswers, size: int
) -> Listed:
    """The first stage's `leaders [m, n]` and each source's proposals take turns. Only sources describe."""
    proposals = [_proposal(source, queries) for source in sources]
    offers, turns = [leaders], [np.broadcast_to(np.arange(leaders.shape[1]), leaders.shape)]
    for ids, _ in proposals:
        is_new = (ids >= 0) & ~known.contains(queries.given[:, None], queries.relations[:, None], ids)
        offers.append(np.where(is_new, ids, -1))
        turns.append(SOURCE_TURN * is_new.cumsum(1) - 1)
    ids, places = (
        np.pad(np.hstack(parts), ((0, 0), (0, size)), constant_values=-1) for parts in (offers, turns)
    )
    ids, places = _sorted_by(np.lexsort((places, ids)), ids, places)
    is_first = (ids >= 0) & (np.diff(ids, prepend=-1) != 0)
    ids, places = np.where(is_first, ids, -1), np.where(is_first, places, LAST)
    ids, places = _sorted_by(places.argsort(axis=1, kind="stable")[:, :size], ids, places)

    features = [np.zeros((*ids.shape, 0))]
    for source, proposal in zip(sources, proposals, strict=True):
        has_more = type(source).features is not Evidence.features
        found = source.features(queries, ids.clip(min=0)) if has_more else features_among(*proposal, ids)
        features.append(_checked(source, "features", found, ids))
    return Listed(ids, places, np.concatenate(features, 2, dtype=np.float32))


def with_columns(listed: Listed, queries: Queries, of_first: np.ndarray, of_scorers: np.ndarray) -> Listed:
    """Trees do not know which rows are rivals, so they also get each feature's gap to its list's best."""
    relations = np.broadcast_to(
        queries.pair.directed(queries.relations, queries.side)[:, None], listed.ids.shape
    )
    values = np.concatenate([of_scorers, listed.features], 2, dtype=np.float32)
    best = np.fmax.reduce(values, 1, keepdims=True, where=(listed.ids >= 0)[..., None], initial=np.nan)
    columns = [relations[..., None], of_first, values, values - best]
    return listed._replace(features=np.concatenate(columns, 2, dtype=np.float32))


def owners_of_columns(scorers: int, sources: Sequence[Evidence]) -> list[str]:
    """For each column of features, the name of what it comes from."""
    described = [SCORERS] * 2 * scorers + [name_of(source) for source in sources for _ in source.names]
    return [FIRST_STAGE] * LEADING + 2 * described


def _first_stage(scores: np.ndarray, top: TopK) -> np.ndarray:
    """scores [m, k] -> [m, k, 4]. The softmax is over the first stage's own k best."""
    best = np.where(top.ids[:, :1] >= 0, top.scores[:, :1], 0)
    total = np.exp(top.scores.astype(np.float64) - best).sum(1, keepdims=True).clip(min=1)
    places = (top.scores[:, None] > scores[..., None]).sum(2)
    return np.stack(np.broadcast_arrays(scores - best - np.log(total), scores, places, best), 2)


def _sorted_by(order: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
    return [np.take_along_axis(array, order, 1) for array in arrays]


def _proposal(source: Evidence, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
    ids, features = map(np.asarray, source.propose(queries))
    count = queries.graph.schema.entities[queries.pair.answer_type(queries.side)]
    is_table = ids.ndim == 2 and len(ids) == len(queries.given) and ids.dtype.kind == "i"
    if not is_table or ((ids < -1) | (ids >= count)).any():
        raise InputError(
            f"{type(source).__name__}.propose: must give each query a row of numbers from -1 to {count - 1}"
        )
    return ids.astype(np.int64), _checked(source, "propose", features, ids)


def _checked(source: Evidence, method: str, features: np.ndarray, ids: np.ndarray) -> np.ndarray:
    if (found := list(np.shape(features))) != (wanted := [*ids.shape, len(source.names)]):
        raise InputError(
            f"{type(source).__name__}.{method}: must give features of shape {wanted} (got {found})"
        )
    return features
