"""A model's whole life on a device: on CUDA where there is one, and always on a stand-in for it."""

import math
import os
from contextlib import suppress

import numpy as np
import pytest
import torch

import kglink
from kglink.distributed.world import World
from kglink.evaluation import evaluator
from tests.faults import fault, history
from tests.launch import launch
from tests.pretend_gpu import DEVICE, PretendGpu, is_there
from tests.toy import toy_trainer

needs_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

SETTINGS = (
    "train.max_steps=8",
    "train.checkpoint_every=2",
    "train.negatives.hard=1",
    "train.clip=5",
    "pairs.wrote.scorers=[{decoder: complex}, {decoder: {kind: rotate, norm: 1}, loss: adversarial}]",
    "pairs.related.scorers=[{decoder: rescal, loss: margin}, {decoder: transe, encoders: [embedding]}]",
)
VARIANTS = {
    "whole": (),
    "in pieces": ("train.accumulation=2",),
    "frozen": ("entities.paper.encoders.0.frozen=true",),
}


@pytest.fixture(autouse=True)
def small_products_have_16_bits(monkeypatch):
    monkeypatch.setattr("kglink.training.objective.SMALLEST_16_BIT_PRODUCT", 0)


def live_a_life(config, output, *overrides, **loading):
    """Train, crash, resume, load, evaluate, predict, and start another run from the model."""
    settings = (*SETTINGS, *overrides)
    with suppress(ZeroDivisionError):
        toy_trainer(config, *settings, f"output={output}/run", fault("error", 5)).train()
    trainer = toy_trainer(config, *settings, f"output={output}/run")
    metrics = trainer.train()
    assert metrics["train"]["resumed_from"] == 4
    assert [math.isfinite(line["loss"]) for line in history(output / "run")] == [True] * 8

    model = kglink.LinkPredictor.from_pretrained(output / "run", **loading)
    assert model.evaluate("test")["mrr"] == metrics["test"]["mrr"]
    best = model.predict(head="a1", relation="led", top_k=3)
    assert model.score([("a1", "led", best[0]["tail"])])[0]["score"] == best[0]["score"]
    assert model.predict(tail="p1", relation="led", candidates=["a1", "a2"], include_known=True)
    assert model.predict_text("baran kodil", "about", side="tail") and model.missing_links("about")
    assert np.isfinite(model.embed("paper").vectors).all() and model.embed_search("about").queries

    warm = (f"output={output}/warm", f"train.warm_start={output}/run", "train.max_steps=1")
    toy_trainer(config, *settings, *warm).train()
    arguments = trainer.args.model_copy(update={"output": output / "more", "max_steps": 1})
    kglink.Trainer(model, trainer.graph, arguments).train()
    return model


@pytest.mark.gpu
@needs_a_gpu
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_on_a_gpu(toy_config, tmp_path, precision, variant):
    model = live_a_life(toy_config, tmp_path, f"train.precision={precision}", *VARIANTS[variant])
    assert model.world.device.type == "cuda"
    assert kglink.LinkPredictor.from_pretrained(tmp_path / "run", device="cpu").predict("a1", "led")


@pytest.mark.gpu
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_gpus_give_the_losses_of_one(toy_config, tmp_path):
    visible, losses = os.environ.get("CUDA_VISIBLE_DEVICES", "0,1"), []
    for processes in (1, 2):
        output = tmp_path / str(processes)
        launch(
            ["-m", "kglink", "train", toy_config, f"output={output}"], processes, CUDA_VISIBLE_DEVICES=visible
        )
        losses.append([line["loss"] for line in history(output)])
    assert losses[1] == pytest.approx(losses[0], rel=1e-2)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a real one")
@pytest.mark.parametrize(
    ("precision", "variant"), [("fp32", "frozen"), ("bf16", "in pieces"), ("fp32", "whole")]
)
def test_on_a_pretend_gpu(toy_config, tmp_path, monkeypatch, precision, variant):
    def for_nccl(method):
        def checked(world, *arguments):
            if torch._C._current_graph_task_id() < 0:  # In a backward pass, the stand-in sees no tensors.
                assert all(is_there(value) for value in arguments if isinstance(value, torch.Tensor))
            return method(world, *arguments)

        return checked

    monkeypatch.setattr(World.launched(), "device", DEVICE)
    for name in ("all_to_all", "gather_rows", "sum", "sum_in_place", "copy_from_main"):
        monkeypatch.setattr(World, name, for_nccl(getattr(World, name)))
    monkeypatch.setattr(evaluator, "gather_results", for_nccl(evaluator.gather_results))
    overrides = (f"train.precision={precision}", *VARIANTS[variant])
    with PretendGpu():
        model = live_a_life(toy_config, tmp_path, *overrides, distributed=True)
    assert all(is_there(table.rows.local) for table in model.tables().values())


@pytest.mark.parametrize(
    "mistake",
    [
        lambda there: there + torch.ones(3),
        lambda there: (there * 2).numpy(),
        lambda there: torch.ones(3)[there.long()],
        lambda there: there.index_select(0, torch.arange(2)),
        lambda there: torch.cat([there.cpu(), there]),
    ],
)
def test_the_pretend_gpu_refuses_what_cuda_does(mistake):
    with PretendGpu(), pytest.raises((RuntimeError, TypeError), match="on the device"):
        mistake(torch.ones(3).to(DEVICE))
