"""Paths through the training graph from a query's entity to its candidates. See docs/mixing.md."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from kglink.data.adjacency import Adjacency
from kglink.data.graph import Graph
from kglink.data.ragged import places_in_runs
from kglink.distributed.world import World
from kglink.ranking.evidence.base import Evidence, Queries, Reason, link_of
from kglink.schema import ANSWER, GIVEN, Pair, Side
from kglink.support.hashing import scramble, seed_of

# A walk goes on while each next link would be taken with this probability. So a query has at most
# 1 / LEAST_MASS walks of each length, however large the graph and its hubs are.
LEAST_MASS = 1 / 2048
PROPOSED, WEAK_RULE = 256, 1e-3
MOST_TRIPLES, CHUNK, MOST_RULES = 50_000, 512, 20_000
FEWEST_HITS, ASSUMED_MISSES = 2, 5
FEATURES = ("best_rule", "all_rules", "sure_rule", "random_walk", "neighbour", "itself")
SIDES: tuple[Side, ...] = ("tail", "head")  # In the order of the labels of `Adjacency`.


class Walks(NamedTuple):
    """For each walk [k]: the row of its query, the entity where it ends, its length and its probability.

    `paths` are hashes of the query's label and then the walk's. Saved models hold them. If the walks were
    traced, `steps [k, longest, 2]` has each link's label and the node that it leads to.
    """

    rows: np.ndarray
    ends: np.ndarray
    lengths: np.ndarray
    mass: np.ndarray
    paths: np.ndarray
    steps: np.ndarray


class Paths(Evidence):
    """The rules are sorted `paths [n]` of up to `longest` links, and how often [n] each led to the answer."""

    names = dict.fromkeys(FEATURES, 0.0) | {"all_rules": 0.5}

    def __init__(self, longest: int, paths: Any = (), confidences: Any = ()) -> None:
        self.longest = longest
        self.paths, self.confidences = np.array(paths, np.uint64), np.array(confidences)

    def fit(self, graph: Graph, world: World, pair: Pair) -> Self:
        """Count the rules over the pair's training triples, each held out in turn."""
        triples = graph.triples(pair.name, "train")
        random = np.random.default_rng(seed_of("rules"))
        rows = np.sort(random.choice(len(triples), min(len(triples), MOST_TRIPLES), replace=False))
        own: list[tuple[np.ndarray, ...]] = [(np.empty(0, np.uint64), np.empty(0), np.empty(0))]
        for start in range(world.rank * CHUNK, len(rows), world.size * CHUNK):
            some = triples[rows[start : start + CHUNK]]
            for side in pair.trained_sides:
                given, relations, answers = some[:, [GIVEN[side], 1, ANSWER[side]]].T
                own.append(self._count(Queries(graph, pair, side, given, relations), answers))
        paths, hits, tries = _merged(world.gather_objects(_merged(own)))
        kept = np.sort(np.argsort(-hits, kind="stable")[: min((hits >= FEWEST_HITS).sum(), MOST_RULES)])
        return type(self)(self.longest, paths[kept], (hits[kept] / (tries[kept] + ASSUMED_MISSES)).round(6))

    def propose(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        """The candidates that each query reaches best."""
        walks = self._walk(queries)
        keys, places = np.unique((walks.rows << 32) + walks.ends, return_inverse=True)
        confidences, best = self._confidence(walks.paths) * _distinct(walks), np.zeros(len(keys))
        np.maximum.at(best, places, confidences)
        total, mass, first, itself = (
            np.bincount(places, values)
            for values in (confidences, walks.mass, walks.lengths == 1, walks.lengths == 0)
        )
        of_rules = np.log1p(best / WEAK_RULE), np.log1p(total / WEAK_RULE), -np.log1p(-best)
        features = np.stack([*of_rules, np.log1p(mass / LEAST_MASS), first > 0, itself], 1)

        rows, ends = np.divmod(keys, 1 << 32)
        order, columns = np.lexsort((-(best + mass), rows)), places_in_runs(rows)
        order, columns = order[columns < PROPOSED], columns[columns < PROPOSED]
        ids = np.full((len(queries.given), PROPOSED), -1)
        padded = np.zeros((*ids.shape, len(FEATURES)))
        ids[rows[order], columns], padded[rows[order], columns] = ends[order], features[order]
        return ids, padded

    def why(self, query: Queries, candidate: int) -> list[Reason]:
        """One walk to the candidate for each sequence of relations that leads there."""
        graph, walks, reasons = query.graph, self._walk(query, traced=True), []
        pairs = graph.schema.pairs.values()
        labels = [(pair, side, r) for pair in pairs for side in SIDES for r in range(len(pair.relations))]
        confidences = self._confidence(walks.paths)
        found = np.flatnonzero((walks.ends == candidate) & (walks.lengths > 0) & _distinct(walks))
        for walk in found[np.argsort(-confidences[found], kind="stable")]:
            entity, words, links = query.given[0], [], []
            for label, node in walks.steps[walk, : walks.lengths[walk]]:
                pair, side, relation = labels[label]
                before, entity = entity, node - Adjacency.of(graph).starts[pair.answer_type(side)]
                links.append(link_of(graph, pair, side, before, relation, entity))
                words.append(pair.relations[relation] + (" backwards" if side == "head" else ""))
            reasons.append(Reason(f"{', then '.join(words)}: confidence {confidences[walk]:.3f}", links))
        return reasons

    def save(self) -> dict[str, Any]:
        return {"rules": {name: np.asarray(value).tolist() for name, value in vars(self).items()}}

    @classmethod
    def load(cls, record: Mapping[str, Any]) -> Self:
        return cls(**record["rules"])

    def _confidence(self, paths: np.ndarray) -> np.ndarray:
        """paths [k] -> their confidences [k], 0 for those that are no rule."""
        if not len(self.paths):
            return np.zeros(len(paths))
        places = np.searchsorted(self.paths, paths).clip(max=len(self.paths) - 1)
        return self.confidences[places] * (self.paths[places] == paths)

    def _count(self, queries: Queries, answers: np.ndarray) -> tuple[np.ndarray, ...]:
        """Paths [n], with their hits [n] and tries [n]. A query's other answers are no try, as in ranking."""
        (graph, pair, side, given, relations), walks = queries, self._walk(queries, hidden=answers)
        once = _distinct(walks)
        rows, ends, paths = walks.rows[once], walks.ends[once], walks.paths[once]
        hits, known = ends == answers[rows], graph.known(pair.name, side, "train")
        return _merged([(paths, hits, hits | ~known.contains(given[rows], relations[rows], ends))])

    def _walk(self, queries: Queries, hidden: np.ndarray | None = None, traced: bool = False) -> Walks:
        """The walks of 0 to `longest` links that end at a candidate. None turns straight back, or comes home.

        With `hidden [m]` answers, each query walks as if its triple with that answer were held out.
        """
        (_, pair, side, given, relations), adjacency = queries, Adjacency.of(queries.graph)
        homes = given.astype(np.int64) + adjacency.starts[pair.given_type(side)]
        asked, type = adjacency.label(pair.name, side, relations), pair.answer_type(side)
        rows, nodes, before = np.arange(len(homes)), homes, homes
        mass, paths, found = np.ones(len(homes)), scramble(asked, 1), []
        steps = np.zeros((len(homes), self.longest, 2), np.int64)
        for length in range(self.longest + 1):
            ends = adjacency.entities(type, nodes)
            columns = [column[ends >= 0] for column in (rows, ends, np.full(len(rows), length), mass, paths)]
            found.append([*columns, steps[ends >= 0] if traced else steps[:0]])
            if length == self.longest:
                break
            degrees = adjacency.degrees(nodes)
            mass = mass / np.maximum(degrees, 1)
            last, labels, targets = adjacency.links(nodes, np.where(mass >= LEAST_MASS, degrees, 0))
            goes = (targets != before[last]) & (targets != homes[rows[last]])
            if hidden is not None and length == 0:
                goes &= (labels != asked[last]) | (adjacency.entities(type, targets) != hidden[last])
            last = last[goes]
            rows, before, nodes, mass = rows[last], nodes[last], targets[goes], mass[last]
            paths = scramble(paths[last] + labels[goes].astype(np.uint64), 1)
            if traced:
                steps = steps[last]
                steps[:, length] = np.stack([labels[goes], nodes], 1)
        return Walks(*map(np.concatenate, zip(*found, strict=True)))


def _distinct(walks: Walks) -> np.ndarray:
    """Marks [k] one of the walks that take a query along one path to one end."""
    keys = scramble(walks.paths + scramble((walks.rows << 32) + walks.ends, 2), 3)
    marks = np.zeros(len(keys), bool)
    marks[np.unique(keys, return_index=True)[1]] = True
    return marks


def _merged(counts: list) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    paths, hits, tries = map(np.concatenate, zip(*counts, strict=True))
    paths, places = np.unique(paths, return_inverse=True)
    return paths, np.bincount(places, hits), np.bincount(places, tries)
