"""From each query's rank to the metrics of a split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from kglink.errors import InputError, suggest
from kglink.schema import Pair, Side

BUILT_IN = ("mrr", "hits@1", "hits@3", "hits@10", "mean_rank")


class Metric:
    """A number for each query, whose mean is reported under `name`. Define one of the two methods."""

    name = ""
    higher_is_better = True

    def of_ranks(self, ranks: Tensor) -> Tensor | None:
        """ranks [m] -> [m]."""
        return None

    def of_outputs(self, outputs: Tensor, extras: dict[str, Tensor]) -> Tensor | None:
        """A decoder's `outputs [m, ...]` and the triples' extra columns [m] -> [m]."""
        return None

    @property
    def key(self) -> str:
        return self.name or type(self).__name__


@dataclass(frozen=True)
class Ranked:
    """The queries that ask for one side of some `triples [m, 3]` of a pair, and what was measured of each.

    `seen [m]` is whether both entities have a training triple. `custom` has each `Metric`'s values [m].
    A second stage adds the `first_stage`'s ranks [m], and which answers were `shortlisted [m]`.
    `baselines` has the ranks [m] under each baseline that applies to the pair, by its name.
    """

    pair: Pair
    side: Side
    triples: np.ndarray
    ranks: np.ndarray
    baselines: dict[str, np.ndarray]
    seen: np.ndarray
    custom: dict[str, np.ndarray]
    first_stage: np.ndarray | None = None
    shortlisted: np.ndarray | None = None
    times: np.ndarray | None = None

    @property
    def popularity(self) -> np.ndarray:
        return self.baselines["popularity"]

    def under(self, baseline: str) -> np.ndarray:
        """The ranks [m] under a baseline. Where it does not apply to the pair, popularity stands in."""
        return self.baselines.get(baseline, self.popularity)


def summarise(results: Sequence[Ranked]) -> dict[str, Any]:
    """The metrics over all queries, and again by side, pair, relation, and seen or unseen entities."""
    ranks = np.concatenate([result.ranks for result in results])
    custom = {
        name: np.concatenate([r.custom.get(name, np.full(len(r.ranks), np.nan)) for r in results])
        for name in dict.fromkeys(name for result in results for name in result.custom)
    }
    baseline = np.concatenate([result.popularity for result in results])
    groups = {
        "by_side": _groups([(np.zeros(len(r.ranks), int), [r.side]) for r in results]),
        "by_pair": _groups([(np.zeros(len(r.ranks), int), [r.pair.name]) for r in results]),
        "by_relation": _groups([(r.triples[:, 1], r.pair.relations) for r in results]),
        "by_seen": _groups([(1 - r.seen, ["seen", "unseen"]) for r in results]),
    }
    by = {key: {n: _means(ranks, custom, rows) for n, rows in own.items()} for key, own in groups.items()}
    by_seen = {name: _means(baseline, {}, rows) for name, rows in groups["by_seen"].items()}
    popularity = {"popularity": _means(baseline, {}) | {"by_seen": by_seen}}
    baselines = {
        name: _means(np.concatenate([result.under(name) for result in results]), {})
        for name in dict.fromkeys(name for result in results for name in result.baselines)
    }
    return _means(ranks, custom) | by | popularity | {"baselines": baselines} | _of_stages(results)


def _of_stages(results: Sequence[Ranked]) -> dict[str, Any]:
    """The first stage alone over all queries, and the recall over those that have a shortlist."""
    if not (listed := [result.shortlisted for result in results if result.shortlisted is not None]):
        return {}
    first = np.concatenate([r.ranks if r.first_stage is None else r.first_stage for r in results])
    return {"first_stage": _means(first, {}), "shortlist_recall": float(np.concatenate(listed).mean())}


def _groups(parts: Sequence[tuple[np.ndarray, Sequence[str]]]) -> dict[str, np.ndarray]:
    """For each run of queries its codes [m] and their names -> the queries that have each name."""
    numbers: dict[str, int] = {}
    renumbered = [np.array([numbers.setdefault(n, len(numbers)) for n in own])[of] for of, own in parts]
    codes = np.concatenate(renumbered)
    groups = np.split(codes.argsort(kind="stable"), np.bincount(codes, minlength=len(numbers)).cumsum()[:-1])
    return {name: rows for name, rows in zip(numbers, groups, strict=True) if len(rows)}


def values_of_ranks(ranks: np.ndarray) -> dict[str, np.ndarray]:
    """ranks [m] -> each built-in metric's values [m]."""
    return dict(zip(BUILT_IN, [1 / ranks, ranks <= 1, ranks <= 3, ranks <= 10, ranks], strict=True))


def _means(ranks: np.ndarray, custom: dict[str, np.ndarray], rows: Any = slice(None)) -> dict[str, Any]:
    ranks = ranks[rows]
    values = values_of_ranks(ranks)
    values |= {name: found[rows][~np.isnan(found[rows])] for name, found in custom.items()}
    means = {name: float(found.mean()) for name, found in values.items() if len(found)}
    return means | {"queries": len(ranks)}


def look_up(metrics: dict[str, Any], monitor: str) -> float:
    """The value under a path such as `mrr` or `by_relation.NAME.mrr`. `recall@20` is `lists.recall@20`."""
    parts = {key: metrics[key] for key in ("lists", "classification") if key in metrics}
    values = dict(_paths(parts.get("lists", {}))) | dict(_paths(parts.get("classification", {})))
    values |= dict(_paths(metrics))
    if monitor not in values:
        known = [path for path, value in values.items() if isinstance(value, float)]
        raise InputError(f"train.monitor: validation has no {monitor!r}. {suggest(monitor, known)}")
    return float(values[monitor])


def _paths(metrics: dict[str, Any], start: str = "") -> Iterator[tuple[str, float]]:
    for key, value in metrics.items():
        yield from _paths(value, f"{start}{key}.") if isinstance(value, dict) else [(start + key, value)]
