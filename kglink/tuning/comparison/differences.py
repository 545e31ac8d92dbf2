"""Runs side by side: their metrics, and how each differs from the first."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from kglink.errors import InputError
from kglink.support.console import warn
from kglink.training.reporting.panels import Table
from kglink.tuning.comparison.bootstrap import CONFIDENCE, RESAMPLES, paired_intervals
from kglink.tuning.comparison.measuring import Measured
from kglink.tuning.comparison.query_values import QueryValues
from kglink.tuning.comparison.run_settings import differing, settings_of_config

FEW_UNITS = 30
OF_BASELINES = ("mrr", "hits@1", "hits@10")


def check_same_queries(first: Measured, other: Measured, split: str) -> None:
    if first.ranks.keys == other.ranks.keys:
        return
    one, two = Counter(first.ranks.keys), Counter(other.ranks.keys)
    owner, key = (first, min(one - two)) if one - two else (other, min(two - one))
    example = f"the {key.side} of ({key.head!r}, {key.relation!r}, {key.tail!r})"
    example += f" in the pair {key.pair!r}" if key.pair else ""
    advice = "To be compared, runs need the same data and split, and must predict the same sides."
    if "sampled_from" in first.metrics:
        advice += " A sample also depends on the order of the triples, so try without --sample."
    raise InputError(
        f"{first.name} and {other.name} have different {split} queries: {one.total():,} and {two.total():,}, "
        f"of which they share {(one & two).total():,}. Only {owner.name} asks for {example}. {advice}"
    )


def compare(runs: Sequence[Measured], split: str) -> dict[str, Any]:
    """The content of `compare --json`, for runs with the same queries."""
    first, *others = runs
    if (triples := first.ranks.units.max() + 1) < FEW_UNITS:
        warn(f"there are only {triples} {split} triples, so the intervals are too narrow to be trusted")
    entries = [{"run": first.name, "metrics": first.metrics}]
    for other in others:
        for what in differing([first.circumstances, other.circumstances]):
            warn(f"{first.name} and {other.name} have different {what}, so their tasks differ too")
        found = _differences(first.ranks, other.ranks)
        if first.lists.keys == other.lists.keys:
            found |= _differences(first.lists, other.lists)
        else:
            warn(f"{first.name} and {other.name} make lists for different queries, so those are not compared")
        entries.append({"run": other.name, "metrics": other.metrics, "differences": found})
    method = {"confidence": CONFIDENCE, "resamples": RESAMPLES}
    return {"split": split, "runs": entries, "settings": _settings(runs), "bootstrap": method}


def _differences(first: QueryValues, other: QueryValues) -> dict[str, dict[str, Any]]:
    """One triple alone says nothing of chance, so it gets no interval."""
    shared = {name: other.values[name] - own for name, own in first.values.items() if name in other.values}
    shared = {name: values for name, values in shared.items() if not np.isnan(values).all()}
    if not shared:
        return {}
    intervals = paired_intervals(np.column_stack(list(shared.values())), first.units).tolist()
    return {
        name: {"difference": float(np.nanmean(values)), "interval": interval if first.units.any() else None}
        for (name, values), interval in zip(shared.items(), intervals, strict=True)
    }


def _settings(runs: Sequence[Measured]) -> dict[str, list[Any]]:
    if bare := [run.name for run in runs if run.config is None]:
        warn(f"{bare[0]} has no config.yaml, so only the settings of the models are compared")
        return differing([run.model_settings for run in runs])
    return differing([settings_of_config(run.config or {}) | run.model_settings for run in runs])


def tables_of(comparison: dict[str, Any]) -> dict[str, Table]:
    """What a terminal and a dashboard show. None is empty."""
    runs, settings = comparison["runs"], comparison["settings"]
    names = [run["run"] for run in runs]
    figures = [_figures(run["metrics"]) for run in runs]
    labels = dict.fromkeys(label for own in figures for label in own)
    metrics = [[label, *(own.get(label) for own in figures)] for label in labels]
    differences = [
        [run["run"], metric, own["difference"], *(own["interval"] or [None, None]), _verdict(own["interval"])]
        for run in runs[1:]
        for metric, own in run["differences"].items()
    ]
    tables = {
        "metrics": Table(["metric", *names], metrics),
        "settings": Table(["setting", *names], [[key, *values] for key, values in settings.items()]),
        "differences": Table(["run", "metric", "difference", "from", "to", "verdict"], differences),
    }
    return {name: table for name, table in tables.items() if table.rows}


def _figures(metrics: dict[str, Any]) -> dict[str, float]:
    parts = [metrics, metrics.get("lists", {}), metrics.get("classification", {})]
    figures = {name: value for part in parts for name, value in part.items() if isinstance(value, float)}
    rivals = {f"{name} baseline": own for name, own in metrics["baselines"].items()}
    rivals |= {"first stage alone": metrics["first_stage"]} if "first_stage" in metrics else {}
    for label, own in rivals.items():
        figures |= {f"{name} of the {label}": own[name] for name in OF_BASELINES if name in own}
    return figures


def _verdict(interval: list[float] | None) -> str:
    if interval is None or interval[0] <= 0 <= interval[1]:
        return "may be chance"
    return "higher" if interval[0] > 0 else "lower"
