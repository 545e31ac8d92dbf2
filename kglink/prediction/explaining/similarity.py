"""Entities whose vectors point the same way."""

from typing import Any

import numpy as np

from kglink.prediction.export import entity_blocks, entity_vectors
from kglink.prediction.requests.lookup import ids_of, names_of
from kglink.ranking.catalogue import ModelCatalogue


def nearest(catalogue: ModelCatalogue, type: str, number: int, count: int) -> list[dict[str, Any]]:
    """Of equally near entities, the one that comes first in its table wins. Collective."""
    own, entities = entity_vectors(catalogue, type, np.array([number]))[0], catalogue.graph.entities[type]
    found = np.concatenate([_cosines(block.vectors, own) for block in entity_blocks(catalogue, type)])
    order = np.argsort(-found, kind="stable")
    best = order[order != number][:count]
    columns = ids_of(entities, best).to_pylist(), names_of(entities, best).to_pylist(), found[best].tolist()
    rows = zip(*columns, strict=True)
    return [{"type": type, "id": id, "name": name, "similarity": cosine} for id, name, cosine in rows]


def similarities(catalogue: ModelCatalogue, type: str, number: int, others: np.ndarray) -> np.ndarray:
    """The cosines [n] between one entity and the `others [n]`. Collective."""
    vectors = entity_vectors(catalogue, type, np.append(others, number))
    return _cosines(vectors[:-1], vectors[-1])


def _cosines(vectors: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Rounded, so that equal vectors tie. A vector of zeros resembles nothing."""
    vectors, own = vectors.astype(np.float64), own.astype(np.float64)
    lengths = np.linalg.norm(vectors, axis=1) * np.linalg.norm(own)
    return (vectors @ own / np.where(lengths > 0, lengths, 1)).round(6)
