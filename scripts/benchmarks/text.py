"""Fine-tuning MiniLM on WN18RR: beside sentence-transformers, and on two processes beside one."""

from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks.running import CORES, call
from benchmarks.speed import two_against_one
from kglink.model.precision import fastest

STEPS = {"steps": 24, "warm_up": 2}
ORDERS = ("random", "by_head", "neighbourhood")


def measure(folder: Path, wn18rr: Path) -> dict[str, Any]:
    """The rate and the valid MRR after the same number of triples. kglink ranks the peer's model too."""
    precision = fastest(torch.device("cpu"))
    ours = partial(call, "ours", "text", CORES, data=wn18rr, precision=precision)
    rank = partial(call, "ours", "text_quality", CORES, data=wn18rr, precision=precision)
    peer = call("peers.sentence", "speed", folder=folder, data=wn18rr, precision=precision, **STEPS)
    found = {"untrained": rank(), "sentence_transformers": peer | rank(model=folder / "model")}
    for order in ORDERS:
        own = ours(order=order, keep=folder / order, **STEPS)
        found[order] = own | rank(model=folder / order) | {"over_the_peer": own["rate"] / peer["rate"]}
    rounded = {name: {key: round(value, 4) for key, value in own.items()} for name, own in found.items()}
    return {"precision": precision} | rounded


def measure_scaling(folder: Path, wn18rr: Path) -> dict[str, Any]:
    return two_against_one(partial(call, "ours", "text", data=wn18rr, steps=4, warm_up=1))
