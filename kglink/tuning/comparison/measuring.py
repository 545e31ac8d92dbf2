"""All that a comparison needs of one run, so that its model can go before the next is loaded."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglink.data.graph import Graph
from kglink.errors import under
from kglink.evaluation.metrics import Metric
from kglink.prediction.predictor import LinkPredictor, assess
from kglink.schema import SPLITS, Split
from kglink.support.hashing import digest
from kglink.tuning.comparison.query_values import QueryValues, of_lists, of_ranks
from kglink.tuning.comparison.run_settings import config_of, settings_of_model


class Measured(NamedTuple):
    """`circumstances` has what bears on a rank beside the model and the query."""

    name: str
    metrics: dict[str, Any]
    ranks: QueryValues
    lists: QueryValues
    model_settings: dict[str, Any]
    config: dict[str, Any] | None
    circumstances: dict[str, Any]


def measure(
    name: str,
    model: LinkPredictor,
    split: Split,
    sample: int | None,
    metrics: Sequence[Metric],
    lists: Sequence[int],
) -> Measured:
    """A run keeps no figures of single queries, so its model is evaluated again. Collective."""
    with under(name, leading=True), model.catalogue() as catalogue:
        evaluation = assess(catalogue, split, None, sample=sample, metrics=metrics, lists=lists)
    graph = model.graph
    values = of_ranks(graph, evaluation.results), of_lists(graph, evaluation.lists)
    settings = settings_of_model(model), config_of(name)
    return Measured(name, evaluation.metrics, *values, *settings, _circumstances(graph))


def _circumstances(graph: Graph) -> dict[str, Any]:
    pairs = graph.schema.pairs.values()
    answering = {pair.answer_type(side) for pair in pairs for side in pair.sides}
    return {
        "candidates": sorted(_hash_of_ids(graph.entities[type].ids) for type in answering),
        "numbers of known triples, which filter the ranks": [
            sum(len(graph.triples(pair.name, split)) for pair in pairs) for split in SPLITS
        ],
        "rules for the `history` that a query sees": sorted(pair.history for pair in pairs),
    }


def _hash_of_ids(ids: pa.Array) -> str:
    """It does not depend on their order."""
    order = pc.sort_indices(ids).to_numpy()
    return digest([digest(ids.take(part).to_pylist()) for part in np.array_split(order, 64)])
