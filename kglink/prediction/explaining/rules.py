"""A path's sequence of relations as a rule: its words, and its record in training."""

from collections import Counter
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from kglink.data.adjacency import Adjacency
from kglink.data.graph import Graph
from kglink.data.ragged import distinct, ranges
from kglink.distributed.world import World
from kglink.prediction.explaining.connections import connections
from kglink.ranking.evidence.link_groups import link_groups
from kglink.ranking.evidence.paths import ASSUMED_MISSES, FEWEST_HITS
from kglink.support.hashing import scramble, seed_of

Body = tuple[int, ...]  # The labels of a path's links.
# For a run's report: of each relation, so many triples nominate so many rules, of which so many are listed.
SAMPLED, COUNTED, LISTED = 12, 12, 3
MOST_RELATIONS, REPORT_PATHS = 500, 20_000


class Record(NamedTuple):
    """Of the pairs of entities that a rule's path joins, how many have the link that it predicts."""

    hits: int
    tries: int
    is_sample: bool

    @property
    def confidence(self) -> float:
        return round(self.hits / (self.tries + ASSUMED_MISSES), 6)

    def to_dict(self) -> dict[str, Any]:
        return {
            "confidence": self.confidence,
            "hits": self.hits,
            "tries": self.tries,
            "sampled": self.is_sample,
        }


class Rules:
    """A rule that has more than `most` paths is counted for a sample of its heads."""

    def __init__(self, graph: Graph, most: int) -> None:
        self.adjacency, self.groups, self.most = Adjacency.of(graph), link_groups(graph), most
        self.is_typed = len(graph.schema.entities) > 1
        self.holders = cache(self._find_holders)

    def record(self, body: Body, asked: int) -> Record:
        groups, holders = self.groups, self.holders(body[0])
        paths, is_sample = holders[: self.most, None], len(holders) > self.most
        for label in body:
            starts, sizes = groups.find(paths[:, -1], label)
            if sizes.sum() > self.most:
                sizes, is_sample = sizes * self._of_some_heads(paths[:, 0], sizes), True
            paths = np.column_stack([paths.repeat(sizes, 0), groups.members[ranges(starts, sizes)]])
            paths = paths[(paths[:, :-1] != paths[:, -1:]).all(1)]
        count = self.adjacency.count
        joined = distinct(paths[:, 0] * count + paths[:, -1])
        heads = distinct(joined // count)
        starts, sizes = groups.find(heads, asked)
        linked = heads.repeat(sizes) * count + groups.members[ranges(starts, sizes)]
        return Record(len(np.intersect1d(joined, linked)), len(joined), is_sample)

    def in_words(self, body: Body) -> str:
        """Such as "X parent A, A parent Y". The head is X and the tail is Y."""
        letters, links = ["X", *"ABCD"[: len(body) - 1], "Y"], []
        for number, label in enumerate(body):
            pair, side, relation = self.adjacency.meanings[label]
            head, tail = letters[number : number + 2][:: 1 if side == "tail" else -1]
            if self.is_typed:
                head, tail = f"{pair.head} {head}", f"{pair.tail} {tail}"
            links.append(f"{head} {pair.relations[relation]} {tail}")
        return ", ".join(links)

    def _find_holders(self, label: int) -> np.ndarray:
        """The nodes that have a link with this label, in a random order."""
        nodes = self.groups.keys[self.groups.keys % self.groups.labels == label] // self.groups.labels
        return nodes[scramble(nodes, seed_of("heads")).argsort()]

    def _of_some_heads(self, heads: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Marks [k] all paths of the first heads, as far as they fit. A head's paths stand together."""
        runs = np.cumsum(np.diff(heads, prepend=heads[0]) != 0)
        totals = np.bincount(runs, sizes)
        fits = totals <= self.most
        return (fits & (np.cumsum(totals * fits) <= self.most))[runs]


def best_rules(graph: Graph, world: World) -> list[dict[str, Any]]:
    """Some reliable rules of each relation, or of the commonest ones. Collective."""
    rules, relations = Rules(graph, REPORT_PATHS), []
    for pair in graph.schema.pairs.values():
        counts = np.bincount(graph.triples(pair.name, "train")[:, 1])
        relations += [(int(counts[relation]), pair, relation) for relation in np.flatnonzero(counts)]
    relations, rows = sorted(relations, key=lambda found: -found[0])[:MOST_RELATIONS], []
    for _, pair, relation in relations[world.part(len(relations))]:
        asked = int(rules.adjacency.label(pair.name, "tail", np.array(relation)))
        records = [(rules.record(body, asked), body) for body in _nominated(rules, asked)]
        records = sorted((r for r in records if r[0].hits >= FEWEST_HITS), key=lambda r: -r[0].confidence)
        names = {"pair": pair.name, "relation": pair.relations[relation]}
        rows += [names | {"rule": rules.in_words(body)} | own.to_dict() for own, body in records[:LISTED]]
    return [row for part in world.gather_objects(rows) for row in part]


def _nominated(rules: Rules, asked: int) -> list[Body]:
    """The rules that lead a few heads to an answer with the greatest probability, summed over those."""
    votes: Counter[Body] = Counter()
    for head in rules.holders(asked)[:SAMPLED]:
        answers = rules.groups.answers(head, asked)
        for paths in connections(rules.adjacency, head, asked, answers[len(answers) // 2], rules.most):
            bodies, places = np.unique(paths.labels, axis=0, return_inverse=True)
            chances = np.sqrt(np.bincount(places.ravel(), np.exp(paths.rarities(rules.adjacency))))
            votes.update(dict(zip(map(tuple, bodies.tolist()), chances.tolist(), strict=True)))
    return [body for body, _ in votes.most_common(COUNTED)]
