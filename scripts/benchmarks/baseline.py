"""This checkout beside an earlier one, such as the last release. Each runs its own benchmark code."""

from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.running import CORES, call
from benchmarks.turns import in_turn

JOBS = {
    "ids, batch 512": ("ids", CORES, {"batch_size": 512, "epochs": 3}),
    "ids, batch 512, one process": ("ids", 1, {"batch_size": 512, "epochs": 2}),
    "ids, batch 8,192": ("ids", CORES, {"epochs": 3}),
    "MiniLM": ("text", CORES, {"steps": 10, "warm_up": 2}),
}


def measure(folder: Path, wn18rr: Path, baseline: Path) -> dict[str, Any]:
    found = {}
    for name, (function, processes, settings) in JOBS.items():
        job = partial(call, "ours", function, processes, data=wn18rr, **settings)
        found[name] = in_turn(
            "triples_per_second", {"kglink": job, "baseline": partial(job, checkout=baseline)}
        )
    return found
