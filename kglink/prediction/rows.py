"""Results as tables of ids and names. All results of one model have the same columns."""

import numpy as np
import pyarrow as pa

from kglink.data.graph import Graph
from kglink.prediction.requests.lookup import ids_of, names_of
from kglink.schema import Pair


def triple_columns(graph: Graph, pair: Pair, triples: np.ndarray) -> dict[str, pa.Array]:
    """triples [m, 3], in which -1 is no entity -> their ids, and names if any type of the graph has some."""
    ends = {
        "head": (graph.entities[pair.head], triples[:, 0]),
        "tail": (graph.entities[pair.tail], triples[:, 2]),
    }
    columns = {
        "pair": pa.repeat(pair.name, len(triples)),
        "head": ids_of(*ends["head"]),
        "relation": pa.array(pair.relations).take(triples[:, 1]),
        "tail": ids_of(*ends["tail"]),
    }
    if any(entities.name_column for entities in graph.entities.values()):
        columns |= {f"{end}_name": names_of(*found) for end, found in ends.items()}
    return columns


def link_rows(
    graph: Graph,
    pair: Pair,
    queries: np.ndarray,
    triples: np.ndarray,
    scores: np.ndarray,
    probabilities: np.ndarray,
) -> pa.Table:
    """A row for each of m links. NaN becomes null."""
    numbers = {"score": scores, "probability": probabilities}
    return pa.table(
        {"query": pa.array(queries, pa.int64())}
        | triple_columns(graph, pair, triples)
        | {name: pa.array(values.astype(np.float64), from_pandas=True) for name, values in numbers.items()}
    )


def no_rows(graph: Graph) -> pa.Table:
    pair, nothing = next(iter(graph.schema.pairs.values())), np.empty(0, np.int64)
    return link_rows(graph, pair, nothing, nothing.reshape(0, 3), nothing, nothing)


def in_order(parts: list[pa.Table]) -> pa.Table:
    """The rows by query. Those of one query keep their order."""
    return parts[0] if len(parts) == 1 else pa.concat_tables(parts).sort_by("query")
