"""What the training graph says of a candidate, as terms of a pair's score. See docs/mixing.md."""

import numpy as np

from kglink.data.adjacency import Adjacency
from kglink.data.graph import Graph
from kglink.data.ragged import places_in_runs
from kglink.ranking.evidence.rules import Rules
from kglink.ranking.evidence.walks import LEAST_MASS, distinct_paths, walk
from kglink.schema import Pair, Side

OF_WALKS = ("best_rule", "all_rules", "sure_rule", "random_walk", "neighbour", "itself")
OF_CANDIDATES = ("unlinked", "links")
MOST_REACHED, WEAK_RULE = 256, 1e-3


class Evidence:
    def __init__(self, graph: Graph, pair: Pair, side: Side, rules: Rules) -> None:
        self.adjacency, self.pair, self.side, self.rules = Adjacency.of(graph), pair, side, rules
        self.reverse = graph.known(pair.name, "head" if side == "tail" else "tail", "train")

    def of_walks(self, given: np.ndarray, relations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The candidates [m, MOST_REACHED] that each query reaches best, then -1, and their terms [m, .., 6].

        The terms of every other candidate are 0.
        """
        walks = walk(self.adjacency, self.pair, self.side, given, relations, self.rules.longest)
        keys, places = np.unique((walks.rows << 32) + walks.ends, return_inverse=True)
        confidences, best = self.rules.of(walks.paths) * distinct_paths(walks), np.zeros(len(keys))
        np.maximum.at(best, places, confidences)
        total, mass, first, itself = (
            np.bincount(places, values)
            for values in (confidences, walks.mass, walks.lengths == 1, walks.lengths == 0)
        )
        named = {
            "best_rule": np.log1p(best / WEAK_RULE),
            "all_rules": np.log1p(total / WEAK_RULE),
            "sure_rule": -np.log1p(-best),
            "random_walk": np.log1p(mass / LEAST_MASS),
            "neighbour": first > 0,
            "itself": itself,
        }
        terms = np.stack([named[name] for name in OF_WALKS], 1)

        rows, ends = np.divmod(keys, 1 << 32)
        order = np.lexsort((-(best + mass), rows))
        columns = places_in_runs(rows)
        order, columns = order[columns < MOST_REACHED], columns[columns < MOST_REACHED]
        ids = np.full((len(given), MOST_REACHED), -1)
        padded = np.zeros((*ids.shape, len(OF_WALKS)))
        ids[rows[order], columns], padded[rows[order], columns] = ends[order], terms[order]
        return ids, padded

    def of_candidates(self, relations: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """relations [...] and candidates [...], which broadcast -> terms [..., 2]."""
        links = self.reverse.counts(candidates, relations)
        return np.stack([links == 0, np.log1p(links)], -1)
