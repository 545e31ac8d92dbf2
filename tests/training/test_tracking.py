"""These tests make real offline runs and read them back with wandb's own reader."""

import json
import os
import socket

import numpy as np
import pytest
import wandb
from accelerate import Accelerator
from accelerate.tracking import WandBTracker

from kglink.errors import InputError
from kglink.training.arguments import TrainingArguments, WandbSettings
from kglink.training.reporting.trackers import Tracker
from tests.offline_wandb import inspect, read, runs, table
from tests.training.dashboard_data import record, results


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty home folder, no account, and a local port in place of wandb's server."""
    for name in [name for name in os.environ if name.startswith(("WANDB_", "XDG_", "NETRC"))]:
        monkeypatch.delenv(name)
    folder = tmp_path / "home"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.getsockname()[1]}")
        yield folder


@pytest.fixture
def output(tmp_path):
    (tmp_path / "films/model").mkdir(parents=True)
    (tmp_path / "films/model/weights.safetensors").write_text("weights")
    return tmp_path / "films"


def start(output, resumed_from=None, report_to="wandb", **settings):
    args = TrainingArguments(output=output, wandb=settings, report_to=report_to)
    return Tracker(Accelerator(cpu=True), args, {"train": {"epochs": 2}}, resumed_from is not None)


def test_a_run_holds_curves_tables_and_the_model(output, home, capsys):
    tracker = start(output, project="cinema", tags=["first"], artifact=True)
    for line in (record(10), record(20, mrr=0.5), record(30, mrr=0.25)):
        tracker.log(line["step"], line)
    tracker.finish(*results(), output / "model")
    tracker.close()
    assert "warning" not in capsys.readouterr().err
    assert not list(home.iterdir())
    assert "WANDB_CACHE_DIR" not in os.environ

    (run,) = runs(output)
    history = [line["item"] for line in read(run, "history")]
    assert [(line["_step"], line.get("valid/mrr")) for line in history] == [(10, None), (20, 0.5), (30, 0.25)]
    expected = {
        "train/loss": 0.5,
        "loss_by_side/tail": 0.4,
        "loss_by_relation/|film|genre": 0.5,
        "speed/entities_per_triple": 1.5,
        "waiting/process_1": 0.2,
        "valid/custom": 0.75,
        "valid_mrr_by_pair/about": 0.5,
        "valid_popularity/mrr": 0.125,
    }
    assert expected.items() <= history[1].items()

    about = json.loads(inspect(run, "--summary"))
    assert (about["project"], about["name"], about["tags"]) == ("cinema", "films", ["first"])
    assert (about["state"], about["config"]) == ("finished", {"train": {"epochs": 2}})
    assert (about["summary"]["valid/mrr"], about["summary"]["test/mrr"]) == (0.5, 0.4)  # of the best model
    assert sum(about["summary"]["results/log2_rank"]["values"]) == 7
    assert table(run, "worst_queries") == results()[2]
    assert [(row["relation"], row["mrr"]) for row in table(run, "by_relation")][1] == ("/film/genre", 0.4)
    (model,) = [artifact for artifact in read(run, "artifact") if artifact["type"] == "model"]
    assert [file["path"] for file in model["manifest"]["contents"]] == ["weights.safetensors"]


def test_a_resumed_job_keeps_its_run_and_a_new_job_does_not(output):
    ids = []
    for resumed_from, step in ((None, 10), (10, 20), (None, 10)):
        tracker = start(output, resumed_from)
        tracker.log(step, record(step))
        tracker.close()
        ids.append((output / "wandb/run-id.txt").read_text().strip())
    assert ids[0] == ids[1] != ids[2]
    parts = [json.loads(inspect(run, "--summary")) for run in runs(output) if ids[0] in run.name]
    assert sorted((part["run_id"], part["step"]) for part in parts) == [(ids[0], 10), (ids[0], 20)]
    assert sum(read(run, "run")[0].get("resume", False) for run in runs(output)) == 1


def test_online_without_a_key_goes_offline_and_asks_nothing(output, capsys):
    tracker = start(output, mode="online")
    tracker.finish({"train": {"steps": 0}}, np.zeros(0), [], output / "model")
    (message,) = [line for line in capsys.readouterr().err.splitlines() if "warning" in line]
    assert "no API key" in message
    assert len(runs(output)) == 1


def test_the_callers_own_run_stays_open(output, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    with wandb.init(mode="offline", dir=tmp_path) as own:
        start(output).finish(*results(), output / "model")
        own.log({"mine": 1})
        assert (wandb.run, own.summary["mine"]) == (own, 1)
    wandb.teardown()
    assert len(runs(output)) == 1


@pytest.mark.parametrize("reason", ["report_to", "setting", "environment"])
def test_when_nothing_is_logged(output, reason, monkeypatch):
    if reason == "environment":
        monkeypatch.setenv("WANDB_MODE", "disabled")
    report_to = "none" if reason == "report_to" else "wandb"
    tracker = start(output, report_to=report_to, mode="disabled" if reason == "setting" else "offline")
    tracker.log(1, record(1))
    tracker.finish(*results(), output / "model")
    assert not (output / "wandb").exists()


@pytest.mark.parametrize("method", ["start", "log"])
def test_a_failure_warns_once_and_raises_nothing(output, method, monkeypatch, capsys):
    def fail(*args, **kwargs):
        raise OSError("No space left on device")

    monkeypatch.setattr(WandBTracker, method, fail)
    tracker = start(output)
    tracker.log(1, record(1))
    tracker.log(2, record(2))
    tracker.finish(*results(), output / "model")
    assert capsys.readouterr().err.count("No space left on device") == 1
    assert wandb.run is None


def test_an_unknown_mode_is_refused():
    with pytest.raises(InputError, match=r"wandb\.mode.*'offline'"):
        WandbSettings.parse({"mode": "ofline"}, "wandb")
