"""Entities whose vectors point the same way."""

from typing import Any

import numpy as np
import torch

from kglink.prediction.export import BLOCK_ROWS, entity_vectors, entity_views
from kglink.prediction.requests.lookup import ids_of, names_of
from kglink.ranking.catalogue import ModelCatalogue
from kglink.ranking.exact_scores import chunks, exact_arithmetic

ROUNDING = 1e-4  # More than fp32 can move a cosine.


def nearest(catalogue: ModelCatalogue, type: str, number: int, count: int) -> list[dict[str, Any]]:
    """Of equally near entities, the one that comes first in its table wins. Collective."""
    entities, near = catalogue.graph.entities[type], _screened(catalogue, type, number, count + 1)
    near = near[near != number]
    parts = [similarities(catalogue, type, number, near[some]) for some in chunks(len(near), BLOCK_ROWS)]
    found = np.concatenate([np.empty(0), *parts])
    order = np.argsort(-found, kind="stable")[:count]
    ids, names = (of(entities, near[order]).to_pylist() for of in (ids_of, names_of))
    rows = zip(ids, names, found[order].tolist(), strict=True)
    return [{"type": type, "id": id, "name": name, "similarity": cosine} for id, name, cosine in rows]


def _screened(catalogue: ModelCatalogue, type: str, number: int, count: int) -> np.ndarray:
    """The sorted entities that may be among the nearest, by each process's own cosines in fp32."""
    world, views = catalogue.world, entity_views(catalogue, type)
    own = torch.from_numpy(entity_vectors(catalogue, type, np.array([number]))[0]).to(world.device)
    with exact_arithmetic(world.device):
        shards, own = [catalogue.vectors(view).local for view in views], own / own.norm().clamp(min=1e-30)
        cosines = own.new_empty(len(shards[0]))
        for block in chunks(len(cosines), BLOCK_ROWS):
            vectors = torch.cat([shard[block] for shard in shards], 1) if shards[1:] else shards[0][block]
            cosines[block] = vectors @ own / vectors.norm(dim=1).clamp(min=1e-30)
        cut = cosines.topk(min(count, len(cosines))).values[-1:] - ROUNDING
        slots = (cosines >= cut).nonzero()[:, 0].cpu().numpy()
    return np.sort(np.concatenate(world.gather_objects(slots * world.size + world.rank)))


def similarities(catalogue: ModelCatalogue, type: str, number: int, others: np.ndarray) -> np.ndarray:
    """The cosines [n] between one entity and the `others [n]`. Collective."""
    vectors = entity_vectors(catalogue, type, np.append(others, number))
    return _cosines(vectors[:-1], vectors[-1])


def _cosines(vectors: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Rounded, so that equal vectors tie. A vector of zeros resembles nothing."""
    vectors, own = vectors.astype(np.float64), own.astype(np.float64)
    lengths = np.linalg.norm(vectors, axis=1) * np.linalg.norm(own)
    return (vectors @ own / np.where(lengths > 0, lengths, 1)).round(6)
