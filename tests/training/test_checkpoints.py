import json
import pickle
import shutil

import pytest
import torch

from kglink import InputError, KglinkError, LinkPredictor, World
from kglink.training.run.checkpoints import Checkpoints
from kglink.training.run.progress import Progress
from tests.faults import Network, assert_same_run, checkpoints, snapshot


@pytest.fixture
def run(runs, tmp_path):
    return shutil.copytree(runs.crashed, tmp_path / "run")


def flip(path):
    content = bytearray(path.read_bytes())
    content[-5] ^= 1
    path.write_bytes(content)


def cut(path):
    path.write_bytes(path.read_bytes()[:20])


def latest_step(run):
    return Checkpoints(run / "checkpoints", World()).latest()[1].step


def test_damage_to_any_file_is_noticed(run, capsys):
    files = [path for path in checkpoints(run)[-1].rglob("*") if path.is_file()]
    assert len(files) > 8 and latest_step(run) == 12
    for path in files:
        content = path.read_bytes()
        for damage in (flip, cut, lambda path: path.unlink()):
            damage(path)
            assert latest_step(run) == 9
            assert f"{path} is missing or damaged" in capsys.readouterr().err
            path.write_bytes(content)


@pytest.mark.parametrize("file", ["step-000000012/model.safetensors", "mined-000000010/0-tail.npy"])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(file, runs, run):
    flip(run / "checkpoints" / file)
    assert runs.trainer(run).train()["train"]["resumed_from"] == 9
    assert_same_run(run, runs.finished)


def test_best_weights_that_all_checkpoints_share_are_no_reason_to_start_again(runs, run, capsys):
    flip(run / "checkpoints" / "best-000000007" / "model.safetensors")
    facts = runs.trainer(run).train()["train"]
    assert facts["resumed_from"] == 12 and facts["best_step"] > 12
    assert capsys.readouterr().err.count("best-000000007 is not used") == 1


def test_without_a_whole_checkpoint_nothing_is_deleted(runs, run):
    for folder in checkpoints(run):
        cut(folder / "model.safetensors")
    before = snapshot(run)
    with pytest.raises(KglinkError, match=r"every checkpoint .* is damaged.*--overwrite"):
        runs.trainer(run).train()
    assert snapshot(run) == before


def test_the_last_good_one_stays_until_the_next_is_whole(run):
    cut(checkpoints(run)[-1] / "manifest.json")
    store = Checkpoints(run / "checkpoints", World())
    _, progress, identity = store.latest()
    progress.step = 12
    during = []
    store.save(progress, identity, lambda _: during.append(latest_step(run)))
    assert during == [9] and latest_step(run) == 12
    assert [folder.name for folder in checkpoints(run)] == ["step-000000009", "step-000000012+"]


def test_of_several_saves_at_one_step_the_last_counts(tmp_path):
    store = Checkpoints(tmp_path, World())
    for stale in range(5):
        store.save(Progress(step=1, stale=stale), {}, lambda _: None)
        assert store.latest()[1].stale == stale
    assert len(list(tmp_path.iterdir())) == 2


def test_only_two_checkpoints_and_what_they_need_are_kept(runs, run):
    (run / "checkpoints" / "partial-step-000000013").mkdir()
    runs.trainer(run).train()
    saved = [json.loads((folder / "manifest.json").read_text())["progress"] for folder in checkpoints(run)]
    needed = {progress[key] for progress in saved for key in ("best", "mined")}
    assert {path.name for path in (run / "checkpoints").iterdir()} == needed | {
        "automatic.json",
        "step-000000015",
        "step-000000018",
    }


@pytest.mark.parametrize("file", ["checkpoints/step-000000018/manifest.json", "model/config.json"])
def test_a_newer_format_is_refused(file, runs, tmp_path):
    run = shutil.copytree(runs.finished, tmp_path / "run")
    (run / file).write_text(json.dumps(json.loads((run / file).read_text()) | {"format_version": 999}))
    before, message = snapshot(run), r"format_version 999, and this kglink reads up to \d+. Upgrade"
    with pytest.raises(InputError, match=message):
        runs.trainer(run).train()
    if file.startswith("model"):
        with pytest.raises(InputError, match=message):
            LinkPredictor.from_pretrained(run)
    assert snapshot(run) == before


def test_nothing_is_pickled_or_unpickled(runs, run, monkeypatch):
    def refuse(*args, **kwargs):
        pytest.fail("something was unpickled")

    for owner, name in [(pickle, "load"), (pickle, "loads"), (pickle, "Unpickler"), (torch, "load")]:
        monkeypatch.setattr(owner, name, refuse)
    metrics = runs.trainer(run).train()
    loaded = LinkPredictor.from_pretrained(run, custom=[Network])
    assert loaded.evaluate("test")["mrr"] == metrics["test"]["mrr"]
    suffixes = {path.suffix for name in ("model", "checkpoints") for path in (run / name).rglob("*.*")}
    assert suffixes <= {".json", ".safetensors", ".npy", ".arrow", ".md"}
