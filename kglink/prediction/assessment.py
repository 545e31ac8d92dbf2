"""All that is reported of a split: its ranks, and how good the probabilities are."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from kglink.data.graph import Graph
from kglink.evaluation.calibration.probabilities import Calibration
from kglink.evaluation.evaluator import Evaluation, evaluate
from kglink.evaluation.metrics import Metric
from kglink.prediction.answers import CHUNK_ROWS
from kglink.prediction.requests.candidates import allowed_by_type
from kglink.prediction.rows import triple_columns
from kglink.ranking.catalogue import Catalogue
from kglink.schema import Split


def assess(
    catalogue: Catalogue,
    calibration: Calibration,
    split: Split,
    *,
    sample: int | None = None,
    candidates: Any = None,
    metrics: Sequence[Metric] = (),
) -> Evaluation:
    """`evaluate`, with `candidates` as a user gives them. Probabilities are measured only without them."""
    graph = catalogue.graph
    pairs = [pair for name, pair in graph.schema.pairs.items() if len(graph.triples(name, split))]
    allowed = allowed_by_type(graph, candidates, (p.answer_type(side) for p in pairs for side in p.sides))
    evaluation = evaluate(catalogue, split, sample=sample, candidates=allowed, metrics=metrics)
    if candidates is None:
        evaluation.metrics.update(calibration.metrics(catalogue, split))
    return evaluation


def rank_rows(graph: Graph, evaluation: Evaluation) -> Iterator[pa.Table]:
    """A row for each query: its triple, the side that it asks for, and its rank."""
    for result in evaluation.results:
        for start in range(0, len(result.ranks), CHUNK_ROWS):
            rows = slice(start, start + CHUNK_ROWS)
            ranks = result.ranks[rows]
            measured = {"rank": ranks, "popularity_rank": result.popularity[rows], "seen": result.seen[rows]}
            side = {"side": pa.repeat(result.side, len(ranks))}
            yield pa.table(triple_columns(graph, result.pair, result.triples[rows]) | side | measured)
