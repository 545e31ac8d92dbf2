"""Asks an index for more than is wanted, drops known answers, and scores the rest exactly."""

import math

import numpy as np
import torch
from torch import Tensor

from kglink.data.ragged import is_among, places_in_lists
from kglink.distributed.patched import PatchedRows
from kglink.ranking.exact_scores import ExactScores, QueryVectors, chunks
from kglink.ranking.filtered_ranks import rank_answers
from kglink.ranking.index.cells import BLOCK, Effort, Index
from kglink.ranking.index.space import candidate_vectors, closeness, query_vectors
from kglink.ranking.retriever import ExactRetriever, Retriever, TopK, best_keys, best_of_all, keys_of

FEWEST_FETCHED = 16
READ_FOR_ONE = 8  # A long list needs more cells than were tuned for: they hold this many for each place.
MOST_FETCHED = 1 << 22  # For all the queries of one call to FAISS.
RANKED = 100


class IndexRetriever(Retriever):
    """A query's result depends neither on the others in its batch, nor on the number of processes.

    Entities that are new or have changed since the index was built are all compared with each query.
    """

    def __init__(self, exact: ExactScores, index: Index, effort: Effort | None = None) -> None:
        super().__init__(exact)
        self.index, self.effort = index, effort or index.efforts[exact.side]
        changed = [
            own.local.slots.cpu().numpy() for own in exact.answers if isinstance(own.local, PatchedRows)
        ]
        self.changed = np.unique(np.concatenate([np.empty(0, np.int64), *changed]))

    def search(self, queries: QueryVectors, k: int) -> TopK:
        top = self._found(queries, k, spared=np.full(len(queries), -1))
        if (is_short := top.ids[:, -1] < 0).any():
            top.ids[is_short], top.scores[is_short] = ExactRetriever(self.exact).search(queries[is_short], k)
        return top

    def ranks(self, given: np.ndarray, relations: np.ndarray, answers: np.ndarray) -> Tensor:
        """Like `rank_answers`, but an answer that is not among the first 100 that it finds comes last."""
        exact, world = self.exact, self.exact.world
        top = self._found(exact.encode(given, relations), RANKED, spared=answers)
        places = places_in_lists(top.ids, answers[:, None])
        targets = np.take_along_axis(top.scores, places, 1)
        ranks = ((top.scores > targets).sum(1) + (top.scores >= targets).sum(1) + 1) / 2
        ranks = np.where(places[:, 0] >= 0, ranks, exact.answers[0].total)
        own, is_short = world.part(len(given)), top.ids[:, -1] < 0
        found = torch.from_numpy(ranks[own]).to(world.device)
        if is_short.any():  # `search` would be exact for these.
            is_exact = torch.from_numpy(is_short[own]).to(world.device)
            found = torch.where(is_exact, rank_answers(exact, given, relations, answers), found)
        return found

    def _found(self, queries: QueryVectors, k: int, spared: np.ndarray) -> TopK:
        """The `spared [m]` answers count as unknown."""
        exact, count = self.exact, max(self.effort.surplus * k, FEWEST_FETCHED)
        keys = self._own_nearest(queries, k, min(count, exact.answers[0].total), spared)
        ids = best_of_all(exact.world, keys).ids
        for proposed, _ in queries.proposals.values():  # What the evidence of a mix adds is in no vector.
            more = proposed.cpu().numpy()
            is_dropped = (places_in_lists(ids, more) >= 0) | self._is_known(queries, more, spared)
            ids = np.hstack([ids, np.where(is_dropped, -1, more)])
        ids = np.pad(ids, ((0, 0), (0, max(k - ids.shape[1], 0))), constant_values=-1)
        scores, is_real = np.full(ids.shape, -np.inf, np.float32), ids >= 0
        scores[is_real] = exact.score_pairs(queries, is_real.nonzero()[0], ids[is_real])
        order = np.lexsort((ids, -scores))[:, :k]
        return TopK(np.take_along_axis(ids, order, 1), np.take_along_axis(scores, order, 1))

    def _own_nearest(self, queries: QueryVectors, k: int, count: int, spared: np.ndarray) -> Tensor:
        """The keys [m, count] of this process's best, by rough scores."""
        exact, index = self.exact, self.index
        vectors = query_vectors(exact, queries, index.metric)
        needed = math.ceil(READ_FOR_ONE * k * len(index.centres) / index.cells.total)
        cells = index.nearest_cells(vectors, max(self.effort.probes, needed))
        # Known answers take places too. Queries with about as many are fetched together.
        known = (
            np.zeros(len(queries), int)
            if exact.known is None
            else exact.known.counts(queries.given, queries.relations)
        )
        spares = 2 ** np.ceil(np.log2(np.maximum(known + min(len(self.changed), count), 4))).astype(int)
        keys = torch.empty(len(queries), count, dtype=torch.int64)
        for spare in np.unique(spares).tolist():
            alike = np.flatnonzero(spares == spare)
            for rows in (alike[some] for some in chunks(len(alike), max(MOST_FETCHED // (count + spare), 1))):
                rough, slots = index.search(vectors[rows], cells[rows], count + spare)
                slots[is_among(slots, self.changed)] = -1
                keys[rows] = best_keys(self._keys(queries[rows], rough, slots, spared[rows]), count)
        for slots in (self.changed[some] for some in chunks(len(self.changed), BLOCK)):
            moved = torch.from_numpy(slots).to(exact.world.device)
            candidates = candidate_vectors(exact.catalogue, exact.pair, index.type, moved)
            rough = closeness(vectors, candidates.double(), index.metric).float().numpy()
            more = self._keys(queries, rough, np.tile(slots, (len(queries), 1)), spared)
            keys = best_keys(torch.cat([keys, more], 1), count)
        return keys.to(exact.world.device)

    def _keys(
        self, queries: QueryVectors, rough: np.ndarray, slots: np.ndarray, spared: np.ndarray
    ) -> Tensor:
        world = self.exact.world
        is_dropped = (slots < 0) | self._is_known(queries, slots * world.size + world.rank, spared)
        return keys_of(world, torch.from_numpy(np.where(is_dropped, -np.inf, rough)), torch.from_numpy(slots))

    def _is_known(self, queries: QueryVectors, ids: np.ndarray, spared: np.ndarray) -> np.ndarray:
        if (known := self.exact.known) is None:
            return np.zeros(ids.shape, bool)
        return known.contains(queries.given[:, None], queries.relations[:, None], ids) & (
            ids != spared[:, None]
        )
