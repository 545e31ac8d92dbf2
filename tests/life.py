"""A model's whole life, in one process or under `accelerate launch`: life.py CONFIG RESULTS WAY [WAY ...].

A WAY is ddp or fsdp. Without a GPU, the launched processes are on its stand-in.
"""

import json
import math
import os
import sys
from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np
import torch

import kglink
from kglink.distributed.world import leave
from kglink.model.fsdp import is_sharded
from kglink.ranking.score_weights import RECORD
from tests.faults import history
from tests.pretend_gpu import pretending
from tests.toy import toy_trainer

SETTINGS = (
    "train.max_steps=4",
    "train.eval_every=100",
    "train.checkpoint_every=2",
    "train.negatives.hard=1",
    "train.clip=5",
    "pairs.wrote.scorers=[{decoder: complex}, {decoder: {kind: rotate, norm: 1}, loss: adversarial}]",
    "pairs.related.scorers=[{decoder: rescal, loss: margin}, {decoder: transe, encoders: [embedding]}]",
    "pairs.wrote.valid=[wrote-valid.csv, wrote-test.csv]",  # Enough to fit the mix and the probabilities.
)
MIXED = ("train.mix.paths=2",)


def train_and_crash(config, output, *overrides, on_step=lambda: None):
    class Crash(kglink.Callback):
        def on_step(self, trainer):
            on_step()
            if trainer.step == 3:
                raise ZeroDivisionError

    trainer = toy_trainer(config, *SETTINGS, *overrides, f"output={output}")
    trainer.callbacks = [Crash()]
    with suppress(ZeroDivisionError):
        trainer.train()
    trainer.world.barrier()


def waits_of_a_step(config, output):
    """Where the host would wait for a GPU, in a step that is neither logged nor saved."""
    ends, quiet = [], ("train.log_every=100", "train.checkpoint_every=100", "train.negatives.hard=0")
    with pretending() as gpu:
        train_and_crash(config, output, *quiet, on_step=lambda: ends.append(len(gpu.waits)))
    return gpu.waits[ends[1] : ends[2]]


def live_a_life(config, output, *overrides, **loading):
    """Train, crash, resume, mix, calibrate, load, evaluate and predict."""
    train_and_crash(config, output / "run", *overrides)
    metrics = toy_trainer(config, *SETTINGS, *overrides, f"output={output}/run").train()
    assert metrics["train"]["resumed_from"] == 2
    assert [math.isfinite(line["loss"]) for line in history(output / "run")] == [True] * 4

    model = kglink.LinkPredictor.from_pretrained(output / "run", **loading)
    assert model.evaluate("test")["mrr"] == metrics["test"]["mrr"]
    best = model.predict(head="a1", relation="led", top_k=3)
    assert "wrote" in model.records[RECORD] and 0 <= best[0]["probability"] <= 1
    assert model.score([("a1", "led", best[0]["tail"])])[0]["score"] == best[0]["score"]
    assert model.predict(tail="p1", relation="led", candidates=["a1", "a2"], include_known=True)
    assert model.predict_text("baran kodil", "about", side="tail") and model.missing_links("about")
    assert np.isfinite(model.embed("paper").vectors).all() and model.embed_search("about").queries
    return model


def start_again(model, config, output, *overrides):
    """Start one run from the saved model, and another from the loaded one."""
    warm = (f"output={output}/warm", f"train.warm_start={output}/run", "train.max_steps=1")
    trainer = toy_trainer(config, *SETTINGS, *overrides, *warm)
    trainer.train()
    arguments = trainer.args.model_copy(update={"output": output / "more", "warm_start": None})
    kglink.Trainer(model, trainer.graph, arguments).train()


class OneOfSeveral(int):
    """As the number of processes, it makes a lone process take no short cut, and exchange all with itself."""

    __hash__ = int.__hash__

    def __eq__(self, other):
        return isinstance(other, OneOfSeveral)

    def __gt__(self, other):
        return other <= 1


def main(config, results, *ways):
    world, found = kglink.World.launched(), {}
    if world.size == 1:
        world.size = OneOfSeveral(1)
    for way in ways:
        os.environ["ACCELERATE_USE_FSDP"] = str(way == "fsdp").lower()  # On CPUs, one launch serves both.
        if way == "ddp" and not torch.cuda.is_available():
            found["waits"] = waits_of_a_step(config, Path(results) / "quiet")
        with nullcontext() if torch.cuda.is_available() else pretending():
            mixed = MIXED if way == "ddp" else ()
            model = live_a_life(config, Path(results) / way, *mixed, distributed=True)
        found[way] = {
            "losses": [line["loss"] for line in history(Path(results) / way / "run")],
            "is_sharded": any(map(is_sharded, model.weights().values())),
            "backend": torch.distributed.get_backend(),
        }
    if world.is_main:
        (Path(results) / "found.json").write_text(json.dumps(found), encoding="utf-8")
    leave(world.accelerator)


if __name__ == "__main__":
    main(*sys.argv[1:])
