"""Which of some further links are news to a graph."""

from collections.abc import Mapping

import numpy as np

from kglink.data.additions.placing import Placed
from kglink.data.importing.pairs.earlier import are_stored
from kglink.data.store import Added, Store
from kglink.data.values.times import spell_time
from kglink.schema import SPLITS, Pair
from kglink.support.console import warn


def with_added(graph: Store, placed: Mapping[str, Placed]) -> dict[str, Added]:
    """All added links of each pair that gets some. A link without a time gets the latest of all."""
    latest, added = time_for_blanks(graph, placed), {}
    for name, (triples, times) in placed.items():
        links = _appended(graph, graph.schema.pairs[name], triples, np.where(np.isnan(times), latest, times))
        if len(links[0]):
            added[name] = links
    return added


def time_for_blanks(graph: Store, placed: Mapping[str, Placed]) -> float:
    """The time of the latest link of any pair, those `placed` included, or -inf if there is none."""
    given = max((np.nanmax(times, initial=-np.inf) for _, times in placed.values()), default=-np.inf)
    first, last = _span(graph)
    if first < last and given - last > last - first:
        kind = next(pair.time for pair in graph.schema.pairs.values() if pair.time)
        warn(
            f"a link's time {spell_time(given, kind)} is far after the last, {spell_time(last, kind)}. "
            "All queries are asked after the latest link, so if that is a mistake, it harms all answers."
        )
    return float(max(given, last))


def _span(graph: Store) -> tuple[float, float]:
    """The times of the first and the last link of any pair."""
    first, last = np.inf, -np.inf
    for name in (name for name, pair in graph.schema.pairs.items() if pair.time):
        for times in [
            *(graph.times(name, split) for split in SPLITS),
            graph.later(name)[1],
            graph.added(name)[1],
        ]:
            if times is not None and len(times):
                first, last = min(first, times.min()), max(last, times.max())
    return float(first), float(last)


def _appended(graph: Store, pair: Pair, triples: np.ndarray, times: np.ndarray) -> Added:
    """The pair's added links, and after them those of `triples [n, 3]` that the graph lacks, each once."""
    old, old_times = graph.added(pair.name)
    is_news = ~_is_stored(graph, pair, triples, times)
    triples = np.concatenate([old, triples[is_news]]).astype(np.int32)
    times = np.concatenate([np.zeros(len(old)) if old_times is None else old_times, times[is_news]])

    is_turned = pair.is_symmetric(triples[:, 1]) & (triples[:, 0] > triples[:, 2])
    keys = np.where(is_turned[:, None], triples[:, ::-1], triples)
    keys = np.column_stack([keys, times]) if pair.repeats else keys
    # Of equal links, one that was added before stays, and else the earliest.
    order = np.lexsort((times, np.arange(len(keys)) >= len(old), *keys.T))
    is_first = np.ones(len(order), bool)
    is_first[1:] = (keys[order[1:]] != keys[order[:-1]]).any(axis=1)
    kept = np.sort(order[is_first])
    triples, times = triples[kept], times[kept]
    triples.flags.writeable = times.flags.writeable = False
    return triples, times if pair.time else None


def _is_stored(graph: Store, pair: Pair, triples: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Without times only the training links are evidence, so a held-out link is news."""
    if not pair.repeats:
        return graph.known(pair.name, "tail", "all" if pair.time else "train").contains(*triples.T)
    parts = [(graph.triples(pair.name, split), graph.times(pair.name, split)) for split in SPLITS]
    is_symmetric = pair.is_symmetric(triples[:, 1])
    found = [are_stored(*part, triples, times, is_symmetric) for part in [*parts, graph.later(pair.name)]]
    return np.any(found, axis=0)
