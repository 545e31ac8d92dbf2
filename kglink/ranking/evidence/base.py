"""The contract of a source of evidence."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from kglink.data.graph import Graph
from kglink.distributed.world import World
from kglink.schema import Pair, Side

Link = tuple[str, str, str]  # A head's id, a relation, and a tail's id.


class Queries(NamedTuple):
    """m queries for one side of a pair. They bring their graph, so a source reads it as it is when asked."""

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
    """Describes a query's candidates by f features, from training triples alone.

    To bound a query's work, its score has a source's features only for the candidates that it proposes. Those
    of a source that `is_prior` ignore the query's entity, so they are cheap, and every candidate gets them.
    """

    names: Mapping[str, float]  # The f features, each with the weight from which its fitting starts.
    is_prior = False

    def fit(self, graph: Graph, world: World, pair: Pair) -> Self:
        """The source as fitted to this pair, the same on every process. Collective."""
        return self

    @abstractmethod
    def propose(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        """Distinct candidates [m, k], then -1, and their features [m, k, f], then 0. k never varies."""

    def features(self, queries: Queries, candidates: np.ndarray) -> np.ndarray:
        """candidates [m, n], or [1, n] for all -> [m, n, f]. By default 0 for those that are not proposed."""
        proposed, features = self.propose(queries)
        return (candidates[..., None] == proposed[:, None]) @ features

    @abstractmethod
    def why(self, query: Queries, candidate: int) -> list[Reason]:
        """What speaks for a candidate of a single query, the strongest first."""

    def save(self) -> dict[str, Any]:
        """What was fitted, as JSON values under keys of the source's own. `load` gets them among others."""
        return {}

    @classmethod
    def load(cls, record: Mapping[str, Any]) -> Self:
        return cls()


def link_of(graph: Graph, pair: Pair, side: Side, given: int, relation: int, answer: int) -> Link:
    """The link that answers a query for `side`, by its ids."""
    head, tail = (given, answer) if side == "tail" else (answer, given)
    heads, tails = graph.entities[pair.head].ids, graph.entities[pair.tail].ids
    return heads[head].as_py(), pair.relations[relation], tails[tail].as_py()
