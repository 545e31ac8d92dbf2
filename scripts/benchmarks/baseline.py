"""This checkout beside an earlier one, such as the last release. Each runs its own benchmark code."""

import json
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.running import CORES, SCRIPTS, call, run
from benchmarks.turns import in_turn

JOBS = {"ids": {"batch_size": 512, "epochs": 2}, "text": {"steps": 4, "warm_up": 1}}


def measure(folder: Path, wn18rr: Path, baseline: Path) -> dict[str, Any]:
    """The rates of training on two processes."""
    found = {}
    for function, settings in JOBS.items():
        job = partial(call, "ours", function, CORES, data=wn18rr, **settings)
        contestants = {"kglink": job, "baseline": partial(job, checkout=baseline)}
        found[function] = in_turn("triples_per_second", contestants)
    return found


def measure_whole(folder: Path, wn18rr: Path, baseline: Path) -> dict[str, Any]:
    """`kglink train FOLDER` from start to end, with an empty cache."""
    found = {"kglink": whole_command(wn18rr, SCRIPTS.parent), "baseline": whole_command(wn18rr, baseline)}
    return found | {"faster_by": round(found["baseline"]["seconds"] / found["kglink"]["seconds"], 2)}


def whole_command(data: Path, checkout: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["KGLINK_CACHE"], start = f"{folder}/cache", time.perf_counter()
        run([sys.executable, "-m", "kglink", "train", str(data), f"output={folder}/run"], checkout, CORES)
        seconds, metrics = (
            time.perf_counter() - start,
            json.loads(Path(folder, "run/metrics.json").read_text()),
        )
    mrr = {f"{split}_mrr": round(metrics[split]["mrr"], 4) for split in ("valid", "test")}
    return {"seconds": round(seconds, 1), "in_steps": round(metrics["train"]["seconds"], 1)} | mrr
