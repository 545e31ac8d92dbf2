"""Paths through the training graph from a query's entity to its candidates. See docs/mixing.md."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from kglink.data.adjacency import Adjacency
from kglink.data.graph import Graph
from kglink.data.ragged import is_among, places_in_runs
from kglink.distributed.world import World
from kglink.ranking.evidence.base import Evidence, Queries, Reason, in_adjacency, link_at
from kglink.schema import ANSWER, GIVEN, Pair
from kglink.support.hashing import scramble, seed_of

# A walk goes on while each next link would be taken with this probability. So a query has at most
# 1 / LEAST_MASS walks of each length, however large the graph and its hubs are.
LEAST_MASS = 1 / 2048
PROPOSED, WEAK_RULE = 256, 1e-3
MOST_TRIPLES, MOST_RULES = 50_000, 20_000
CHUNK = 128  # The queries that walk at once.
NOMINATED = 64  # The most paths that one query puts forward as rules.
FEWEST_HITS, ASSUMED_MISSES = 2, 5
FEATURES = ("best_rule", "all_rules", "sure_rule", "random_walk", "neighbour", "itself")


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

    def once(self, marks: np.ndarray) -> "Walks":
        """The marked walks, untraced, with only one of those that take a query along one path to one end."""
        marked = Walks._make([*(column[marks] for column in self[:-1]), self.steps[:0]])
        first = _distinct(marked)
        return Walks._make([*(column[first] for column in marked[:-1]), marked.steps])


class Paths(Evidence):
    """The rules are sorted `paths [n]` of up to `longest` links, and how often [n] each led to the answer."""

    kind = "paths"
    names = dict.fromkeys(FEATURES, 0.0) | {"all_rules": 0.5}

    def __init__(self, longest: int, paths: Any = (), confidences: Any = ()) -> None:
        self.longest = longest
        self.paths, self.confidences = np.array(paths, np.uint64), np.array(confidences)

    @property
    def least_mass(self) -> float:
        return LEAST_MASS

    def fit(self, graph: Graph, world: World, pair: Pair) -> Self:
        rules, (hits, tries, _) = self._counted_rules(graph, world, pair)
        return type(self)(self.longest, rules, (hits / (tries + ASSUMED_MISSES)).round(6))

    def _counted_rules(self, graph: Graph, world: World, pair: Pair) -> tuple[np.ndarray, np.ndarray]:
        """Sorted rules [n] and their counts [3, n] over the pair's training triples, each held out in turn.

        Nearly all paths lead to no answer, and they are too many to keep. So a first pass chooses the rules
        among those that do, and a second counts just these.
        """
        nominated = (self._nominate(*chunk) for chunk in _chunks(graph, world, pair))
        own = np.concatenate([np.empty(0, np.uint64), *nominated])
        paths, votes = np.unique(np.concatenate(world.gather_objects(own)), return_counts=True)
        count = min((votes >= FEWEST_HITS).sum(), MOST_RULES)
        rules = paths[np.sort(np.argsort(-votes, kind="stable")[:count])]

        counts = np.zeros((3, len(rules)))
        for chunk in _chunks(graph, world, pair) if len(rules) else ():
            counts += self._count(*chunk, rules)
        return rules, np.sum(world.gather_objects(counts), axis=0)

    def propose(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        """The candidates that each query reaches best."""
        chunks = [slice(start, start + CHUNK) for start in range(0, max(len(queries.given), 1), CHUNK)]
        some = (queries._replace(given=queries.given[c], relations=queries.relations[c]) for c in chunks)
        ids, features = zip(*map(self._propose, some), strict=True)
        return np.concatenate(ids), np.concatenate(features)

    def _propose(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        walks = self._walk(queries)
        keys, places = np.unique((walks.rows << 32) + walks.ends, return_inverse=True)
        rules = self._of_rules(self.confidences, walks.paths) * _distinct(walks)
        features = self._describe(queries, walks, places, rules)
        strength = greatest(places, rules) + np.bincount(places, walks.mass)

        rows, ends = np.divmod(keys, 1 << 32)
        order, columns = np.lexsort((-strength, rows)), places_in_runs(rows)
        order, columns = order[columns < PROPOSED], columns[columns < PROPOSED]
        ids = np.full((len(queries.given), PROPOSED), -1)
        padded = np.zeros((*ids.shape, len(self.names)))
        ids[rows[order], columns], padded[rows[order], columns] = ends[order], features[order]
        return ids, padded

    def _describe(self, queries: Queries, walks: Walks, places: np.ndarray, rules: np.ndarray) -> np.ndarray:
        """The features [c, f] of c reached candidates, of which each walk ends at the one in `places [k]`.

        `rules [k]` has a rule's confidence once for each candidate, however many of its walks lead there.
        """
        best = greatest(places, rules)
        total, mass, first, itself = (
            np.bincount(places, values)
            for values in (rules, walks.mass, walks.lengths == 1, walks.lengths == 0)
        )
        of_rules = np.log1p(best / WEAK_RULE), np.log1p(total / WEAK_RULE), -np.log1p(-best)
        return np.stack([*of_rules, np.log1p(mass / self.least_mass), first > 0, itself], 1)

    def why(self, query: Queries, candidate: int) -> list[Reason]:
        """One walk to the candidate for each sequence of relations that leads there."""
        graph, walks, reasons = query.graph, self._walk(query, traced=True), []
        confidences = self._of_rules(self.confidences, walks.paths)
        found = np.flatnonzero((walks.ends == candidate) & (walks.lengths > 0) & _distinct(walks))
        for walk in found[np.argsort(-confidences[found], kind="stable")]:
            before, words, links = in_adjacency(query)[0][0], [], []
            for label, node in walks.steps[walk, : walks.lengths[walk]]:
                pair, side, relation = Adjacency.of(graph).meanings[label]
                links.append(link_at(graph, before, label, node))
                before = node
                words.append(pair.relations[relation] + (" backwards" if side == "head" else ""))
            reasons.append(Reason(f"{', then '.join(words)}: confidence {confidences[walk]:.3f}", links))
        return reasons

    def save(self) -> dict[str, Any]:
        return {"rules": {name: np.asarray(value).tolist() for name, value in vars(self).items()}}

    @classmethod
    def load(cls, record: Mapping[str, Any]) -> Self:
        return cls(**record["rules"])

    def _of_rules(self, values: np.ndarray, paths: np.ndarray) -> np.ndarray:
        """The rules' `values [n]` for `paths [k]`, and 0 for those that are no rule."""
        if not len(self.paths):
            return np.zeros(len(paths))
        places = np.searchsorted(self.paths, paths).clip(max=len(self.paths) - 1)
        return values[places] * (self.paths[places] == paths)

    def _nominate(self, queries: Queries, answers: np.ndarray) -> np.ndarray:
        """The paths [k] that lead each query to its answer; of very many, its shortest and likeliest."""
        walks = self._walk(queries, hidden=answers)
        hits = walks.once(walks.ends == answers[walks.rows])
        order = np.lexsort((-hits.mass, hits.lengths, hits.rows))
        return hits.paths[order[places_in_runs(hits.rows[order]) < NOMINATED]]

    def _count(self, queries: Queries, answers: np.ndarray, rules: np.ndarray) -> np.ndarray:
        """Sorted rules [n] -> their hits, their tries, and the queries that tried them [3, n].

        A query's other answers are no try, as in ranking.
        """
        (graph, pair, side, given, relations), walks = queries, self._walk(queries, hidden=answers)
        rows, ends, _, _, paths, _ = walks.once(is_among(walks.paths, rules))
        hits, known = ends == answers[rows], graph.known(pair.name, side, "train")
        tries, places = hits | ~known.contains(given[rows], relations[rows], ends), rules.searchsorted(paths)
        trying = np.unique((rows * len(rules) + places)[tries]) % len(rules)
        counted = places[hits], places[tries], trying
        return np.stack([np.bincount(some, minlength=len(rules)) for some in counted])

    def _walk(self, queries: Queries, hidden: np.ndarray | None = None, traced: bool = False) -> Walks:
        """The walks of 0 to `longest` links that end at a candidate. None turns straight back, or comes home.

        With `hidden [m]` answers, each query walks as if its triple with that answer were held out.
        """
        pair, adjacency = queries.pair, Adjacency.of(queries.graph)
        (homes, asked), type = in_adjacency(queries), pair.answer_type(queries.side)
        rows, nodes, before = np.arange(len(homes)), homes, homes
        mass, paths, found = np.ones(len(homes)), scramble(asked, 1), []
        steps = np.zeros((len(homes), self.longest, 2), np.int64)
        for length in range(self.longest + 1):
            ends = adjacency.entities(type, nodes)
            if length == 0 and pair.head == pair.tail:  # A new entity has no node of its own.
                ends = queries.given.astype(np.int64)
            columns = [column[ends >= 0] for column in (rows, ends, np.full(len(rows), length), mass, paths)]
            found.append([*columns, steps[ends >= 0] if traced else steps[:0]])
            if length == self.longest:
                break
            degrees = adjacency.degrees(nodes)
            mass = mass / np.maximum(degrees, 1)
            last, labels, targets = adjacency.links(nodes, np.where(mass >= self.least_mass, degrees, 0))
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


def most_bytes(triples: int, longest: int, least_mass: float = LEAST_MASS) -> float:
    """A bound on the memory of sorting the links, of a chunk's walks, and of the paths that are nominated."""
    walks, nominated = CHUNK * longest / least_mass, 2 * min(triples, MOST_TRIPLES) * NOMINATED
    return 130 * triples + 150 * walks + 24 * nominated


def greatest(places: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Like `np.bincount`, but with the greatest of each place's `values [k]`, which are not negative."""
    found = np.zeros(places.max(initial=-1) + 1)
    np.maximum.at(found, places, values.astype(float))
    return found


def _distinct(walks: Walks) -> np.ndarray:
    """Marks [k] one of the walks that take a query along one path to one end."""
    keys = scramble(walks.paths + scramble((walks.rows << 32) + walks.ends, 2), 3)
    marks = np.zeros(len(keys), bool)
    marks[np.unique(keys, return_index=True)[1]] = True
    return marks


def _chunks(graph: Graph, world: World, pair: Pair) -> Iterator[tuple[Queries, np.ndarray]]:
    """This process's part of a sample of the pair's training triples, as queries with their answers."""
    triples, random = graph.triples(pair.name, "train"), np.random.default_rng(seed_of("rules"))
    rows = np.sort(random.choice(len(triples), min(len(triples), MOST_TRIPLES), replace=False))
    for start in range(world.rank * CHUNK, len(rows), world.size * CHUNK):
        for side in pair.trained_sides:
            given, relations, answers = triples[rows[start : start + CHUNK]][
                :, [GIVEN[side], 1, ANSWER[side]]
            ].T
            yield Queries(graph, pair, side, given, relations), answers
