"""The contract of a source of evidence."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from kglink.data.adjacency import Adjacency
from kglink.data.graph import Graph
from kglink.data.ragged import places_in_lists
from kglink.distributed.world import World
from kglink.schema import Pair, Side

Link = tuple[str, str, str]  # A head's id, a relation, and a tail's id.


class Queries(NamedTuple):
    """m queries for one `side` of a `pair`: the numbers of their `given [m]` entities and `relations [m]`.

    They bring their `graph`, so a source reads it as it is when asked.
    """

    graph: Graph
    pair: Pair
    side: Side
    given: np.ndarray
    relations: np.ndarray


class Reason(NamedTuple):
    """A sentence, and the training links that bear it out."""

    text: str
    links: list[Link]


class Evidence(ABC):
    """A source of evidence. It describes a query's candidates by f features, from training triples alone.

    Define `names` and `propose`, and list the class in `train.rerank.evidence`.
    """

    names: Mapping[str, float]  # The f features, each with the weight from which a mix starts to fit it.
    kind = ""  # The name in configs and reports, if it is not that of the class.
    # To bound a query's work, a mix has a source's features only for the candidates that it proposes.
    # Those of a prior ignore the query's entity, so they are cheap, and every candidate gets them.
    is_prior = False

    def fit(self, graph: Graph, world: World, pair: Pair) -> Self:
        """The source as fitted to this pair, the same on every process. Collective."""
        return self

    def carried_to(self, graph: Graph, world: World, pair: Pair) -> Self:
        """This fitted source, for a graph with the same relations and other entities. Collective.

        What it learned may be tied to entities, so by default a copy of it is fitted to that graph.
        """
        return copy.deepcopy(self).fit(graph, world, pair)

    @abstractmethod
    def propose(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        """Distinct candidates [m, k], best first and then -1, and their features [m, k, f], then 0.

        k never varies, and m may be 0.
        """

    def features(self, queries: Queries, candidates: np.ndarray) -> np.ndarray:
        """candidates [m, n], or [1, n] for all -> [m, n, f]. By default 0 for those that are not proposed."""
        return features_among(*self.propose(queries), candidates)

    def why(self, query: Queries, candidate: int) -> list[Reason]:
        """What speaks for a candidate of a single query, the strongest first."""
        return []

    def save(self) -> dict[str, Any]:
        """Its state, as JSON values or NumPy arrays under keys of its own. By default, its attributes."""
        return dict(vars(self))

    @classmethod
    def load(cls, record: Mapping[str, Any]) -> Self:
        """The fitted source again, from what `save` returned."""
        source = cls.__new__(cls)
        vars(source).update(record)
        return source


def features_among(proposed: np.ndarray, features: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """A proposal [m, k] and [m, k, f] -> the features [m, n, f] of `candidates [m, n]`, 0 if not proposed."""
    places = places_in_lists(proposed, np.broadcast_to(candidates, (len(proposed), candidates.shape[1])))
    return np.pad(features, ((0, 0), (0, 1), (0, 0)))[np.arange(len(places))[:, None], places]


def in_adjacency(queries: Queries) -> tuple[np.ndarray, np.ndarray]:
    """The nodes [m] that the queries start from, and the labels [m] of the links that they ask for."""
    adjacency, (_, pair, side, given, relations) = Adjacency.of(queries.graph), queries
    return adjacency.nodes(pair.given_type(side), given), adjacency.label(pair.name, side, relations)


def answer_nodes(queries: Queries, candidates: np.ndarray | int) -> np.ndarray:
    return Adjacency.of(queries.graph).nodes(queries.pair.answer_type(queries.side), np.asarray(candidates))


def link_of(graph: Graph, pair: Pair, side: Side, given: int, relation: int, answer: int) -> Link:
    """The training link that answers a query for `side`, by its ids and in its stored direction."""
    head, tail = (given, answer) if side == "tail" else (answer, given)
    if pair.relations[relation] in pair.symmetric:
        triples = graph.triples(pair.name, "train")
        if not (triples[triples[:, 0] == head, 1:] == (relation, tail)).all(1).any():
            head, tail = tail, head
    heads, tails = graph.entities[pair.head].ids, graph.entities[pair.tail].ids
    return heads[head].as_py(), pair.relations[relation], tails[tail].as_py()


def link_at(graph: Graph, node: int, label: int, target: int) -> Link:
    """The same for a link of the graph's `Adjacency`."""
    adjacency = Adjacency.of(graph)
    pair, side, relation = adjacency.meanings[label]
    given, answer = (adjacency.starts[type] for type in (pair.given_type(side), pair.answer_type(side)))
    return link_of(graph, pair, side, node - given, relation, target - answer)
