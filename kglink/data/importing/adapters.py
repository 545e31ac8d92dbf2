"""The tables of graphs that other libraries hold. Neither library is imported."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglink.data.importing.pairs.edges import pair_name
from kglink.errors import InputError
from kglink.support.console import note, warn

Tables = tuple[dict[str, Any], dict[str, Any]]

MAX_DENSE = 1 << 29  # the numbers in a sparse attribute, once its zeros are written out
OWN_SPLITS = ("edge_label_index", "pos_edge_label_index")


def pyg_tables(data: Any, settings: Mapping[str, Any]) -> Tables:
    """A node's id is its index and its attributes are columns. Edge types with equal ends are one pair."""
    nodes, stores = _pyg_stores(data)
    entities = {type: _node_table(type, store) for type, store in nodes.items()}
    edges: dict[tuple[str, str], list[pa.Table]] = {}
    symmetric: dict[tuple[str, str], list[str]] = {}
    for (head, relation, tail), store in stores.items():
        if relation.startswith("rev_") and (tail, relation[4:], head) in stores:
            # `ToUndirected` adds these. Training on them would reveal every held-out triple.
            note(f"leaving out the edge type {relation!r}, the reverse of {relation[4:]!r}")
            continue
        table = _edge_table(relation, store, is_typed=store is data)
        if len(table):
            edges.setdefault((head, tail), []).append(table)
        if head == tail:
            names = table["relation"].unique().to_pylist()
            symmetric.setdefault((head, tail), []).extend(
                name for name in names if _is_undirected(table, name)
            )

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


def _pyg_stores(data: Any) -> tuple[dict[str, Any], dict[tuple[str, str, str], Any]]:
    """What holds the attributes of each node type and of each edge type. A `Data` holds both itself."""
    if hasattr(data, "node_types"):
        return {type: data[type] for type in data.node_types}, {key: data[key] for key in data.edge_types}
    if not hasattr(data, "node_stores"):
        raise InputError(
            f"expected a PyG `HeteroData` or `Data`, such as `dataset[0]`, not {type(data).__name__}"
        )
    return {"node": data}, {("node", "links", "node"): data}


def _edge_table(relation: str, store: Any, is_typed: bool) -> pa.Table:
    """With `is_typed`, the numbers in `edge_type` are the relations, if it has that attribute."""
    where = f"the edge type {relation!r}"
    heads, tails, weights = _edges(store, where)

    def per_edge(name: str) -> np.ndarray:
        values = _numpy(store[name])
        if values.size != len(heads):
            wanted = f"one value for each of {len(heads):,} edges"
            raise InputError(f"{where}: `{name}` must have {wanted}, but is {[*values.shape]}")
        return values.ravel()

    relations = pa.repeat(relation, len(heads))
    if is_typed and "edge_type" in store:
        relations = pa.array(per_edge("edge_type")).cast(pa.string())
    columns = {"head": heads, "relation": relations, "tail": tails}
    weights = per_edge("edge_weight") if "edge_weight" in store else weights
    if weights is not None:
        columns["weight"] = weights.astype(np.float64)
    if any(name in store for name in OWN_SPLITS):
        warn(f"{where}: its labelled edges are not read. Pass the graph as it was before PyG split it.")
    return pa.table(columns)


def _edges(store: Any, where: str) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Heads [m], tails [m], and the weights [m] that an adjacency matrix holds, unless they are all 1."""
    name = next((name for name in ("edge_index", "adj_t", "adj") if name in store), None)
    if name is None:
        raise InputError(f"{where} has no `edge_index` or `adj_t`")
    value = store[name]
    if name == "edge_index" and not _is_sparse(value):
        index = _numpy(value)
        if index.size and (index.ndim != 2 or len(index) != 2):
            advice = " Transpose it." if index.shape[1:] == (2,) else ""
            raise InputError(f"{where}: `edge_index` must be [2, edges], but is {[*index.shape]}.{advice}")
        heads, tails = index.reshape(2, -1)
        return heads, tails, None
    # The first is the matrix of the package torch_sparse.
    matrix = value.to_torch_sparse_coo_tensor() if hasattr(value, "coo") else value.to_sparse_coo()
    matrix = matrix.coalesce()
    indices, values = _numpy(matrix.indices()), _numpy(matrix.values())
    if len(indices) != 2:
        raise InputError(f"{where}: `{name}` must be a matrix, but is {[*matrix.shape]}")
    heads, tails = indices if name == "adj" else indices[::-1]
    return heads, tails, values.ravel() if values.size == len(heads) and (values != 1).any() else None


def _is_undirected(edges: pa.Table, relation: str) -> bool:
    """PyG holds an undirected edge as both of its directions, which must stay in one split."""
    edges = edges.filter(pc.equal(edges["relation"], relation))
    heads, tails = (edges[side].to_numpy().astype(np.int64) for side in ("head", "tail"))
    return np.array_equal(np.unique(heads << 32 | tails), np.unique(tails << 32 | heads))


def _node_table(type: str, store: Any) -> pa.Table:
    if (count := store.num_nodes) is None:
        raise InputError(f"the node type {type!r} has no size; set its `num_nodes`")
    columns = {"id": pa.array(np.arange(count))}
    for name, value in store.items():
        is_of_edges = hasattr(store, "edge_stores") and name.startswith(("edge_", "adj"))
        if is_of_edges or (_is_sparse(value) and value.shape[0] != count):
            continue
        try:
            if (cells := _node_cells(value, count)) is not None:
                columns["original_id" if name == "id" else name] = cells
        except (ValueError, TypeError, pa.ArrowException) as error:
            warn(f"leaving out the attribute {name!r} of the node type {type!r}: {error}")
    return pa.table(columns)


def _node_cells(value: Any, count: int) -> pa.Array | None:
    """A cell for each node, or None for an attribute of the whole type."""
    if _is_sparse(value):
        if math.prod(value.shape) > MAX_DENSE:
            raise InputError(f"a sparse one may stand for at most {MAX_DENSE:,} numbers")
        value = value.toarray() if hasattr(value, "toarray") else value.to_dense()
    try:
        values = _numpy(value)
    except ValueError:  # Lists of unequal length.
        lists = [item.tolist() if hasattr(item, "tolist") else item for item in value]
        return pa.array(lists) if len(lists) == count else None
    if not values.ndim or len(values) != count:
        return None
    cells = pa.array(values.ravel())
    return cells if values.ndim == 1 else pa.FixedSizeListArray.from_arrays(cells, values[0].size)


def _is_sparse(value: Any) -> bool:
    return "sparse" in str(getattr(value, "layout", "")) or hasattr(value, "toarray") or hasattr(value, "coo")


def _numpy(value: Any) -> np.ndarray:
    if not hasattr(value, "detach"):
        return np.asarray(value)
    tensor = value.detach().cpu()
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy()
