"""Results as tables of ids and names. All results of one model have the same columns."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from kglink.data.graph import Graph
from kglink.data.values.times import spell_time
from kglink.evaluation.evaluator import Evaluation
from kglink.evaluation.metrics import Ranked
from kglink.prediction.requests.lookup import ids_of, names_of
from kglink.ranking.exact_scores import chunks
from kglink.schema import Pair

CHUNK_ROWS = 1 << 16


def triple_columns(graph: Graph, pair: Pair, triples: np.ndarray) -> dict[str, pa.Array]:
    """triples [m, 3], in which -1 is no entity -> their ids, and names if any type of the graph has some."""
    heads, tails = (graph.entities[pair.head], triples[:, 0]), (graph.entities[pair.tail], triples[:, 2])
    pairs, relations = pa.repeat(pair.name, len(triples)), pa.array(pair.relations).take(triples[:, 1])
    columns = {"pair": pairs, "head": ids_of(*heads), "relation": relations, "tail": ids_of(*tails)}
    if any(entities.name_column for entities in graph.entities.values()):
        columns |= {"head_name": names_of(*heads), "tail_name": names_of(*tails)}
    return columns


def link_rows(
    graph: Graph, pair: Pair, queries: np.ndarray, triples: np.ndarray, *numbers: np.ndarray
) -> pa.Table:
    """A row for each of m links. `numbers` are their scores and their probabilities. NaN becomes null."""
    columns = {"query": pa.array(queries, pa.int64())} | triple_columns(graph, pair, triples)
    for name, values in zip(("score", "probability"), numbers, strict=True):
        columns[name] = pa.array(values.astype(np.float64), from_pandas=True)
    return pa.table(columns)


def no_rows(graph: Graph) -> pa.Table:
    pair, nothing = next(iter(graph.schema.pairs.values())), np.empty(0, np.int64)
    return link_rows(graph, pair, nothing, nothing.reshape(0, 3), nothing, nothing)


def rank_rows(graph: Graph, evaluation: Evaluation) -> Iterator[pa.Table]:
    """A row for each query: its triple, the side that it asks for, and its rank."""
    is_timed = any(result.pair.time for result in evaluation.results)
    for result in evaluation.results:
        for rows in chunks(len(result.ranks), CHUNK_ROWS):
            ranks = result.ranks[rows]
            measured = {"rank": ranks, "popularity_rank": result.popularity[rows], "seen": result.seen[rows]}
            if is_timed:  # All rows need the same columns, also those of pairs without times.
                measured |= _of_time(result, rows)
            side = {"side": pa.repeat(result.side, len(ranks))}
            yield pa.table(triple_columns(graph, result.pair, result.triples[rows]) | side | measured)


def _of_time(result: Ranked, rows: slice) -> dict[str, pa.Array]:
    kind, ranks = result.pair.time, pa.array(result.under("recurrency")[rows])
    if not kind or result.times is None:
        return {"time": pa.nulls(len(ranks), pa.string()), "recurrency_rank": ranks}
    times = [spell_time(time, kind) for time in result.times[rows]]
    return {"time": pa.array(times, pa.string()), "recurrency_rank": ranks}
