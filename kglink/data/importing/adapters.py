"""The tables of graphs that other libraries hold. Neither library is imported."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from kglink.data.importing.pairs.edges import pair_name
from kglink.errors import InputError
from kglink.support.console import note

Tables = tuple[dict[str, Any], dict[str, Any]]


def pyg_tables(data: Any, settings: Mapping[str, Any]) -> Tables:
    """A node's id is its index and its attributes are columns. Edge types with equal ends are one pair."""
    entities = {type: _node_table(type, data[type]) for type in data.node_types}
    edges: dict[tuple[str, str], list[pa.Table]] = {}
    symmetric: dict[tuple[str, str], list[str]] = {}
    for head, relation, tail in data.edge_types:
        if relation.startswith("rev_") and (tail, relation[4:], head) in data.edge_types:
            # `ToUndirected` adds these. Training on them would reveal every held-out triple.
            note(f"leaving out the edge type {relation!r}, the reverse of {relation[4:]!r}")
            continue
        store = data[head, relation, tail]
        heads, tails = _numpy(store["edge_index"])
        columns = {"head": heads, "relation": pa.repeat(relation, len(heads)), "tail": tails}
        if "edge_weight" in store:
            columns["weight"] = _numpy(store["edge_weight"]).astype(np.float64)
        if len(heads):
            edges.setdefault((head, tail), []).append(pa.table(columns))
            if head == tail and _is_undirected(heads, tails):
                symmetric.setdefault((head, tail), []).append(relation)

    pairs: dict[str, Any] = {}
    for (head, tail), parts in edges.items():
        table, name = pa.concat_tables(parts, promote_options="permissive"), pair_name(head, tail)
        while name in pairs:
            name += "_"
        pair: dict[str, Any] = {"head": head, "tail": tail, "symmetric": symmetric.get((head, tail), [])}
        if "weight" in table.column_names:
            table, pair["extras"] = table.set_column(3, "weight", table["weight"].fill_null(1.0)), ["weight"]
        pairs[name] = {**pair, "file": table, **settings}
    return entities, pairs


def pykeen_tables(factories: Mapping[str, Any], settings: Mapping[str, Any]) -> Tables:
    """Entities keep the numbers that they have in the training factory."""
    pair: dict[str, Any] = {"head": "entity", "tail": "entity"}
    ids: dict[str, None] = {}
    for split, factory in factories.items():
        if factory is not None:
            triples = _numpy(factory.mapped_triples).reshape(-1, 3)
            entities, relations = _labels(factory, "entity"), _labels(factory, "relation")
            ids |= dict.fromkeys(entities.values())
            heads, links, tails = (
                pa.array([labels[number] for number in column.tolist()], pa.string())
                for labels, column in zip((entities, relations, entities), triples.T, strict=True)
            )
            pair[split] = pa.table({"head": heads, "relation": links, "tail": tails})
    return {"entity": pa.table({"id": list(ids)})}, {"links": pair | dict(settings)}


def _labels(factory: Any, kind: str) -> dict[int, str]:
    """A factory without labels has its numbers for labels."""
    if (numbers := getattr(factory, f"{kind}_to_id", None)) is None:
        count = factory.num_entities if kind == "entity" else factory.num_relations
        return {number: str(number) for number in range(count)}
    return dict(sorted((int(number), str(label)) for label, number in numbers.items()))


def _is_undirected(heads: np.ndarray, tails: np.ndarray) -> bool:
    """PyG holds an undirected edge as both of its directions, which must stay in one split."""
    heads, tails = heads.astype(np.int64), tails.astype(np.int64)
    return np.array_equal(np.unique(heads << 32 | tails), np.unique(tails << 32 | heads))


def _node_table(type: str, store: Any) -> pa.Table:
    if (count := store.num_nodes) is None:
        raise InputError(f"the node type {type!r} has no size; set its `num_nodes`")
    columns = {"id": pa.array(np.arange(count))}
    for name, value in store.items():
        values = _numpy(value)
        if values.ndim and len(values) == count:
            cells = pa.array(values.ravel())
            cells = cells if values.ndim == 1 else pa.FixedSizeListArray.from_arrays(cells, values[0].size)
            columns["original_id" if name == "id" else name] = cells
    return pa.table(columns)


def _numpy(value: Any) -> np.ndarray:
    if not hasattr(value, "detach"):
        return np.asarray(value)
    tensor = value.detach().cpu()
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy()
