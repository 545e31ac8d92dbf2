"""Each order on WN18RR at batch 512: the entities that a triple needs, and the valid MRR at equal time."""

import time
from pathlib import Path
from typing import Any

import kglink
from benchmarks.running import MASKED, WN18RR_N3, train, wn18rr_config, write_config

SECONDS = 40


class TimeLimit(kglink.Callback):
    def on_start(self, trainer: Any) -> None:
        self.end = time.monotonic() + SECONDS

    def on_step(self, trainer: Any) -> None:
        if time.monotonic() > self.end:
            trainer.stop()


def measure(folder: Path, wn18rr: Path) -> dict[str, Any]:
    graph, found = kglink.Graph.from_path(wn18rr), {}
    settings = {"epochs": 1000, "eval_epochs": 1000, "checkpoint_every": 100_000}
    settings |= {"n3": WN18RR_N3, "negatives": MASKED}
    config = wn18rr_config(wn18rr) | {"train": settings, "callbacks": ["benchmarks.neighbourhood:TimeLimit"]}
    for order in ("random", "by_head", "neighbourhood"):
        sampler = kglink.Sampler(graph, 512, order=order, negatives=kglink.Negatives(uniform=0))
        entities = sum(len(batch.entities["entity"].ids) for batch in map(kglink.Collate(graph), sampler))
        metrics, _ = train(2, write_config(folder, config), f"train.order={order}")
        found[order] = {
            "entities_per_triple": round(entities / len(graph.triples("links", "train")), 2),
            "steps": metrics["train"]["steps"],
            "valid_mrr": round(metrics["valid"]["mrr"], 3),
        }
    return {"seconds": SECONDS} | found
