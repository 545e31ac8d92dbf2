"""The metrics of recommending: each distinct query gets one list, and all of its answers are relevant."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kglink.data.history.timetable import Asked, Timetable
from kglink.data.ragged import is_among
from kglink.errors import InputError
from kglink.ranking.catalogue import Catalogue
from kglink.ranking.changes.viewing import viewing
from kglink.ranking.exact_scores import QUERY_CHUNK, Allowed, chunks
from kglink.ranking.final_order import final_retriever
from kglink.schema import ANSWER, Side
from kglink.support.hashing import seed_of

NAMES, LENGTHS, LONGEST = ("recall", "ndcg", "precision", "map"), (10, 20), 10_000
Values = dict[str, np.ndarray]  # Each metric's value for each query.


class Listed(NamedTuple):
    """The distinct `queries` for one side of a pair, in parts, and the `values` of their lists."""

    pair: str
    side: Side
    values: Values
    queries: list[Asked]


def lengths_in(monitor: str) -> tuple[int, ...]:
    """The length that a name such as `lists.recall@20` asks for, if it is one of these metrics."""
    found = re.fullmatch(rf"(?:lists\.(?:.+\.)?)?(?:{'|'.join(NAMES)})@([1-9][0-9]*)", monitor)
    return (int(found[1]),) if found else ()


def check_lengths(lengths: Sequence[int]) -> None:
    is_list = isinstance(lengths, list | tuple)
    if not is_list or not all(isinstance(k, int | np.integer) and 1 <= k <= LONGEST for k in lengths):
        raise InputError(f"lists: must be a list of lengths from 1 to {LONGEST:,} (got {lengths!r})")


def measure_lists(
    catalogue: Catalogue, timetable: Timetable, allowed: Allowed, lengths: Sequence[int], most: int | None
) -> Listed:
    """For the distinct queries of one side, or for a sample of the `most`. The lists are those of `predict`.

    Collective. Every process gets every list, so their number cannot change the result.
    """
    pair, side, parts, queries = timetable.pair, timetable.side, [], []
    asked = timetable.distinct_queries(slice(None), pair.sides)
    if allowed is not None and not pair.symmetric:  # So that a sample is not spent on queries that drop out.
        asked = timetable.distinct_queries(
            is_among(timetable.links.triples[:, ANSWER[side]], allowed), pair.sides
        )
    asked = asked.take(np.sort(np.random.default_rng(seed_of("lists")).permutation(len(asked.given))[:most]))
    for round in timetable.rounds(asked):
        retriever = final_retriever(
            viewing(catalogue, round.graph), pair, side, timetable.earlier(round), allowed
        )
        answers = timetable.answers(round)
        for chunk in chunks(len(round.rows), QUERY_CHUNK):
            catalogue.world.check_stop()
            given, relations, _ = round.queries.take(chunk)
            lists = retriever.top(given, relations, max(lengths)).ids
            rows, ids = answers.of(given, relations)
            relevant = np.bincount(
                rows if allowed is None else rows[is_among(ids, allowed)], minlength=len(given)
            )
            hits = answers.contains(given[:, None], relations[:, None], lists)
            parts.append(list_metrics(hits[relevant > 0], relevant[relevant > 0], lengths))
            queries.append(round.queries.take(chunk).take(relevant > 0))
    values = {name: np.concatenate([part[name] for part in parts]) for name in (parts[0] if parts else ())}
    return Listed(pair.name, side, values, queries)


def list_metrics(hits: np.ndarray, relevant: np.ndarray, lengths: Sequence[int]) -> Values:
    """`hits [m, k]` marks the answers in m lists, of which there are `relevant [m]` in all."""
    places, values = np.arange(1, hits.shape[1] + 1), {}
    gains, so_far = 1 / np.log2(places + 1), hits.cumsum(1)
    for k in lengths:
        reachable = np.minimum(relevant, k)
        values[f"recall@{k}"] = so_far[:, k - 1] / relevant
        values[f"ndcg@{k}"] = (hits * gains)[:, :k].sum(1) / gains.cumsum()[reachable - 1]
        values[f"precision@{k}"] = so_far[:, k - 1] / k
        values[f"map@{k}"] = (hits * so_far / places)[:, :k].sum(1) / reachable
    return values


def summarise_lists(listed: Sequence[Listed]) -> dict[str, Any]:
    """From the values of each pair and side: the means over all queries, and again by side and by pair."""
    measured = [(pair, side, values) for pair, side, values, _ in listed if values]
    summary: dict[str, Any] = _means([values for *_, values in measured])
    for column, group in enumerate(("by_pair", "by_side")):
        names = dict.fromkeys(own[column] for own in measured)
        summary[group] = {name: _means([own[2] for own in measured if own[column] == name]) for name in names}
    return summary


def _means(parts: Sequence[Values]) -> dict[str, Any]:
    joined = {name: np.concatenate([part[name] for part in parts]) for name in (parts[0] if parts else ())}
    means = {name: float(values.mean()) for name, values in joined.items() if len(values)}
    return means | {"queries": max(map(len, joined.values()), default=0)}
