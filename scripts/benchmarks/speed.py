"""Id vectors beside the peers on WN18RR, and on two processes beside one. The contestants take turns."""

from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks.running import CORES, call, on_one_core
from benchmarks.turns import in_turn
from kglink.model.precision import is_fast

GOAL, SECONDS = 0.45, 90
# PyKEEN's batch size for each number of negatives.
KEEN_BATCHES = {1: 16384, 4: 8192, 16: 4096, 64: 1024, "all": 256}
KEEN_BEST = 16  # By `measure_keen`.


def run_keen(wn18rr: Path, negatives: int | str, seconds: int) -> dict[str, Any]:
    settings = {"negatives": negatives, "batch_size": KEEN_BATCHES[negatives]}
    return call("peers.keen", "speed", data=wn18rr, seconds=seconds, **settings)


def measure_ids(folder: Path, wn18rr: Path) -> dict[str, Any]:
    """All have both cores, fp32 and 1,500 candidates. What bf16 adds is stated apart, if the CPU has it."""
    ours = partial(call, "ours", "ids", data=wn18rr, epochs=2, batch_size=500, precision="fp32")
    theirs = partial(call, "peers.biggraph", "speed", data=wn18rr)
    contestants = {
        "kglink": partial(ours, threads=CORES),
        "kglink_two_processes": partial(ours, processes=CORES),
        "kglink_at_its_best_batch": partial(ours, processes=CORES, batch_size=8192),
        "biggraph": partial(theirs, batch_size=500),
        "biggraph_at_its_best_batch": theirs,
    }
    if is_fast(torch.device("cpu"), "bf16"):
        contestants["kglink_bf16"] = partial(ours, threads=CORES, precision="bf16")
    return in_turn("triples_per_second", contestants)


def measure_scaling(folder: Path, wn18rr: Path) -> dict[str, Any]:
    """Two one-thread processes against one: ids at batch 8,192, and the recipe for CoDEx-S."""
    jobs = {
        "ids": partial(call, "ours", "ids", data=wn18rr, epochs=2),
        "codex-s": partial(call, "ours", "recipe", name="codex-s", data=wn18rr.parent / "codex-s"),
    }
    return {name: two_against_one(job) for name, job in jobs.items()}


def two_against_one(job: partial) -> dict[str, Any]:
    contestants = {"kglink": partial(job, processes=CORES), "kglink_one_core": partial(on_one_core, job)}
    return in_turn("triples_per_second", contestants)


def measure_ranking(folder: Path, wn18rr: Path) -> dict[str, Any]:
    contestants = {
        "kglink": partial(call, "ours", "ranking", CORES, data=wn18rr),
        "biggraph": partial(call, "peers.biggraph", "ranking", data=wn18rr),
    }
    return in_turn("queries_per_second", contestants)


def measure_race(folder: Path, wn18rr: Path) -> dict[str, Any]:
    """Seconds of training in fp32 until the valid MRR is 0.45."""
    curves = {
        "kglink": call("ours", "curve", threads=CORES, data=wn18rr, goal=GOAL)["curve"],
        "biggraph": call("peers.biggraph", "curve", data=wn18rr, seconds=SECONDS, goal=GOAL)["curve"],
        "pykeen": [(SECONDS, run_keen(wn18rr, KEEN_BEST, SECONDS)["valid_mrr"])],
    }
    return {
        name: {
            "seconds_to_goal": next((round(seconds, 1) for seconds, mrr in curve if mrr >= GOAL), None),
            "best_valid_mrr": round(max(mrr for _, mrr in curve), 4),
            "seconds": round(curve[-1][0]),
        }
        for name, curve in curves.items()
    }


def measure_keen(folder: Path, wn18rr: Path) -> dict[str, Any]:
    """The search for PyKEEN's best settings."""
    found = {}
    for negatives, batch_size in KEEN_BATCHES.items():
        result = run_keen(wn18rr, negatives, seconds=30)
        found[f"{negatives} negatives, batch {batch_size}"] = {key: round(v, 3) for key, v in result.items()}
    return found
