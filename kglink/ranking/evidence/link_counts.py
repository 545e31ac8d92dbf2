"""How many training links of the query's relation a candidate has already."""

from typing import Any, Self

import numpy as np

from kglink.data.adjacency import SIDES, Adjacency
from kglink.data.graph import Graph
from kglink.data.known import KnownAnswers
from kglink.data.ragged import places_in_runs
from kglink.distributed.world import World
from kglink.ranking.evidence.base import Evidence, Queries, Reason, answer_nodes, in_adjacency, link_of
from kglink.ranking.evidence.link_groups import link_groups
from kglink.schema import Pair

PROPOSED, SHOWN = 16, 5
OF_BOTH = ("links", "links_the_other_way", "degree")


class LinkCounts(Evidence):
    names = dict.fromkeys(("unlinked", "links"), 0.0)
    is_prior = True

    def propose(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        """The candidates with the most links."""
        every = np.arange(queries.graph.schema.entities[queries.pair.answer_type(queries.side)])
        ids = np.empty((len(queries.given), min(PROPOSED, len(every))), np.int64)
        for relation in np.unique(queries.relations):
            order = np.argsort(-_reverse(queries).counts(every, relation), kind="stable")
            ids[queries.relations == relation] = order[:PROPOSED]
        return ids, self.features(queries, ids)

    def features(self, queries: Queries, candidates: np.ndarray) -> np.ndarray:
        links = _reverse(queries).counts(candidates, queries.relations[:, None])
        return np.stack([links == 0, np.log1p(links)], -1)

    def why(self, query: Queries, candidate: int) -> list[Reason]:
        graph, pair, side, _, (relation,) = query
        _, others = _reverse(query).of(np.array([candidate]), query.relations)
        links = [link_of(graph, pair, side, other, relation, candidate) for other in others[:SHOWN]]
        return [Reason(f"{pair.relations[relation]} links with this {side}: {len(others)}", links)]


def _reverse(queries: Queries) -> KnownAnswers:
    return queries.graph.known(queries.pair.name, "head" if queries.side == "tail" else "tail", "train")


class Degrees(LinkCounts):
    """The link counts of the second stage, which also describe the query's entity and its relation.

    Both arrays have a row for each relation, and then for each one's inverse: `popular` has the candidates
    with the most links, and `means` the mean number of answers to a query.
    """

    kind, is_prior = "link_counts", False
    names = dict.fromkeys([*OF_BOTH, *(f"own_{name}" for name in OF_BOTH), "answers", "askers"], 0.0)

    def __init__(self, popular: Any = (), means: Any = ()) -> None:
        self.popular, self.means = np.asarray(popular), np.asarray(means)

    def fit(self, graph: Graph, world: World, pair: Pair) -> Self:
        count = len(pair.relations)
        popular, means = np.full((2 * count, PROPOSED), -1), np.zeros(2 * count)
        for side, other in (SIDES, SIDES[::-1]):
            known = graph.known(pair.name, side, "train")
            queries, sizes = np.unique(known.keys // known.packing.answers, return_counts=True)
            given, relations = np.divmod(queries, count)
            totals = np.bincount(relations, sizes, count) / np.bincount(relations, None, count).clip(min=1)
            means[pair.directed(np.arange(count), side)] = totals
            order = np.lexsort((-sizes, relations))
            places = places_in_runs(relations[order])
            best = order[places < PROPOSED]
            popular[pair.directed(relations[best], other), places[places < PROPOSED]] = given[best]
        return type(self)(popular, means)

    def propose(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        ids = self.popular[queries.pair.directed(queries.relations, queries.side)]
        return ids, self.features(queries, ids) * (ids >= 0)[..., None]

    def features(self, queries: Queries, candidates: np.ndarray) -> np.ndarray:
        adjacency, groups = Adjacency.of(queries.graph), link_groups(queries.graph)
        given, labels = (column[:, None] for column in in_adjacency(queries))
        first = adjacency.first_labels[queries.pair.name]
        back, columns = adjacency.opposites[labels], []
        ends = [(answer_nodes(queries, candidates), back, labels), (given, labels, back)]
        for nodes, *ways in ends:
            columns += [*(groups.find(nodes, way)[1] for way in ways), adjacency.degrees(nodes)]
        columns += [self.means[labels - first], self.means[back - first]]
        return np.stack(np.broadcast_arrays(*columns), -1)
