"""Top candidates and single scores as numpy arrays, whole on every process."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch

from kglink.data.graph import Graph
from kglink.ranking.catalogue import Catalogue
from kglink.ranking.exact_scores import EXACT_CHUNK, QUERY_CHUNK, Sweep, exact_arithmetic
from kglink.ranking.topk import top_candidates
from kglink.schema import ANSWER, GIVEN, Pair, Side

SCANNED_TRIPLES = 1 << 20
_loops: WeakKeyDictionary[Graph, dict[str, np.ndarray]] = WeakKeyDictionary()


class Top(NamedTuple):
    """Each query's candidates `ids [m, k]` and their `scores [m, k]`, best first, then -1 and -inf."""

    ids: np.ndarray
    scores: np.ndarray

    def first(self, k: int) -> "Top":
        return Top(self.ids[:, :k], self.scores[:, :k])

    def without(self, dropped: np.ndarray) -> "Top":
        """The lists closed up, without the candidates where `dropped [m, k]` is true."""
        order = dropped.argsort(axis=1, kind="stable")
        ids, scores = np.where(dropped, -1, self.ids), np.where(dropped, -np.inf, self.scores)
        return Top(np.take_along_axis(ids, order, 1), np.take_along_axis(scores, order, 1))


class Ranker:
    """Queries that ask for one side of a pair. All processes make each call, with the same arguments."""

    def __init__(
        self,
        catalogue: Catalogue,
        pair: Pair,
        side: Side,
        *,
        include_known: bool = False,
        allowed: np.ndarray | None = None,
    ) -> None:
        self.graph, self.world, self.pair, self.side = catalogue.graph, catalogue.world, pair, side
        known = None if include_known else self.graph.known(pair.name, side, "all")
        with exact_arithmetic(self.world.device):
            self.sweep = Sweep(catalogue, pair.name, side, known, allowed)

    def top(self, given: np.ndarray, relations: np.ndarray, k: int) -> Top:
        """given [m], relations [m], with m >= 1 -> their k best candidates."""
        parts = []
        with exact_arithmetic(self.world.device):
            for start in range(0, len(given), QUERY_CHUNK):
                rows = slice(start, start + QUERY_CHUNK)
                counts = self.world.split(len(given[rows]))
                own = top_candidates(self.sweep, given[rows], relations[rows], k)
                parts.append([self.world.gather_rows(part, counts).cpu().numpy() for part in own])
        return Top(*map(np.concatenate, zip(*parts, strict=True)))

    def scores(self, triples: np.ndarray) -> np.ndarray:
        """triples [m, 3] -> the score [m] of each as the answer to its query."""
        world, parts = self.world, [torch.empty(0)]
        with exact_arithmetic(world.device):
            for start in range(0, len(triples), EXACT_CHUNK):
                chunk = triples[start : start + EXACT_CHUNK, [GIVEN[self.side], 1, ANSWER[self.side]]]
                given, relations, answers = chunk[world.part(len(chunk))].T
                scores = self.sweep.score_answers(self.sweep.queries(given, relations), answers)
                parts.append(world.gather_rows(scores, world.split(len(chunk))).cpu())
        return torch.cat(parts).numpy()

    def is_idle_loop(self, given: np.ndarray, relations: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """Where `ids [m, k]` is the query's own entity, under a relation with no self-link in training."""
        if self.pair.head != self.pair.tail:
            return np.zeros(ids.shape, bool)
        return (ids == given[:, None]) & ~_has_loops(self.graph, self.pair)[relations, None]


def _has_loops(graph: Graph, pair: Pair) -> np.ndarray:
    found = _loops.setdefault(graph, {})
    if pair.name not in found:
        triples, has_loops = graph.triples(pair.name, "train"), np.zeros(len(pair.relations), bool)
        for start in range(0, len(triples), SCANNED_TRIPLES):
            heads, relations, tails = triples[start : start + SCANNED_TRIPLES].T
            has_loops[relations[heads == tails]] = True
        found[pair.name] = has_loops
    return found[pair.name]
