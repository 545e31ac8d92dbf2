"""How often each path of relations leads from a training query to its answer."""

from dataclasses import dataclass

import numpy as np

from kglink.data.adjacency import Adjacency
from kglink.data.graph import Graph
from kglink.distributed.world import World
from kglink.ranking.evidence.walks import distinct_paths, walk
from kglink.schema import ANSWER, GIVEN, Pair, Side
from kglink.support.hashing import seed_of

MOST_TRIPLES, CHUNK, MOST_RULES = 50_000, 512, 20_000
FEWEST_HITS, ASSUMED_MISSES = 2, 5


@dataclass(frozen=True)
class Rules:
    """Sorted `paths [n]` of up to `longest` links, and the share [n] of their ends that were the answer."""

    longest: int
    paths: np.ndarray
    confidences: np.ndarray

    def of(self, paths: np.ndarray) -> np.ndarray:
        """paths [k] -> their confidences [k], 0 for those that are no rule."""
        if not len(self.paths):
            return np.zeros(len(paths))
        places = np.searchsorted(self.paths, paths).clip(max=len(self.paths) - 1)
        return self.confidences[places] * (self.paths[places] == paths)


def count_rules(graph: Graph, world: World, pair: Pair, longest: int) -> Rules:
    """From the pair's training triples alone, each held out in turn. Collective."""
    triples = graph.triples(pair.name, "train")
    random = np.random.default_rng(seed_of("rules"))
    rows = np.sort(random.choice(len(triples), min(len(triples), MOST_TRIPLES), replace=False))
    own: list[tuple[np.ndarray, ...]] = [(np.empty(0, np.uint64), np.empty(0), np.empty(0))]
    for start in range(world.rank * CHUNK, len(rows), world.size * CHUNK):
        some = triples[rows[start : start + CHUNK]]
        own += [_count(graph, pair, side, some, longest) for side in pair.trained_sides]
    paths, hits, tries = _merged(world.gather_objects(_merged(own)))
    kept = np.sort(np.argsort(-hits, kind="stable")[: min((hits >= FEWEST_HITS).sum(), MOST_RULES)])
    return Rules(longest, paths[kept], (hits[kept] / (tries[kept] + ASSUMED_MISSES)).round(6))


def _count(graph: Graph, pair: Pair, side: Side, triples: np.ndarray, longest: int) -> tuple[np.ndarray, ...]:
    """Paths [n], with their hits [n] and tries [n]. A query's other answers are no try, as in ranking."""
    given, relations, answers = triples[:, [GIVEN[side], 1, ANSWER[side]]].T
    walks = walk(Adjacency.of(graph), pair, side, given, relations, longest, hidden=answers)
    once = distinct_paths(walks)
    rows, ends, paths = walks.rows[once], walks.ends[once], walks.paths[once]
    hits, known = ends == answers[rows], graph.known(pair.name, side, "train")
    return _merged([(paths, hits, hits | ~known.contains(given[rows], relations[rows], ends))])


def _merged(counts: list) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    paths, hits, tries = map(np.concatenate, zip(*counts, strict=True))
    paths, places = np.unique(paths, return_inverse=True)
    return paths, np.bincount(places, hits), np.bincount(places, tries)
