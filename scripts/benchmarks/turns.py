"""Contestants take turns, so that a machine whose speed drifts treats them alike."""

import statistics
from collections.abc import Callable
from typing import Any

from benchmarks.running import CORES, call

ROUNDS = 3

Contestant = Callable[[], dict[str, Any]]


def in_turn(unit: str, contestants: dict[str, Contestant]) -> dict[str, Any]:
    """Each one's median and range, and `kglink`'s median over each other's."""
    runs: dict[str, list[dict[str, Any]]] = {name: [] for name in contestants}
    found: dict[str, Any] = {"gflops": call("ours", "products", CORES)}
    for _ in range(ROUNDS):
        for name, contestant in contestants.items():
            runs[name].append(contestant())
    medians = {name: statistics.median(run["rate"] for run in own) for name, own in runs.items()}
    for name, own in runs.items():
        found[name] = {
            unit: round(medians[name], 1),
            "range": [round(pick(run["rate"] for run in own), 1) for pick in (min, max)],
            "kglink_over_this": round(medians["kglink"] / medians[name], 2),
        }
        if "loading" in own[0]:
            found[name]["waiting_for_batches"] = round(statistics.median(run["loading"] for run in own), 3)
    return found
