"""The `neighbours` encoder beside PyTorch Geometric: its speed on WN18RR, and its AUROC on Cora."""

import json
import statistics
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.running import CORES, SCRIPTS, call, launch
from benchmarks.turns import in_turn

WORK = {"dim": 256, "fanout": [15, 5], "batch_size": 512, "steps": 50, "warm_up": 10}
SEEDS = 3
# The widths of the autoencoder's two layers: those of PyG's example, and larger ones.
WIDTHS = ([32, 16], [256, 128])


def measure_speed(folder: Path, wn18rr: Path, pyg: str) -> dict[str, Any]:
    """All have both cores and fp32. `pyg` is a Python in which PyG has its sampler."""
    theirs = partial(call, "peers.geometric", "speed", python=pyg, data=wn18rr, **WORK)
    contestants = {
        "pyg": partial(theirs, threads=CORES, workers=0),
        "pyg_with_a_worker": partial(theirs, workers=1),
        "kglink": partial(call, "ours", "messages", threads=CORES, data=wn18rr, **WORK),
    }
    return in_turn("triples_per_second", contestants)


def measure_cora(folder: Path, wn18rr: Path) -> dict[str, Any]:
    """The mean AUROC over the seeds, and its range."""
    data, found = wn18rr.parent / "cora", {"kglink": {"valid": [], "test": []}}
    for seed in range(SEEDS):
        run = folder / f"seed-{seed}"
        settings = [f"data_dir={data}", f"output={run}", f"train.seed={seed}", "wandb.mode=disabled"]
        launch(1, "-m", "kglink", "train", SCRIPTS.parent / "configs" / "cora.yaml", *settings)
        metrics = json.loads((run / "metrics.json").read_text())
        for split, values in found["kglink"].items():
            values.append(metrics[split]["classification"]["auroc"])
    for widths in WIDTHS:
        found[f"gae {widths}"] = call("peers.geometric", "autoencoder", data=data, seeds=SEEDS, widths=widths)
    return {name: {split: _summary(values) for split, values in own.items()} for name, own in found.items()}


def _summary(values: list[float]) -> dict[str, Any]:
    return {
        "auroc": round(statistics.mean(values), 4),
        "range": [round(min(values), 4), round(max(values), 4)],
    }
