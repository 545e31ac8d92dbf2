"""What a dashboard shows: curves, tables and a histogram. Trackers and `report.html` draw these."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

SPLITS = ("valid", "test")
GROUPS = ("side", "pair", "seen", "relation")
WORST_COLUMNS = ("rank", "pair", "side", "head", "relation", "tail")
SPEED = ("triples_per_second", "entities_per_triple", "padding", "loading")
COUNTS = ("queries", "sampled_from")
RULE_COLUMNS = ("pair", "relation", "rule", "confidence", "hits", "tries")
Rows = Sequence[Mapping[str, Any]]


class Point(NamedTuple):
    """One value at one step. Trackers know it as `key`; the report draws it as a `line` of a `chart`."""

    key: str
    section: str
    chart: str
    line: str
    value: float


class Table(NamedTuple):
    columns: list[str]
    rows: list[list[Any]]


def records(history: Path) -> Iterator[dict[str, Any]]:
    for line in history.read_bytes().splitlines() if history.exists() else ():
        with suppress(ValueError):  # a line that a kill cut short
            yield json.loads(line)


def points(record: Mapping[str, Any]) -> Iterator[Point]:
    """The values in a line of `history.jsonl`."""
    for name, value in _numbers(record).items():
        if name in SPEED:
            yield Point(f"speed/{name}", "Speed", name, "", value)
        elif name != "step":
            yield Point(f"train/{name}", "Training", name, "", value)
    for chart in ("loss_by_pair", "loss_by_side", "loss_by_relation"):
        for name, value in _numbers(record.get(chart)).items():
            yield Point(f"{chart}/{_key(name)}", "Training", chart, name, value)
    for chart in ("share", "waiting", "memory_mb"):
        for process, value in enumerate(record.get(chart) or ()):
            yield Point(f"{chart}/process_{process}", "Processes", chart, f"process {process}", value)
    yield from metric_points("valid", record.get("valid") or {})


def metric_points(split: str, metrics: Mapping[str, Any]) -> Iterator[Point]:
    """The metrics of one split. Of each side, pair and relation only the MRR: the tables have the rest."""
    for name, value in (_numbers(metrics) | _numbers(metrics.get("lists"))).items():
        if name in COUNTS:
            continue
        yield Point(f"{split}/{name}", "Validation", name, "model", value)
        for baseline, own in _baselines(metrics).items():
            if name in own:
                yield Point(f"{split}_{baseline}/{name}", "Validation", name, baseline, own[name])
    for group in GROUPS:
        chart = f"mrr_by_{group}"
        for name, part in (metrics.get(f"by_{group}") or {}).items():
            if "mrr" in _numbers(part):
                yield Point(f"{split}_{chart}/{_key(name)}", "Validation", chart, name, part["mrr"])


def summary(metrics: Mapping[str, Any]) -> dict[str, float]:
    """The content of `metrics.json` under the keys of the curves."""
    values = {f"train/{name}": value for name, value in _numbers(metrics.get("train")).items()}
    for split in SPLITS:
        values |= {point.key: point.value for point in metric_points(split, metrics.get(split) or {})}
        for part in ("first_stage", "classification", "matching"):
            own = _numbers((metrics.get(split) or {}).get(part))
            values |= {
                f"{split}_{part}/{name}": value for name, value in own.items() if isinstance(value, float)
            }
    return values


def tables(metrics: Mapping[str, Any], worst: Rows, rules: Rows = ()) -> dict[str, Table]:
    """The final metrics, whole and by each group, the worst-ranked queries and the rules. None is empty."""
    splits = {split: metrics[split] for split in SPLITS if metrics.get(split)}
    overall = {
        split: {"model": own, "first stage": own.get("first_stage"), **_baselines(own)}
        for split, own in splits.items()
    }
    found = {"metrics": _metric_table("ranked by", overall)}
    found["lists"] = _metric_table(
        "lists", {split: {"model": own.get("lists")} for split, own in splits.items()}
    )
    for group in GROUPS:
        parts = {split: whole.get(f"by_{group}") or {} for split, whole in splits.items()}
        found[f"by_{group}"] = _metric_table("entities" if group == "seen" else group, parts)
    found |= _of_probabilities(splits)
    stages = (metrics.get("train") or {}).get("second_stage", {}).items()
    shares = [[pair, *share] for pair, own in stages if own["kept"] for share in own["importance"].items()]
    found["second_stage"] = Table(["pair", "source", "share of the gain"], shares)
    for name, columns, rows in (("best_rules", RULE_COLUMNS, rules), ("worst_queries", WORST_COLUMNS, worst)):
        found[name] = Table(list(columns), [[row[column] for column in columns] for row in rows])
    return {name: table for name, table in found.items() if table.rows}


def _of_probabilities(splits: Mapping[str, Any]) -> dict[str, Table]:
    kinds = {"classification": "a given triple", "matching": "a query's first answer"}
    parts = {split: {name: own.get(key) for key, name in kinds.items()} for split, own in splits.items()}
    thresholds = {split: own.get("matching", {}).get("by_threshold", {}) for split, own in splits.items()}
    return {
        "calibration": _metric_table("probability of", parts),
        "first_answers": _metric_table("min probability", thresholds),
    }


def rank_histogram(ranks: np.ndarray) -> Table:
    """ranks [n] -> the number of queries with rank 1, 2, 3-4, 5-8, ..., as ranks span many magnitudes."""
    counts = np.bincount(np.ceil(np.log2(ranks)).astype(np.int64))
    labels = [f"{2**i}" if i < 2 else f"{2 ** (i - 1) + 1}-{2**i}" for i in range(len(counts))]
    return Table(["rank", "queries"], [list(row) for row in zip(labels, counts.tolist(), strict=True)])


def as_text(value: Any) -> str:
    """A setting's value as a config would have it."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def with_plain_columns(table: Table) -> Table:
    """A column of wandb's has one type, and takes a mapping for media. So all but numbers become text."""
    columns = []
    for cells in zip(*table.rows, strict=True):
        is_numbers = all(cell is None or type(cell) in (int, float) for cell in cells)
        columns.append(cells if is_numbers else tuple(map(as_text, cells)))
    return Table(table.columns, [list(row) for row in zip(*columns, strict=True)])


def _metric_table(label: str, parts: Mapping[str, Mapping[str, Any]]) -> Table:
    """`parts[split][name]` holds the metrics of one row."""
    rows = [(split, name, _numbers(part)) for split in parts for name, part in parts[split].items() if part]
    names = list(dict.fromkeys(name for *_, values in rows for name in values))
    return Table([label, "split", *names], [[name, split, *map(row.get, names)] for split, name, row in rows])


def _baselines(metrics: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    """Runs of earlier releases have only `popularity`."""
    found = metrics.get("baselines") or {"popularity": metrics.get("popularity")}
    return {name: _numbers(own) for name, own in found.items()}


def _numbers(values: Mapping[str, Any] | None) -> dict[str, float]:
    return {name: value for name, value in (values or {}).items() if isinstance(value, int | float)}


def _key(name: str) -> str:
    return name.replace("/", "|")  # wandb starts a section at a slash, and Freebase's relations have many
