"""Each query's figures, under a key that another run gives the same query however it numbers entities."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from kglink.data.graph import Graph
from kglink.evaluation.lists import Listed
from kglink.evaluation.metrics import Ranked, values_of_ranks
from kglink.schema import Pair


class Key(NamedTuple):
    """The query of a list has "" at the end that it asks for. `time` is 0 where it makes no difference."""

    pair: str
    head: str
    relation: str
    tail: str
    side: str
    time: float


class QueryValues(NamedTuple):
    """Sorted `keys [n]`, each metric's `values [n]`, and the `units [n]` in which queries are resampled."""

    keys: list[Key]
    values: dict[str, np.ndarray]
    units: np.ndarray


def of_ranks(graph: Graph, results: Sequence[Ranked]) -> QueryValues:
    """A triple is a unit, with both of its sides and all of its times."""
    keys = []
    for result in results:
        pair, (heads, relations, tails) = result.pair, result.triples.T
        times = result.times if pair.repeats and result.times is not None else np.zeros(len(heads))
        columns = _ids(graph, pair.head, heads), relations, _ids(graph, pair.tail, tails), times.tolist()
        for head, number, tail, time in zip(*columns, strict=True):
            key = Key(_name(graph, pair), head, pair.relations[number], tail, result.side, time)
            if key.relation in pair.symmetric and head > tail:  # Another run may store its reverse.
                key = key._replace(head=tail, tail=head, side=pair.opposite(result.side))
            keys.append(key)
    parts = [values_of_ranks(result.ranks) | result.custom for result in results]
    return _sorted(keys, parts, [key[:4] for key in keys])


def of_lists(graph: Graph, lists: Sequence[Listed]) -> QueryValues:
    """A query is a unit, with all of its times."""
    keys = []
    for listed in lists:
        pair = graph.schema.pairs[listed.pair]
        for given, relations, times in listed.queries:
            ids = _ids(graph, pair.given_type(listed.side), given)
            for id, number, time in zip(ids, relations, np.nan_to_num(times, posinf=0).tolist(), strict=True):
                head, tail = (id, "") if listed.side == "tail" else ("", id)
                keys.append(Key(_name(graph, pair), head, pair.relations[number], tail, listed.side, time))
    return _sorted(keys, [listed.values for listed in lists if listed.values], [key[:5] for key in keys])


def _sorted(
    keys: list[Key], parts: Sequence[Mapping[str, np.ndarray]], units: Sequence[tuple]
) -> QueryValues:
    order = sorted(range(len(keys)), key=keys.__getitem__)
    blanks = [np.full(len(next(iter(part.values()))), np.nan) for part in parts]
    values = {}
    for name in dict.fromkeys(name for part in parts for name in part):
        columns = [part.get(name, blank) for part, blank in zip(parts, blanks, strict=True)]
        values[name] = np.concatenate(columns).astype(np.float64)[order]
    numbers: dict[tuple, int] = {}
    numbered = [numbers.setdefault(units[row], len(numbers)) for row in order]
    return QueryValues([keys[row] for row in order], values, np.array(numbered, np.int64))


def _ids(graph: Graph, type: str, numbers: np.ndarray) -> list[str]:
    return graph.entities[type].ids.take(np.array(numbers, np.int64)).to_pylist()


def _name(graph: Graph, pair: Pair) -> str:
    """An only pair has the name that a config gave it, or one of kglink's choosing, so that says nothing."""
    return pair.name if len(graph.schema.pairs) > 1 else ""
