"""Whatever differs between processes must not set them apart."""

import json
import os

import torch

import kglink
from kglink.distributed.world import World
from tests.faults import Network
from tests.jobs import Job


class Centred(kglink.DistMult):
    """Keeps a running mean, as batch normalisation does."""

    def build(self, relations, dim):
        super().build(relations, dim)
        self.register_buffer("mean", torch.zeros(dim))

    def queries(self, given, relations):
        if self.training:
            self.mean.lerp_(given.detach().mean(0), 0.5)
        return super().queries(given if self.training else given - 10 * self.mean, relations)


def test_running_statistics_are_those_of_the_saved_model(runs, tmp_path):
    decoder = "pairs.wrote.decoder={kind: 'tests.training.test_agreement:Centred'}"
    job = Job(runs.command(tmp_path, decoder, "train.max_steps=4"), 2).wait()
    assert job.codes == [0, 0], job.errors
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    model = kglink.LinkPredictor.from_pretrained(tmp_path, custom=[Centred, Network])
    assert [model.evaluate(split)["mrr"] for split in ("valid", "test")] == [
        metrics[split]["mrr"] for split in ("valid", "test")
    ]


class OnMainOnly(kglink.Callback):
    """Takes itself off the other processes, like `callbacks=[...] if is_main else []`."""

    def __init__(self):
        if os.environ["RANK"] != "0":
            make = kglink.Trainer.__init__
            kglink.Trainer.__init__ = lambda *given, **named: make(*given, **named | {"callbacks": []})

    def on_step(self, trainer):
        if trainer.step == 2:
            trainer.stop()


def test_one_process_alone_may_have_callbacks(runs, tmp_path):
    callbacks = "callbacks=[{kind: 'tests.training.test_agreement:OnMainOnly'}]"
    job = Job(runs.command(tmp_path, callbacks), 2).wait()
    assert job.codes == [0, 0], job.errors
    assert json.loads((tmp_path / "metrics.json").read_text())["train"]["steps"] == 2


def test_one_gpu_without_bf16_gives_all_fp16(runs, tmp_path, monkeypatch):
    monkeypatch.setattr(
        World, "gather_objects", lambda _, own: [own, "fp16" if isinstance(own, str) else own]
    )
    trainer = runs.trainer(tmp_path, "train.precision=auto")
    assert trainer.args.precision == trainer.model.precision == "fp16"
