"""A full disk, a diverging loss, a missing model and a failing tracker: a clear line, and no work lost."""

import shutil

import pytest
from accelerate.tracking import WandBTracker

from kglink import InputError, KglinkError, LinkPredictor, Transformer
from kglink.cli.failures import reported_once
from kglink.support import files
from kglink.training.run import results
from kglink.training.run.checkpoints import Checkpoints
from kglink.training.run.folder import RunFolder
from tests.faults import Network, assert_same_run, full_disk, snapshot
from tests.toy import toy_trainer

# What fills the disk: a function, the first argument that it must have, and the path in the message.
WRITERS = {
    "config": (RunFolder, "start", None, "config.yaml"),
    "history": (RunFolder, "log", None, "history.jsonl"),
    "checkpoint": (Checkpoints, "publish", "step", "step-000000015"),
    "mined lists": (Checkpoints, "publish", "mined", "mined-000000015"),
    "model": (LinkPredictor, "save_pretrained", None, "model"),
    "report": (results, "write_report", None, "report.html"),
    "metrics": (RunFolder, "finish", None, "metrics.json"),
}


@pytest.fixture
def run(runs, tmp_path):
    return shutil.copytree(runs.crashed, tmp_path / "run")


def fill_disk_in(patch, owner, name, first=None, limit=200):
    original = getattr(owner, name)

    def limited(*args, **kwargs):
        if first and args[1] != first:
            return original(*args, **kwargs)
        with full_disk(limit):
            return original(*args, **kwargs)

    patch.setattr(owner, name, limited)


@pytest.mark.parametrize("place", WRITERS)
def test_a_full_disk_costs_no_saved_work(place, runs, run, monkeypatch):
    *writer, path = WRITERS[place]
    with monkeypatch.context() as patch, pytest.raises(KglinkError, match=f"cannot write .*{path}.*large"):
        fill_disk_in(patch, *writer)
        runs.trainer(run).train()
    assert not list(run.rglob("*partial*"))
    assert runs.trainer(run).train()["train"]["resumed_from"] >= 12
    assert_same_run(run, runs.finished)


def test_a_full_disk_at_the_best_weights(runs, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KglinkError, match=r"cannot write .*best-000000007"):
        fill_disk_in(patch, Checkpoints, "publish", "best")
        runs.trainer(tmp_path).train()
    assert runs.trainer(tmp_path).train()["train"]["resumed_from"] == 6
    assert_same_run(tmp_path, runs.finished)


def test_a_full_disk_keeps_the_model_of_a_run_that_is_extended(runs, tmp_path, monkeypatch):
    run = shutil.copytree(runs.finished, tmp_path / "run")
    before = snapshot(run / "model")
    fill_disk_in(monkeypatch, LinkPredictor, "save_pretrained")
    with pytest.raises(KglinkError, match="cannot write"):
        runs.trainer(run, "train.max_steps=19").train()
    assert snapshot(run / "model") == before


def test_a_full_disk_under_a_tokenizer(toy_config, tmp_path, monkeypatch):
    fill_disk_in(monkeypatch, Transformer, "save_files", limit=1000)
    with pytest.raises(KglinkError, match=r"cannot write .*model.partial: File too large"):
        toy_trainer(toy_config, f"output={tmp_path}", "train.max_steps=1").train()


@pytest.mark.parametrize("limit", [100, 3000])
def test_a_full_cache_is_built_again(limit, runs, run, tmp_path, monkeypatch):
    monkeypatch.setenv("KGLINK_CACHE", str(tmp_path / "cache"))
    with monkeypatch.context() as patch, pytest.raises(KglinkError, match=r"cannot write .*cache.*large"):
        fill_disk_in(patch, files, "_build", limit=limit)
        runs.trainer(run).train()
    runs.trainer(run).train()
    assert_same_run(run, runs.finished)


def test_a_half_built_cache_is_built_again(runs, run, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("KGLINK_CACHE", str(cache := tmp_path / "cache"))
    runs.crash(run, 14)
    folders = [path.parent for path in cache.rglob("complete.json")]
    for folder in folders:
        max((p for p in folder.rglob("*") if p.is_file()), key=lambda p: p.stat().st_size).write_bytes(b"")
    runs.trainer(run).train()
    assert capsys.readouterr().err.count("is incomplete; building it again") == len(folders) > 2
    assert_same_run(run, runs.finished)


def test_a_loss_that_is_not_finite_is_never_saved(runs, run, monkeypatch):
    before, forward = snapshot(run / "checkpoints"), Network.forward
    with monkeypatch.context() as patch, pytest.raises(KglinkError, match=r"step 13: .*not finite.*learning"):
        patch.setattr(Network, "forward", lambda self, inputs: forward(self, inputs) / (not self.training))
        runs.trainer(run, "train.checkpoint_every=1").train()
    assert snapshot(run / "checkpoints") == before
    runs.trainer(run).train()
    assert_same_run(run, runs.finished)


def test_a_model_that_cannot_be_downloaded_costs_nothing(runs, run, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    before = snapshot(run)
    encoder = "entities.author.encoders=[{kind: transformer, model: nobody/nothing}]"
    with pytest.raises(InputError, match=r"author.encoders.0.model: cannot load 'nobody/nothing'") as caught:
        trainer = runs.trainer(run, encoder)
        trainer.args.overwrite = True
        trainer.train()
    assert "\n" not in str(caught.value) and snapshot(run) == before


def test_a_failing_tracker_does_not_stop_training(runs, run, monkeypatch, capsys):
    def fail(self):
        raise ConnectionError("the service is gone")

    monkeypatch.delenv("WANDB_MODE", raising=False)
    monkeypatch.setattr(WandBTracker, "start", fail)
    runs.trainer(run, "wandb.mode=offline").train()
    assert capsys.readouterr().err.count("wandb failed and is now off") == 1
    assert_same_run(run, runs.finished)


def test_running_out_of_memory_names_the_settings(capsys):
    with pytest.raises(SystemExit, match="1"), reported_once():
        raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
    assert "train.accumulation" in capsys.readouterr().err.splitlines()[-1]
