"""kglink's side of the comparisons, served like a peer's."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

import kglink
from benchmarks.running import MASKED, MINILM, WN18RR_N3, serve, wn18rr_config, write_config
from kglink.build import build_graph, build_trainer
from kglink.cli.process import join
from kglink.config import load_config

# A pool of 1,500 candidates, as the peers have.
IDS = {"batch_size": 8192, "n3": WN18RR_N3, "negatives": MASKED | {"uniform": 1000, "in_batch": 500}}


class Clock(kglink.Callback):
    """The wall-clock time at each step's end, and each record of the history."""

    def __init__(self) -> None:
        self.times, self.records = [], []

    def on_step(self, trainer: Any) -> None:
        self.times.append(time.perf_counter())

    def on_log(self, trainer: Any, record: dict[str, Any]) -> None:
        self.records.append(record | {"seconds": trainer._state.progress.seconds})


def ids(folder: str, data: str, epochs: int = 5, **settings: Any) -> dict[str, Any]:
    """Triples a second after the first epoch, and the share of that time spent waiting for batches."""
    config = wn18rr_config(Path(data)) | {"train": IDS | {"epochs": epochs} | settings}
    config["pairs"]["links"] |= {"valid": None, "test": None}
    metrics, clock = _train(folder, config, Clock())
    first = len(clock.times) // epochs
    return _speed(clock, first, metrics["train"]["triples"] * (epochs - 1) / epochs)


def text(
    folder: str,
    data: str,
    steps: int,
    warm_up: int,
    dropout: float = 0.0,
    model: str = MINILM,
    evaluate: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """The same for MiniLM with in-batch negatives. With `evaluate`, the valid MRR at the end too."""
    config = text_config(Path(data), model, dropout)
    config["train"] |= {"max_steps": steps, "log_every": 1} | settings
    config["pairs"]["links"]["test"] = None
    if evaluate:
        return {"valid_mrr": trainer_for(folder, config).train()["valid"]["mrr"]}
    config["pairs"]["links"]["valid"] = None
    with suppress(Finished):
        trainer_for(folder, config, clock := Clock(), Finish(steps)).train()
    return _speed(clock, warm_up, config["train"]["batch_size"] * (steps - warm_up))


def text_config(data: Path, model: str = MINILM, dropout: float = 0.0) -> dict[str, Any]:
    config = wn18rr_config(data)
    encoder = {"kind": "transformer", "model": model, "max_tokens": 50, "dropout": dropout}
    config["entities"]["entity"] = {"file": str(data / "entity2text.tsv"), "encoders": [encoder]}
    config["pairs"]["links"]["decoder"] = {"kind": "dot"}
    rates = {"networks": 0}  # The peer has no relation vectors.
    negatives = {"uniform": 0, "own": False}  # Nor is a text its own negative there.
    return config | {"train": {"batch_size": 128, "negatives": negatives, "learning_rate": rates}}


class Finished(Exception):
    pass


class Finish(kglink.Callback):
    """Skips the end of a run, which encodes all entities for the saved model."""

    def __init__(self, step: int) -> None:
        self.step = step

    def on_log(self, trainer: Any, record: dict[str, Any]) -> None:
        if trainer.step == self.step:
            raise Finished


def ranking(folder: str, data: str) -> dict[str, Any]:
    """Queries a second over the valid split, of a model trained for an epoch like the peer's."""
    trainer = trainer_for(folder, wn18rr_config(Path(data)) | {"train": IDS | {"epochs": 1}}, Clock())
    trainer.train()
    start = time.perf_counter()
    with trainer.model.train().catalogue() as catalogue:
        queries = kglink.evaluate(catalogue, "valid").metrics["queries"]
    return {"rate": queries / (time.perf_counter() - start)}


def curve(folder: str, data: str, **settings: Any) -> dict[str, Any]:
    """The valid MRR after every epoch."""
    config = wn18rr_config(Path(data)) | {
        "train": IDS | {"epochs": 24, "eval_epochs": 1, "patience": None} | settings
    }
    _, clock = _train(folder, config, Clock())
    return {"curve": [(r["seconds"], r["valid"]["mrr"]) for r in clock.records if "valid" in r]}


def products(folder: str) -> dict[str, Any]:
    """GFLOP/s over all processes, on the product of a step: [1024, 256] by [256, 1536]."""
    world, rates = kglink.World.launched(), {}
    for name, dtype in (("fp32", torch.float32), ("bf16", torch.bfloat16)):
        left, right, count = torch.randn(1024, 256, dtype=dtype), torch.randn(1536, 256, dtype=dtype), 0
        left @ right.T
        world.barrier()
        start = time.perf_counter()
        while (seconds := time.perf_counter() - start) < 1:
            left @ right.T
            count += 1
        rates[name] = round(sum(world.gather_objects(2e-9 * 1024 * 256 * 1536 * count / seconds)))
    return rates


def trainer_for(folder: str, config: dict[str, Any], *callbacks: kglink.Callback) -> kglink.Trainer:
    loaded = load_config(write_config(Path(folder), config))
    trainer = build_trainer(loaded, build_graph(loaded))
    trainer.callbacks = list(callbacks)
    return trainer


def _train(folder: str, config: dict[str, Any], clock: Clock) -> tuple[dict[str, Any], Clock]:
    return trainer_for(folder, config, clock).train(), clock


def _speed(clock: Clock, warm_up: int, triples: float) -> dict[str, Any]:
    records = [record for record in clock.records if record["step"] > warm_up]
    return {
        "rate": triples / (clock.times[-1] - clock.times[warm_up - 1]),
        "loading": sum(record["loading"] for record in records) / len(records),
    }


if __name__ == "__main__":
    join()  # As the command line does.
    serve(ids, text, ranking, curve, products)
