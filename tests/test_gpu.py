"""A model's whole life on a device: on CUDA where there is one, and else on a stand-in for it."""

import json
import os
from pathlib import Path
from unittest.mock import Mock, patch

import numpy as np
import pytest
import torch

import kglink
from tests.faults import history
from tests.launch import ROOT, launch
from tests.life import MIXED, live_a_life, start_again, train_and_crash, waits_of_a_step
from tests.pretend_gpu import DEVICE, PretendGpu, is_there, pretending

needs_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
needs_none = pytest.mark.skipif(torch.cuda.is_available(), reason="there is a real GPU")

LIFE = Path(__file__).with_name("life.py")
VARIANTS = {
    "mixed": MIXED,
    "in pieces": ("train.accumulation=2",),
    "frozen": ("entities.paper.encoders.0.frozen=true",),
}


@pytest.fixture(autouse=True)
def small_products_have_16_bits(monkeypatch):
    monkeypatch.setattr("kglink.training.objective.SMALLEST_16_BIT_PRODUCT", 0)


@pytest.mark.gpu
@needs_a_gpu
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_on_a_gpu(toy_config, tmp_path, precision, variant):
    overrides = (f"train.precision={precision}", *VARIANTS[variant])
    model = live_a_life(toy_config, tmp_path, *overrides)
    start_again(model, toy_config, tmp_path, *overrides)
    assert model.world.device.type == "cuda"
    assert kglink.LinkPredictor.from_pretrained(tmp_path / "run", device="cpu").predict("a1", "led")


@needs_none
@pytest.mark.parametrize(("precision", "variant"), [("fp32", "frozen"), ("bf16", "in pieces")])
def test_on_a_pretend_gpu(toy_config, tmp_path, precision, variant):
    overrides = (f"train.precision={precision}", *VARIANTS[variant])
    with pretending():
        model = live_a_life(toy_config, tmp_path, *overrides, distributed=True)
        if variant == "frozen":
            start_again(model, toy_config, tmp_path, *overrides)
    assert all(is_there(table.rows.local) for table in model.tables().values())


@pytest.fixture(scope="module")
def first_losses(toy_config, tmp_path_factory):
    """Of one process, on the real device."""
    output = tmp_path_factory.mktemp("one")
    train_and_crash(toy_config, output)
    return [line["loss"] for line in history(output)]


@pytest.mark.gpu
@needs_a_gpu
@pytest.mark.parametrize("way", ["ddp", "fsdp"])
def test_launched_on_gpus(toy_config, tmp_path, first_losses, way):
    """With a single GPU, its process exchanges everything with itself, through NCCL."""
    processes = min(torch.cuda.device_count(), 2)
    config = ROOT / "configs/accelerate" / ("fsdp.yaml" if way == "fsdp" else "multi_gpu.yaml")
    variables = {"CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0,1")}
    options = ["--config_file", str(config)]
    launch([LIFE, toy_config, tmp_path, way], processes, options=options, fresh=True, **variables)
    found = json.loads((tmp_path / "found.json").read_text())[way]
    assert (found["backend"], found["is_sharded"]) == ("nccl", way == "fsdp")
    assert found["losses"][:2] == pytest.approx(first_losses, rel=1e-2)


@needs_none
def test_launched_on_pretend_gpus(toy_config, tmp_path, first_losses):
    options = ["--config_file", str(ROOT / "configs/accelerate/fsdp.yaml")]
    launch([LIFE, toy_config, tmp_path, "ddp", "fsdp"], 2, options=options)
    found = json.loads((tmp_path / "found.json").read_text())
    # The rows of n-grams are not planned for the other processes, so their route is found in the step.
    assert found["waits"] == [
        "__bool__ in world.py",  # Whether the test's callback has asked to stop.
        "tolist in routes.py",
        "unique in sharded_table.py",
        "tolist in gradients.py",
    ]
    for way in ("ddp", "fsdp"):
        assert found[way]["is_sharded"] == (way == "fsdp")
        assert found[way]["losses"][:2] == pytest.approx(first_losses, rel=1e-3)


@needs_none
def test_a_step_waits_for_the_device_once(toy_config, tmp_path):
    assert waits_of_a_step(toy_config, tmp_path) == ["tolist in gradients.py"]


def chunks_on(device):
    """How many blocks a catalogue of texts and one of images take, and how many chunks TransE's 1-norm."""
    world, blocks, decoder = kglink.World(), [], kglink.TransE(norm=1)
    world.device, values = device, {"x": np.arange(100_000, dtype=np.float32)[:, None]}
    for costs in (np.full(100_000, 32), None):
        encode = Mock(side_effect=lambda rows: rows["x"])
        kglink.encode_catalogue(encode, values, world, costs=costs)
        blocks.append(encode.call_count)
    with patch.object(decoder, "lengths", wraps=decoder.lengths) as lengths:
        decoder.score(torch.ones(512, 16, device=device), torch.ones(1024, 16, device=device))
    return *blocks, lengths.call_count


def test_a_gpu_takes_larger_chunks():
    assert chunks_on(torch.device("cpu")) == (782, 25, 2)
    with PretendGpu():
        assert chunks_on(DEVICE) == (98, 25, 1)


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


@pytest.mark.parametrize(
    ("call", "count"),
    [
        (lambda there: bool(there.all()), 1),
        (lambda there: there[there > 0], 1),
        (lambda there: there[np.arange(2)], 1),
        (lambda there: there.unique().cpu(), 2),
        (lambda there: there.__setitem__(0, True), 1),
        (lambda there: torch.ones(3).to(DEVICE), 1),
        (lambda there: torch.ones(3).to(DEVICE, non_blocking=True), 0),
        (lambda there: there[0].fill_(1) + there[there.long()].sum(), 0),
    ],
)
def test_the_pretend_gpu_notes_where_cuda_waits(call, count):
    with PretendGpu() as gpu:
        call(torch.ones(3, device=DEVICE))
    assert len(gpu.waits) == count
