"""Paths as evidence on any graph. The rules keep their counts, so that another graph's can be added."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from kglink.data.adjacency import Adjacency
from kglink.data.graph import Graph
from kglink.data.ragged import distinct
from kglink.distributed.world import World
from kglink.ranking.evidence.base import Evidence, Queries, in_adjacency
from kglink.schema import GIVEN, Pair
from kglink.support.hashing import seed_of

MOST_WALKS, PROPOSED = 2048, 256
MOST_QUERIES, MOST_RULES, CHUNK = 15_000, 60_000, 1024
SMALLEST = 1e-4  # Features are logarithms from about here up, so that a gap to the list's best is a ratio.
FAMILIES, OF_FAMILY = ("path", "first_link", "last_link", "shape"), ("best", "sum", "best_share", "shares")
NAMES = (
    *(f"{family}_{name}" for family in FAMILIES for name in OF_FAMILY),
    *(f"{name}_of_{length}" for name in ("best", "mass") for length in range(1, 5)),
    *("second", "support", "rule_walk", "nearness", "walks", "mass"),
)


class Walks(Evidence):
    """The rules are sorted `keys [n]` of walks with up to `longest` links, and their `counts [3, n]`.

    Most paths of a strange graph were rare or absent in training. So a walk also follows three coarser rules:
    by its first link, by its last, and by its shape, such as "there and back, and then the asked relation".
    """

    kind = "paths"
    names = dict.fromkeys(NAMES, 0.0)

    def __init__(self, longest: int, keys: Any = (), counts: Any = ((), (), ())) -> None:
        self.longest, self.keys, self.counts = longest, np.array(keys, np.uint64), np.array(counts, np.int64)

    def fit(self, graph: Graph, world: World, pair: Pair) -> Self:
        return type(self)(self.longest).carried_to(graph, world, pair)

    def carried_to(self, graph: Graph, world: World, pair: Pair) -> Self:
        """The rules so far and those of this graph, with the counts of both."""
        from kglink.ranking.evidence.portable import walking  # Numba takes a second to load.

        links = walking.Links.of(Adjacency.of(graph), self.longest, MOST_WALKS)
        room, chunks = walking.Room.of(links), list(_training_queries(graph, world, pair))
        own = [self.keys[:0], *(walking.nominate(links, room, *in_adjacency(chunk)) for chunk in chunks)]
        keys, votes = np.unique(np.concatenate(world.gather_objects(np.concatenate(own))), return_counts=True)
        keys = distinct(np.append(self.keys, keys[np.argsort(-votes, kind="stable")[:MOST_RULES]]))

        rules, counts = walking.Rules.of(keys), np.zeros((3, len(keys)), np.int64)
        for chunk in chunks:
            counts += walking.count(links, room, *in_adjacency(chunk), _span(chunk), rules)
        counts = np.sum(world.gather_objects(counts), axis=0)
        counts[:, keys.searchsorted(self.keys)] += self.counts
        return type(self)(self.longest, keys, counts)

    def propose(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        from kglink.ranking.evidence.portable import walking

        adjacency = Adjacency.of(queries.graph)
        links = walking.Links.of(adjacency, self.longest, MOST_WALKS)
        lists = np.full((len(queries.given), PROPOSED), adjacency.count - 1)
        features = np.zeros((*lists.shape, len(NAMES)), np.float32)
        asked = *in_adjacency(queries), _span(queries)
        rules = walking.Rules.of(self.keys)
        walking.describe(links, walking.Room.of(links), *asked, rules, self.counts, lists, features)
        return adjacency.entities(queries.pair.answer_type(queries.side), lists), np.log1p(
            features / SMALLEST
        )

    @classmethod
    def load(cls, record: Any) -> Self:
        return cls(**record)


def _span(queries: Queries) -> tuple[int, int]:
    adjacency, type = Adjacency.of(queries.graph), queries.pair.answer_type(queries.side)
    return adjacency.starts[type], adjacency.starts[type] + adjacency.sizes[type]


def _training_queries(graph: Graph, world: World, pair: Pair) -> Iterator[Queries]:
    """This process's part of a sample of the distinct queries that have a training answer."""
    triples, random = (
        pair.both_ways(graph.triples(pair.name, "train")),
        np.random.default_rng(seed_of("rules")),
    )
    for side in pair.trained_sides:
        own = triples[~pair.is_symmetric(triples[:, 1])] if side == "head" else triples
        codes = distinct(own[:, GIVEN[side]].astype(np.int64) * len(pair.relations) + own[:, 1])
        codes = np.sort(random.choice(codes, min(len(codes), MOST_QUERIES), replace=False))
        for start in range(world.rank * CHUNK, len(codes), world.size * CHUNK):
            yield Queries(graph, pair, side, *np.divmod(codes[start : start + CHUNK], len(pair.relations)))
