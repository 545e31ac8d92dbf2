"""kglink beside its peers on WN18RR, and on two processes beside one. The contestants take turns."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.running import CORES, call, on_one_core
from benchmarks.turns import in_turn

TEXT_STEPS = {"steps": 20, "warm_up": 5}
GOAL, SECONDS = 0.45, 120
# PyKEEN's batch size for each number of negatives.
KEEN_BATCHES = {1: 16384, 4: 8192, 16: 4096, 64: 1024, "all": 256}


def run_keen(wn18rr: Path, negatives: int | str, seconds: int) -> dict[str, Any]:
    settings = {"negatives": negatives, "batch_size": KEEN_BATCHES[negatives]}
    return call("peers.keen", "speed", data=wn18rr, seconds=seconds, **settings)


def measure_ids(folder: Path, wn18rr: Path) -> dict[str, Any]:
    ours = partial(call, "ours", "ids", data=wn18rr)
    contestants = {
        "kglink": partial(ours, processes=CORES),
        "kglink_one_process": ours,
        "kglink_one_core": partial(on_one_core, ours),
        "kglink_fp32": partial(ours, processes=CORES, precision="fp32", epochs=2),
        "biggraph": partial(call, "peers.biggraph", "speed", data=wn18rr),
    }
    for negatives in (4, 16, 64):
        contestants[f"pykeen_{negatives}"] = partial(run_keen, wn18rr, negatives, seconds=5)
    return in_turn("triples_per_second", contestants)


def measure_ranking(folder: Path, wn18rr: Path) -> dict[str, Any]:
    contestants = {
        "kglink": partial(call, "ours", "ranking", CORES, data=wn18rr),
        "biggraph": partial(call, "peers.biggraph", "ranking", data=wn18rr),
    }
    return in_turn("queries_per_second", contestants)


def measure_transformer(folder: Path, wn18rr: Path) -> dict[str, Any]:
    ours = partial(call, "ours", "text", data=wn18rr, **TEXT_STEPS)
    contestants = {
        "kglink": partial(ours, processes=CORES, order="neighbourhood"),
        "kglink_random_order": partial(ours, processes=CORES),
        "sentence_transformers": partial(call, "peers.sentence", "speed", data=wn18rr, **TEXT_STEPS),
    }
    return in_turn("triples_per_second", contestants)


def measure_transformer_scaling(folder: Path, wn18rr: Path) -> dict[str, Any]:
    ours = partial(
        call, "ours", "text", data=wn18rr, order="neighbourhood", batch_size=512, steps=12, warm_up=4
    )
    contestants = {"kglink": partial(ours, processes=CORES), "kglink_one_core": partial(on_one_core, ours)}
    return in_turn("triples_per_second", contestants)


def measure_race(folder: Path, wn18rr: Path) -> dict[str, Any]:
    """Seconds of training until the valid MRR is 0.45, and kglink's MRR at the end in each precision."""
    curves = {
        "kglink": call("ours", "curve", CORES, data=wn18rr)["curve"],
        "kglink_fp32": call("ours", "curve", CORES, data=wn18rr, precision="fp32")["curve"],
        "biggraph": call("peers.biggraph", "curve", data=wn18rr, seconds=SECONDS, goal=GOAL)["curve"],
    }
    for negatives in (4, 16):  # the two best in `measure_keen`
        curves[f"pykeen_{negatives}"] = [(SECONDS, run_keen(wn18rr, negatives, SECONDS)["valid_mrr"])]
    return {
        name: {
            "seconds_to_goal": next((round(seconds, 1) for seconds, mrr in curve if mrr >= GOAL), None),
            "best_valid_mrr": round(max(mrr for _, mrr in curve), 4),
            "seconds": round(curve[-1][0]),
        }
        for name, curve in curves.items()
    }


def measure_text_quality(folder: Path, wn18rr: Path) -> dict[str, Any]:
    """The valid MRR after the same number of triples. kglink ranks the peer's model too."""
    steps = {"steps": 40, "warm_up": 2}
    ours = partial(call, "ours", "text", CORES, data=wn18rr, evaluate=True, **steps)
    with tempfile.TemporaryDirectory() as theirs:
        call("peers.sentence", "speed", folder=theirs, data=wn18rr, **steps)
        found = {"sentence_transformers": ours(steps=0, model=f"{theirs}/model")}
    found |= {
        "untrained": ours(steps=0),
        "kglink": ours(order="neighbourhood"),
        "kglink_random_order": ours(),
    }
    return {name: round(result["valid_mrr"], 4) for name, result in found.items()}


def measure_keen(folder: Path, wn18rr: Path) -> dict[str, Any]:
    """The search for PyKEEN's best settings."""
    found = {}
    for negatives, batch_size in KEEN_BATCHES.items():
        result = run_keen(wn18rr, negatives, seconds=30)
        found[f"{negatives} negatives, batch {batch_size}"] = {key: round(v, 3) for key, v in result.items()}
    return found
