"""A pair's score as one inner product or distance. Each of its scorers has a stretch of the vectors."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from kglink.model.decoders.distance import Distance
from kglink.model.scorer import Scorer
from kglink.ranking.catalogue import Catalogue
from kglink.ranking.exact_scores import ExactScores, QueryVectors
from kglink.schema import Pair

SearchMetric = Literal["inner_product", "l2", "l1"]


def metric_of(scorers: Sequence[Scorer], weight: float) -> SearchMetric | None:
    """None if the score is neither. `weight` is the first scorer's."""
    if all(scorer.decoder.is_dot_product for scorer in scorers):
        return "inner_product"
    decoder = scorers[0].decoder
    if len(scorers) == 1 and isinstance(decoder, Distance) and weight > 0:
        methods = ["score", "score_each", *(["lengths"] if decoder.norm == 1 else [])]
        if all(getattr(type(decoder), name) is getattr(Distance, name) for name in methods):
            return "l1" if decoder.norm == 1 else "l2"
    return None


def candidate_vectors(catalogue: Catalogue, pair: Pair, type: str, slots: slice | Tensor) -> Tensor:
    """Some of this process's candidates [n, width], on the CPU. The first call is collective."""
    parts = [catalogue.candidates(scorer, type)[0][slots] for scorer in catalogue.scorers[pair.name]]
    return torch.cat(parts, 1).float().cpu()


def query_vectors(exact: ExactScores, queries: QueryVectors, metric: SearchMetric) -> Tensor:
    """[m, width] in float64, on the CPU. A weight above 0 does not change the order of distances."""
    if metric != "inner_product":
        return queries.vectors[0].cpu()
    stretches = zip(exact.precise, queries.vectors, queries.weights.T, strict=False)
    return torch.cat([own.tempered(vectors * weight[:, None]) for own, vectors, weight in stretches], 1).cpu()


def closeness(queries: Tensor, candidates: Tensor, metric: SearchMetric) -> Tensor:
    """[m, width], [n, width] -> [m, n]: the inner product, or minus the squared distance."""
    products = queries @ candidates.T
    if metric == "inner_product":
        return products
    return 2 * products - candidates.square().sum(1) - queries.square().sum(1, keepdim=True)
