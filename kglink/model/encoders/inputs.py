"""An encoder's inputs for all entities of a type: prepared once, and kept on disk for all processes."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from kglink.batching.collate import Inputs
from kglink.data.entities import Entities
from kglink.data.graph import Graph
from kglink.data.ragged import Ragged
from kglink.errors import InputError
from kglink.model.encoders.base import Encoder
from kglink.support.files import read_json, write_json
from kglink.support.hashing import digest

SLICE_ROWS, SLICE_BYTES = 4096, 1 << 21


def prepare_inputs(encoder: Encoder, entities: Entities, graph: Graph | None = None) -> Inputs:
    """With a `graph` and an encoder that has a cache key, they are memory-mapped from the graph's cache."""
    parts = (_checked(encoder, part) for part in slices(entities))
    if graph is None or encoder.cache_key() is None:
        return join(list(parts))
    return read_inputs(graph.cached(inputs_key(encoder, entities), partial(write_inputs, parts=parts)))


def inputs_key(encoder: Encoder, entities: Entities) -> str:
    reads = [entities.type, encoder.columns, encoder.aliases]
    return "inputs-" + digest(encoder.class_name(), reads, encoder.fitted, encoder.cache_key())


def slices(entities: Entities) -> Iterator[Entities]:
    """The entities in runs that are small in rows and in bytes."""
    rows = int(np.clip(SLICE_BYTES * len(entities) // max(entities.table.nbytes, 1), 1, SLICE_ROWS))
    return (entities.slice(start, rows) for start in range(0, len(entities), rows))


def join(parts: list[Inputs]) -> Inputs:
    joined: dict[str, np.ndarray | Ragged] = {}
    for name in parts[0]:
        columns = [part[name] for part in parts]
        if ragged := [column for column in columns if isinstance(column, Ragged)]:
            offsets = np.concatenate([[0], *(column.lengths for column in ragged)]).cumsum()
            joined[name] = Ragged(np.concatenate([column.values for column in ragged]), offsets)
        else:
            joined[name] = np.concatenate([np.asarray(column) for column in columns])
    return joined


def write_inputs(folder: Path, parts: Iterable[Inputs]) -> None:
    """Append each part to raw files, so that no more than one is in memory."""
    layout: dict[str, dict] = {}
    for part in parts:
        for name, column in part.items():
            ragged = isinstance(column, Ragged)
            values = column.values if isinstance(column, Ragged) else column
            first = {"file": len(layout), "dtype": values.dtype.str, "shape": values.shape[1:], "rows": 0}
            entry = layout.setdefault(name, first | {"ragged": ragged})
            if isinstance(column, Ragged):
                with (folder / f"{entry['file']}.offsets").open("ab") as file:
                    offsets = column.offsets[1 if file.tell() else 0 :] + entry["rows"]
                    file.write(offsets.astype(np.int64).tobytes())
            with (folder / f"{entry['file']}.values").open("ab") as file:
                file.write(values.astype(entry["dtype"]).tobytes())
            entry["rows"] += len(values)
    write_json(folder / "layout.json", layout)


def read_inputs(folder: Path) -> Inputs:
    inputs: dict[str, np.ndarray | Ragged] = {}
    for name, entry in read_json(folder / "layout.json").items():
        path = folder / f"{entry['file']}.values"
        values = _mapped(path, entry["dtype"]).reshape(entry["rows"], *entry["shape"])
        is_ragged, offsets = entry["ragged"], path.with_suffix(".offsets")
        inputs[name] = Ragged(values, _mapped(offsets, "i8")) if is_ragged else values
    return inputs


def _mapped(path: Path, dtype: str) -> np.ndarray:
    return np.asarray(np.memmap(path, dtype, "r")) if path.stat().st_size else np.empty(0, dtype)


def _checked(encoder: Encoder, entities: Entities) -> Inputs:
    inputs = encoder.prepare(encoder.aliased(entities))
    for name, column in inputs.items():
        if not isinstance(column, np.ndarray | Ragged) or len(column) != len(entities):
            raise InputError(
                f"{type(encoder).__name__}.prepare: {name!r} must be a numpy array or a Ragged "
                f"with a row for each of the {len(entities)} entities"
            )
    return inputs
