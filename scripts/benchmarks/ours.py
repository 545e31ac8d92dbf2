"""kglink's side of the comparisons, served like a peer's."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import torch

import kglink
from benchmarks.running import MASKED, MINILM, SCRIPTS, WN18RR_N3, serve, wn18rr_config, write_config
from kglink.build import build_graph, build_trainer
from kglink.cli.process import join
from kglink.config import load_config
from kglink.model.precision import is_fast

# A pool of 1,500 candidates, as the peers have.
IDS = {"batch_size": 8192, "n3": WN18RR_N3, "negatives": MASKED | {"uniform": 1000, "in_batch": 500}}


class Clock(kglink.Callback):
    """The time and the number of triples done at each step's end, and each record of the history."""

    def __init__(self) -> None:
        self.times, self.triples, self.records = [], [], []

    def on_step(self, trainer: Any) -> None:
        self.times.append(time.perf_counter())
        self.triples.append(trainer._state.progress.triples)

    def on_log(self, trainer: Any, record: dict[str, Any]) -> None:
        self.records.append(record | {"seconds": trainer._state.progress.seconds})


def ids(folder: str, data: str, epochs: int = 5, **settings: Any) -> dict[str, Any]:
    """Triples a second after the first epoch, and the share of that time spent waiting for batches."""
    config = wn18rr_config(Path(data)) | {"train": IDS | {"epochs": epochs} | settings}
    config["pairs"]["links"] |= {"valid": None, "test": None}
    trainer_for(folder, config, clock := Clock()).train()
    return _speed(clock, len(clock.times) // epochs)


def recipe(folder: str, name: str, data: str, steps: int = 35, warm_up: int = 5) -> dict[str, Any]:
    """The same for the first steps of a config in `configs/`."""
    overrides = [f"data_dir={data}", f"output={folder}/run", "wandb.mode=disabled", "train.log_every=5"]
    config = load_config(SCRIPTS.parent / "configs" / f"{name}.yaml", overrides)
    trainer = build_trainer(config, build_graph(config))
    trainer.callbacks = [clock := Clock(), Finish(steps)]
    with suppress(Finished):
        trainer.train()
    return _speed(clock, warm_up)


def messages(
    folder: str, data: str, dim: int, fanout: list[int], batch_size: int, steps: int, warm_up: int
) -> dict[str, Any]:
    """The same for id vectors under `neighbours`, with as many uniform candidates as triples, in fp32."""
    config = wn18rr_config(Path(data)) | {"dim": dim}
    config["entities"]["entity"] = {"encoders": [{"kind": "neighbours", "fanout": fanout}]}
    config["pairs"]["links"] |= {"valid": None, "test": None}
    config["train"] = {"batch_size": batch_size, "max_steps": steps, "precision": "fp32"}
    config["train"]["negatives"] = {"uniform": batch_size, "in_batch": False}
    with suppress(Finished):
        trainer_for(folder, config, clock := Clock(), Finish(steps)).train()
    return _speed(clock, warm_up)


def text(
    folder: str, data: str, steps: int, warm_up: int, keep: str | None = None, **settings: Any
) -> dict[str, Any]:
    """The same for MiniLM with in-batch negatives. The trained transformer is saved in the folder `keep`."""
    config = text_config(Path(data))
    config["train"] |= {"max_steps": steps, "log_every": 1} | settings
    config["pairs"]["links"] |= {"valid": None, "test": None}
    trainer = trainer_for(folder, config, clock := Clock(), Finish(steps))
    with suppress(Finished):
        trainer.train()
    if keep and trainer.world.is_main:
        encoder = trainer.model.encoders["entity"]["transformer"]
        encoder.backbone.save_pretrained(keep)
        encoder.tokenizer.save_pretrained(keep)
    return _speed(clock, warm_up)


def text_quality(folder: str, data: str, precision: str, model: str = MINILM) -> dict[str, Any]:
    """The MRR of the valid triples among the 5,173 entities that they name, to spare encoding the rest."""
    triples = [line.split("\t") for line in (Path(data) / "valid.tsv").read_text().splitlines()]
    named = {id for head, _, tail in triples for id in (head, tail)}
    texts = [line.split("\t") for line in (Path(data) / "entity2text.tsv").read_text().splitlines()]
    entities = pa.Table.from_pylist([{"id": id, "text": text} for id, text in texts if id in named])
    links = [line.split("\t") for line in (Path(data) / "train.tsv").read_text().splitlines()]
    splits = {"train": [link for link in links if named >= {link[0], link[2]}], "valid": triples}
    tables = {
        split: pa.table([*zip(*rows, strict=True)], names=["head", "relation", "tail"])
        for split, rows in splits.items()
    }
    graph = kglink.Graph.from_tables({"e": entities}, {"links": {"head": "e", "tail": "e", **tables}})
    encoder = kglink.Transformer(model, ["text"], max_tokens=50, pooling="mean")
    predictor = kglink.LinkPredictor(graph.schema, {"e": encoder}, {"links": kglink.Dot()})
    args = kglink.TrainingArguments(output=f"{folder}/run", max_steps=0, precision=precision, report_to=[])
    return {"valid_mrr": kglink.Trainer(predictor, graph, args).train()["valid"]["mrr"]}


def text_config(data: Path) -> dict[str, Any]:
    config = wn18rr_config(data)
    encoder = {"kind": "transformer", "model": MINILM, "max_tokens": 50, "dropout": 0}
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


class Goal(kglink.Callback):
    def __init__(self, mrr: float) -> None:
        self.mrr = mrr

    def on_log(self, trainer: Any, record: dict[str, Any]) -> None:
        if "valid" in record and record["valid"]["mrr"] >= self.mrr:
            raise Finished


def curve(folder: str, data: str, goal: float) -> dict[str, Any]:
    """The valid MRR after every epoch in fp32, until it reaches the `goal`."""
    settings = {"batch_size": 500, "epochs": 24, "eval_epochs": 1, "patience": None, "precision": "fp32"}
    config = wn18rr_config(Path(data)) | {"train": IDS | settings}
    with suppress(Finished):
        trainer_for(folder, config, clock := Clock(), Goal(goal)).train()
    return {"curve": [(r["seconds"], r["valid"]["mrr"]) for r in clock.records if "valid" in r]}


def products(folder: str) -> dict[str, Any]:
    """GFLOP/s over all processes, on the product of a step: [1024, 256] by [256, 1536]."""
    world, rates = kglink.World.launched(), {}
    for name, dtype in (("fp32", torch.float32), ("bf16", torch.bfloat16)):
        if not is_fast(world.device, name):
            continue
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


def _speed(clock: Clock, warm_up: int) -> dict[str, Any]:
    triples = clock.triples[-1] - clock.triples[warm_up - 1]
    records = [record for record in clock.records if record["step"] > warm_up]
    return {
        "rate": triples / (clock.times[-1] - clock.times[warm_up - 1]),
        "loading": sum(record["loading"] for record in records) / len(records),
    }


if __name__ == "__main__":
    join()  # As the command line does.
    serve(ids, recipe, messages, text, text_quality, ranking, curve, products)
