"""Indexes in a model's folder: the centres and each entity's cell, in safetensors.

FAISS's own files would be those of one number of processes, and are not safe to read from a stranger.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from kglink.distributed.sharded import load_tensors, save_tensors
from kglink.errors import InputError
from kglink.ranking.catalogue import Catalogue
from kglink.ranking.index.building import Indexes
from kglink.ranking.index.cells import Effort, Index, no_cells


def save_indexes(catalogue: Catalogue, folder: Path) -> list[dict[str, Any]]:
    """Returns the rest, as JSON values. Entities that were added get their cells now. Collective."""
    records = []
    for number, index in enumerate(catalogue.built_indexes.values()):
        index.cells_in(catalogue).save(folder, f"cells-{number}")
        if catalogue.world.is_main:
            save_tensors({"centres": index.centres, "scales": index.scales}, _centres(folder, number))
        efforts = {side: effort._asdict() for side, effort in index.efforts.items()}
        named = {"pair": index.pair.name, "type": index.type, "metric": index.metric}
        records.append(named | {"efforts": efforts, "measured": index.measured})
    return records


def load_indexes(catalogue: Catalogue, folder: Path, records: Sequence[Mapping[str, Any]]) -> Indexes:
    """It needs no FAISS until an index is searched. Collective."""
    indexes, schema = Indexes(), catalogue.graph.schema
    for number, record in enumerate(records):
        pair, type, saved = (
            schema.pairs[record["pair"]],
            record["type"],
            load_tensors(_centres(folder, number)),
        )
        (cells := no_cells(catalogue, schema.entities[type])).load(folder, f"cells-{number}")
        if catalogue.world.any(bool(((cells.local < 0) | (cells.local >= len(saved["centres"]))).any())):
            raise InputError(f"{folder} is damaged: its index names a cell that it does not have")
        index = Index(catalogue, pair, type, record["metric"], saved["centres"], saved["scales"], cells)
        index.efforts = {side: Effort(**effort) for side, effort in record["efforts"].items()}
        index.measured = record["measured"]
        indexes[pair.name, type] = index
    return indexes


def _centres(folder: Path, number: int) -> Path:
    return folder / f"centres-{number}.safetensors"
