"""Scores and probabilities of given triples."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from kglink.evaluation.calibration.classification import triple_probabilities
from kglink.evaluation.calibration.probabilities import Calibration
from kglink.prediction.answers import CHUNK_ROWS
from kglink.prediction.requests.reading import Requests
from kglink.prediction.rows import in_order, link_rows
from kglink.ranking.catalogue import Catalogue
from kglink.ranking.exact_scores import ExactScores


def score(catalogue: Catalogue, calibration: Calibration, requests: Iterable[Requests]) -> Iterator[pa.Table]:
    """A row for each triple, in their order. Its score is the tail's, unless only heads were trained."""
    graph = catalogue.graph
    for chunk in (chunk for batch in requests for chunk in batch.chunks(CHUNK_ROWS)):
        parts = []
        for pair, _, rows in chunk.groups(graph.schema):
            triples, probabilities = chunk.triples[rows], np.full(len(rows), np.nan)
            scores = ExactScores(catalogue, pair, pair.trained_sides[0], None).score_triples(triples)
            if classifier := calibration.classifier(pair.name):
                probabilities = triple_probabilities(catalogue, pair, classifier, triples)
            parts.append(link_rows(graph, pair, chunk.start + rows, triples, scores, probabilities))
        yield in_order(parts)
