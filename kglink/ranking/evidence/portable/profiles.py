"""An entity's profile is the relations that it has links of, each in its direction. It tells its kind."""

from typing import Any, Self

import numpy as np

from kglink.data.adjacency import Adjacency
from kglink.data.graph import Graph
from kglink.data.ragged import ranges
from kglink.distributed.world import World
from kglink.ranking.evidence.base import Evidence, Queries, Reason, answer_nodes, in_adjacency, link_at
from kglink.ranking.evidence.link_groups import LinkGroups, link_groups
from kglink.schema import Pair

PROPOSED, MOST_KNOWN, MOST_RANKED = 96, 32, 20_000
ASSUMED_MISSES, SMALLEST = 2, 1e-3
NAMES = (
    *("best_fit", "mean_fit", "worst_fit", "fit_of_links", "typical", "resemblance"),
    *("relations", "like_query", "like_answers", "own_fit"),
)


class Profiles(Evidence):
    """A label's fit is how often an entity that has it also has the link that would make it the answer.

    `together [labels, labels]` counts the entities that have both, and on its diagonal those that have a
    label twice. `holders [labels]` counts those that have it at all. `likely [2 * relations, k]` has the
    candidates that fit best, which alone are tied to a graph.
    """

    kind = "profiles"
    names = dict.fromkeys(NAMES, 0.0)

    def __init__(self, together: Any = 0, holders: Any = 0, likely: Any = ()) -> None:
        self.together, self.holders, self.likely = map(np.asarray, (together, holders, likely))

    def fit(self, graph: Graph, world: World, pair: Pair) -> Self:
        return type(self)().carried_to(graph, world, pair)

    def carried_to(self, graph: Graph, world: World, pair: Pair) -> Self:
        """With the counts so far and those of this graph."""
        adjacency, groups = Adjacency.of(graph), link_groups(graph)
        links = _links_by_label(groups, np.arange(adjacency.count))
        has = links.sign()
        together = (has.T @ has).toarray().astype(np.int32)
        np.fill_diagonal(together, (links > 1).sum(0))
        pooled = type(self)(self.together + together, self.holders + has.sum(0).astype(np.int32))
        pooled.likely, relations = (
            np.full((2 * len(pair.relations), PROPOSED), -1),
            np.arange(len(pair.relations)),
        )
        for side in pair.trained_sides:
            nodes = adjacency.nodes(kind := pair.answer_type(side), np.arange(adjacency.sizes[kind]))
            ids = np.argsort(-adjacency.degrees(nodes), kind="stable")[:MOST_RANKED]
            own, wanted = (
                links[nodes[ids]].sqrt(),
                adjacency.opposites[adjacency.label(pair.name, side, relations)],
            )
            for row, label in zip(pair.directed(relations, side), wanted, strict=True):
                best = ids[np.argsort(-(own @ pooled._fits(label)), kind="stable")[:PROPOSED]]
                pooled.likely[row, : len(best)] = best
        return pooled

    def propose(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        ids = self.likely[queries.pair.directed(queries.relations, queries.side)]
        return ids, self.features(queries, ids) * (ids >= 0)[..., None]

    def features(self, queries: Queries, candidates: np.ndarray) -> np.ndarray:
        adjacency, groups = Adjacency.of(queries.graph), link_groups(queries.graph)
        (given, asked), shape = in_adjacency(queries), (len(queries.given), candidates.shape[1])
        wanted, nodes = adjacency.opposites[asked], np.broadcast_to(answer_nodes(queries, candidates), shape)
        cells, labels, sizes = _profiles(groups, nodes.ravel())
        rows, counts = cells // shape[1], np.bincount(cells, minlength=nodes.size)

        def total(values: np.ndarray) -> np.ndarray:
            return np.bincount(cells, values, nodes.size)

        fits, (best, worst) = self._fits(wanted)[rows, labels], np.zeros((2, nodes.size))
        np.maximum.at(best, cells, fits)
        np.maximum.at(worst, cells, 1 - fits)
        typical = self.together[wanted] / (self.holders[wanted, None] + ASSUMED_MISSES)
        columns = [best, total(fits) / counts.clip(min=1), (1 - worst) * (counts > 0), total(fits * sizes)]
        columns += [
            total(typical[rows, labels]),
            total(self._resemblance(wanted)[rows, labels]) / counts.clip(min=1),
        ]
        columns = [*(np.log1p(column / SMALLEST) for column in columns), counts]

        starts, known = groups.find(given, asked)
        known = known.clip(max=MOST_KNOWN)
        answers = groups.members[ranges(starts, known)]
        rarity = np.log((self.holders.max() + 2) / (self.holders + 1))
        lengths = np.sqrt(total(rarity[labels] ** 2)).clip(min=SMALLEST)
        for owners, others in (np.arange(len(given)), given), (np.arange(len(given)).repeat(known), answers):
            places, theirs, _ = _profiles(groups, others)
            vectors = np.zeros((len(given), groups.labels))
            np.add.at(vectors, (owners[places], theirs), rarity[theirs])
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=SMALLEST)
            columns.append(total(vectors[rows, labels] * rarity[labels]) / lengths)

        places, theirs, _ = _profiles(groups, given)
        own_fit = np.zeros(len(given))
        np.maximum.at(own_fit, places, self._fits(asked)[places, theirs])
        return np.stack([*columns, own_fit.repeat(shape[1])], 1).reshape(*shape, len(NAMES))

    def why(self, query: Queries, candidate: int) -> list[Reason]:
        adjacency, node = Adjacency.of(query.graph), answer_nodes(query, np.array([candidate]))
        wanted = adjacency.opposites[in_adjacency(query)[1][0]]
        _, labels, targets = adjacency.links(node, adjacency.degrees(node))
        if not (fits := self._fits(wanted)[labels]).any():
            return []
        label, target = labels[fits.argmax()], targets[fits.argmax()]
        text = (
            f"Of the {self.holders[label]} entities with a link like this one of the candidate's, "
            f"{self.together[wanted, label]} are also the {query.side} of another link, of "
            f"{query.pair.relations[query.relations[0]]}."
        )
        return [Reason(text, [link_at(query.graph, node[0], label, target)])]

    def _fits(self, wanted: np.ndarray) -> np.ndarray:
        """wanted [...] -> the fit [..., labels] of every label."""
        return self.together[wanted] / (self.holders + ASSUMED_MISSES)

    def _resemblance(self, wanted: np.ndarray) -> np.ndarray:
        """wanted [m] -> [m, labels]. Labels that no entity has both of may still keep the same company."""
        company = np.sqrt(self.together + np.diag(self.holders))
        company = (company / np.linalg.norm(company, axis=1, keepdims=True).clip(min=1) * 4096).round()
        return company[wanted] @ company.T / 4096**2  # Sums of whole numbers are the same in any batch.


def _profiles(groups: LinkGroups, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """nodes [n] -> for each label [k] of each: the node's place, the label, and its number of links."""
    counts = groups.firsts[nodes + 1] - groups.firsts[nodes]
    own = ranges(groups.firsts[nodes], counts)
    sizes = groups.offsets[own + 1] - groups.offsets[own]
    return np.arange(len(nodes)).repeat(counts), groups.keys[own] % groups.labels, sizes


def _links_by_label(groups: LinkGroups, nodes: np.ndarray) -> Any:
    """A sparse array [n, labels] of the nodes' numbers of links."""
    from scipy import sparse

    places, labels, sizes = _profiles(groups, nodes)
    return sparse.csr_array((sizes, (places, labels)), (len(nodes), groups.labels))
