"""Vectors for other programs: of entities, and of the queries and candidates of a vector search."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from kglink.errors import InputError, suggest
from kglink.model.scorer import Scorer, View
from kglink.prediction.requests.lookup import ids_of
from kglink.prediction.requests.reading import Requests
from kglink.ranking.catalogue import ModelCatalogue
from kglink.ranking.exact_scores import chunks, exact_arithmetic
from kglink.ranking.index.space import SearchMetric, metric_of
from kglink.schema import GIVEN, Pair, Side

BLOCK_ROWS = 8192


class Block(NamedTuple):
    """`ids [n]` and their float32 `vectors [n, width]`. Every process gets every block."""

    ids: pa.Array
    vectors: np.ndarray


def entity_blocks(catalogue: ModelCatalogue, type: str) -> Iterator[Block]:
    """The sum of a type's encoders. Where scorers sum different ones, those sums stand side by side."""
    return _blocks(catalogue, type, entity_views(catalogue, type), lambda parts: parts)


def entity_vectors(catalogue: ModelCatalogue, type: str, numbers: np.ndarray) -> np.ndarray:
    """The same vectors [n, width] for some entities [n]. Collective."""
    with exact_arithmetic(catalogue.world.device):
        return _joined(
            [catalogue.vectors(view).fetch(torch.tensor(numbers)) for view in entity_views(catalogue, type)]
        )


def entity_views(catalogue: ModelCatalogue, type: str) -> list[View]:
    if type not in catalogue.graph.entities:
        raise InputError(f"no entity type {type!r}. {suggest(type, catalogue.graph.entities)}")
    used = [scorer.views[type] for _, scorer in catalogue.model.each_scorer() if type in scorer.views]
    return list(dict.fromkeys(used)) or [(type, tuple(catalogue.model.encoders[type]))]


class Search:
    """One side of a pair as a nearest-neighbour search under `metric`, which gives the model's own order.

    The score is the inner product, or minus the distance. Each scorer has its stretch of the vectors.
    """

    def __init__(self, catalogue: ModelCatalogue, pair: Pair, side: Side) -> None:
        self.catalogue, self.pair, self.side = catalogue, pair, side
        self.scorers = catalogue.scorers[pair.name]
        self.weights, evidence = catalogue.weights_of(pair)
        if evidence:
            raise InputError(
                f"the score of the pair {pair.name!r} has evidence from the graph (train.mix.paths), which "
                "no vector holds. Use predict, or export the vectors of an entity type."
            )
        self.metric = _metric(pair, self.scorers, self.weights[0, 0])

    def candidates(self) -> Iterator[Block]:
        def as_candidates(parts: list[Tensor]) -> list[Tensor]:
            parts = [scorer.candidates(vectors) for scorer, vectors in zip(self.scorers, parts, strict=True)]
            is_distance = self.metric != "inner_product"
            return [self.scorers[0].tempered(parts[0] * self.weights[0, 0])] if is_distance else parts

        type = self.pair.answer_type(self.side)
        return _blocks(self.catalogue, type, [scorer.views[type] for scorer in self.scorers], as_candidates)

    def queries(self, requests: Iterable[Requests]) -> Iterator[Block]:
        """A vector for each request, under the id of the entity that it gives."""
        graph, device = self.catalogue.graph, self.catalogue.world.device
        entities = graph.entities[self.pair.given_type(self.side)]
        for chunk in (chunk for batch in requests for chunk in batch.chunks(BLOCK_ROWS)):
            for pair, side, rows in chunk.groups(graph.schema):
                if (pair, side) != (self.pair, self.side):
                    raise InputError(
                        f"query {chunk.start + rows[0]} asks for a {side} of {pair.name!r}, but the "
                        f"candidates are the {self.side}s of {self.pair.name!r}"
                    )
            given, relations, parts = chunk.triples[:, GIVEN[self.side]], chunk.triples[:, 1], []
            weights = torch.tensor(self.weights[self.pair.directed(relations, self.side)], device=device)
            with exact_arithmetic(device):
                for scorer, weight in zip(self.scorers, weights.T, strict=True):
                    vectors = self.catalogue.given(scorer, self.pair, self.side, given, relations)
                    queries = scorer.queries(vectors, torch.tensor(relations, device=device), self.side)
                    parts.append(scorer.tempered(queries * weight[:, None]))
            yield Block(ids_of(entities, given), _joined(parts))


def _metric(pair: Pair, scorers: list[Scorer], weight: float) -> SearchMetric:
    if metric := metric_of(scorers, weight):
        return metric
    raise InputError(
        f"the score of the pair {pair.name!r} is no inner product and no single L1 or L2 distance, so no "
        "vector index can give its answers. Use predict, or export the vectors of an entity type."
    )


def _blocks(catalogue: ModelCatalogue, type: str, views: list[View], finish: Callable) -> Iterator[Block]:
    entities = catalogue.graph.entities[type]
    for rows in chunks(len(entities), BLOCK_ROWS):
        numbers = torch.arange(rows.start, rows.stop)
        with exact_arithmetic(catalogue.world.device):
            parts = finish([catalogue.vectors(view).fetch(numbers) for view in views])
        yield Block(ids_of(entities, numbers.numpy()), _joined(parts))


def _joined(parts: list[Tensor]) -> np.ndarray:
    return torch.cat(parts, 1).float().cpu().numpy()
