"""Evidence that is counted around a query and its candidates: rules with a constant, and neighbours."""

from typing import ClassVar

import numpy as np

from kglink.data.adjacency import Adjacency
from kglink.data.graph import Graph
from kglink.data.ragged import is_among
from kglink.ranking.evidence.base import Evidence, Queries, Reason, answer_nodes, in_adjacency, link_at
from kglink.ranking.evidence.link_groups import link_groups

PROPOSED, SHOWN = 64, 2
EXPLAINED_LINKS, EXPLAINED_PEERS = 256, 10_000


class Counted(Evidence):
    """Needs no fitting, as it counts in the graph when it is asked, by the `loop` in `counting.py`."""

    loop: ClassVar[str]

    def propose(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        adjacency, type = Adjacency.of(queries.graph), queries.pair.answer_type(queries.side)
        lists, start = np.full((len(queries.given), PROPOSED), adjacency.count - 1), adjacency.starts[type]
        features = self._count(queries, lists, (start, start + adjacency.sizes[type]))
        return adjacency.entities(type, lists), features

    def features(self, queries: Queries, candidates: np.ndarray) -> np.ndarray:
        lists = np.broadcast_to(candidates, (len(queries.given), candidates.shape[1]))
        return self._count(queries, np.ascontiguousarray(answer_nodes(queries, lists)), (0, 0))

    def _count(self, queries: Queries, lists: np.ndarray, span: tuple[int, int]) -> np.ndarray:
        from kglink.ranking.evidence import counting  # Numba takes a second to load.

        groups, features = link_groups(queries.graph), np.zeros((*lists.shape, len(self.names)), np.float32)
        # The system gives these their pages only where a query touches them.
        room = max(len(groups.firsts), len(groups.offsets))
        sums, touched = np.zeros((room, 8), np.float32), np.empty((3, room), np.int64)
        getattr(counting, self.loop)(groups, *in_adjacency(queries), span, lists, features, sums, touched)
        return features


class QueryRules(Counted):
    """Such as "those born in Oslo speak Norwegian", where the query's entity was born in Oslo."""

    kind, loop = "constant_rules", "rules_of_query"
    names = dict.fromkeys(("best", "second", "sum", "nearest_peer", "near_peers"), 0.0)

    def why(self, query: Queries, candidate: int) -> list[Reason]:
        (node,), (label,) = in_adjacency(query)
        return _best_rules(query.graph, node, label, int(answer_nodes(query, candidate)))


class CandidateRules(Counted):
    """The same rules where the candidate was born in Oslo, and the query asks who speaks Norwegian."""

    kind, loop = "constant_rules", "rules_of_candidate"
    names = dict.fromkeys(("best", "second", "sum", "commonest_link", "likeness"), 0.0)

    def why(self, query: Queries, candidate: int) -> list[Reason]:
        (node,), (label,) = in_adjacency(query)
        back = Adjacency.of(query.graph).opposites[label]
        return _best_rules(query.graph, int(answer_nodes(query, candidate)), back, node)


class SharedNeighbours(Counted):
    kind, loop = "shared_neighbours", "shared_neighbours"
    names = dict.fromkeys(("count", "adamic_adar", "resource_allocation", "cosine"), 0.0)

    def why(self, query: Queries, candidate: int) -> list[Reason]:
        adjacency = Adjacency.of(query.graph)
        ends = np.append(in_adjacency(query)[0], answer_nodes(query, candidate))
        rows, labels, targets = adjacency.links(ends, adjacency.degrees(ends))
        shared = np.setdiff1d(np.intersect1d(targets[rows == 0], targets[rows == 1]), ends)
        if not len(shared) or ends[0] == ends[1]:
            return []
        rarest = shared[adjacency.degrees(shared).argmin()]
        found = [np.flatnonzero((rows == row) & (targets == rarest))[0] for row in (0, 1)]
        links = [link_at(query.graph, ends[rows[link]], labels[link], rarest) for link in found]
        return [
            Reason(f"Neighbours that the two share: {len(shared)}. The rarest is linked like this.", links)
        ]


def _best_rules(graph: Graph, node: int, label: int, answer: int) -> list[Reason]:
    """The links of `node` whose other holders most often have this answer, each with one such holder."""
    adjacency, groups, found = Adjacency.of(graph), link_groups(graph), []
    holders = groups.answers(answer, adjacency.opposites[label])
    nodes = np.array([node])
    _, labels, targets = adjacency.links(nodes, adjacency.degrees(nodes).clip(max=EXPLAINED_LINKS))
    for own, target in zip(labels.tolist(), targets.tolist(), strict=True):
        peers = groups.answers(target, adjacency.opposites[own])[:EXPLAINED_PEERS]
        peers = peers[(peers != node) & (groups.find(peers, label)[1] > 0)]
        if len(hits := peers[is_among(peers, holders)]) > 1 and (own, target) != (label, answer):
            found.append((len(hits) / (len(peers) + 3), len(hits), len(peers), own, target, int(hits[0])))
    pair, _, relation = adjacency.meanings[label]
    return [
        Reason(
            f"Of the others that have the first link and some link of {pair.relations[relation]}, {count} of "
            f"{tries} have the one in question. The last two links show one of them.",
            [
                link_at(graph, *link)
                for link in ((node, own, target), (peer, own, target), (peer, label, answer))
            ],
        )
        for _, count, tries, own, target, peer in sorted(found, reverse=True)[:SHOWN]
    ]
