import json
import re
import signal

import pytest
import yaml

from kglink.errors import InputError, KglinkError
from kglink.tuning.sweeps import trial_run
from tests import offline_wandb
from tests.answering import invoke
from tests.jobs import Job
from tests.launch import launch
from tests.tuning.rings import write_rings

RATE = "train.learning_rate.tables"
# Two good trials, one that learns nothing, one that diverges, one that is refused, and the best.
MIXED = {
    "method": "grid",
    "metric": {"name": "valid/mrr", "goal": "maximize"},
    "early_terminate": {"type": "hyperband", "min_iter": 2},
    "parameters": {RATE: {"values": [0.1, 0.15, 0, 1e30, -1, 0.3]}},
}
STATES = ["finished", "finished", "stopped", "diverged", "refused", "finished"]


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return write_rings(tmp_path_factory.mktemp("rings"))


def command(config, folder, sweep, *overrides):
    (folder / "sweep.yaml").write_text(json.dumps(sweep))
    return ["tune", config, folder / "sweep.yaml", f"output={folder / 'sweep'}", *overrides]


def grid(**more):
    return {"method": "grid", "parameters": {"dim": {"values": [4, 8]}}} | more


def trials_in(folder):
    return json.loads((folder / "sweep" / "trials.json").read_text())["trials"]


def metrics_of(folder, number):
    return json.loads((folder / "sweep" / f"trial-{number:03}" / "metrics.json").read_text())


def times_of_change(folder):
    return {path: path.stat().st_mtime_ns for path in (folder / "sweep").rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def mixed(config, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    return folder, invoke(*command(config, folder, MIXED)).stdout


def test_a_sweep_outlives_bad_trials_and_names_the_best_on_validation(mixed):
    folder, printed = mixed
    trials = trials_in(folder)
    assert [trial["state"] for trial in trials] == STATES
    assert [trial["steps"] for trial in trials] == [6, 6, 4, None, None, 6]
    results = {number: metrics_of(folder, number) for number in (1, 2, 3, 6)}
    for number, metrics in results.items():
        assert trials[number - 1]["value"] == metrics["valid"]["mrr"]
        assert re.search(rf"trial-00{number} +{metrics['valid']['mrr']:.4f} ", printed)
        assert f"{metrics['test']['mrr']:.4f}" not in printed
    best = max(results, key=lambda number: results[number]["valid"]["mrr"])
    assert f"The best is trial-00{best}" in printed
    assert re.search(r"trial-004 \(diverged\): .*not finite", printed)
    assert f"trial-005 (refused): {RATE}" in printed


def test_a_trial_is_the_run_that_train_gives(config, mixed, tmp_path):
    invoke("train", config, f"{RATE}=0.15", f"output={tmp_path}/plain")
    invoke("train", mixed[0] / "sweep" / "trial-002", f"output={tmp_path}/again")
    for run in ("plain", "again"):
        assert (
            json.loads((tmp_path / run / "metrics.json").read_text())["test"]
            == metrics_of(mixed[0], 2)["test"]
        )


def test_a_finished_sweep_changes_nothing_and_a_changed_one_is_refused(config, mixed, tmp_path):
    (folder, printed), before = mixed, times_of_change(mixed[0])
    assert invoke(*command(config, folder, MIXED, "train.log_every=3")).stdout == printed
    other_data = write_rings(tmp_path, order=1)
    for source, change, overrides, message in [
        (config, {}, ["dim=4"], "dim was 8 and is now 4"),
        (
            config,
            {"parameters": {RATE: {"values": [0.1]}}},
            [],
            r"tables.values was \[0.1, 0.15, .* now \[0.1\]",
        ),
        (config, {"metric": {"name": "valid/hits@1"}}, [], "sweep.metric was mrr and is now hits@1"),
        (other_data, {}, [], r"the data has changed \(entities.thing.ids"),
    ]:
        with pytest.raises(InputError, match=f"cannot be resumed: .*{message}"):
            invoke(*command(source, folder, MIXED | change, *overrides))
    assert times_of_change(folder) == before


def test_two_processes_train_each_trial_together(config, mixed, tmp_path):
    printed = launch(["-m", "kglink", *command(config, tmp_path, MIXED)], 2).stdout
    assert printed.count("The best is") == 1
    assert [metrics_of(tmp_path, number)["train"]["processes"] for number in (1, 3, 6)] == [2, 2, 2]
    for own, alone in zip(trials_in(tmp_path), trials_in(mixed[0]), strict=True):
        assert (own["state"], own["steps"]) == (alone["state"], alone["steps"])
        assert own["curve"] == pytest.approx(alone["curve"], abs=0.01)


def test_a_killed_sweep_goes_on_as_if_it_had_not_been(config, tmp_path):
    sweep = {"method": "bayes", "run_cap": 7, "parameters": {RATE: {"min": 0.01, "max": 0.5}}}
    overrides = "callbacks=[tests.tuning.rings:KillOnce]", "train.checkpoint_every=3", "train.eval_every=3"
    whole, killed = tmp_path / "whole", tmp_path / "killed"
    for folder in (whole, killed):
        (folder / "sweep").mkdir(parents=True)
    invoke(*command(config, whole, sweep, *overrides))
    (killed / "sweep" / "kill-trial-006").write_text("5")
    job = Job(command(config, killed, sweep | {"run_cap": 6}, *overrides)).wait()
    assert job.codes == [-signal.SIGKILL], job.errors
    finished = {path: time for path, time in times_of_change(killed).items() if "trial-005" in path.parts}

    invoke(*command(config, killed, sweep, *overrides))
    assert finished and finished.items() <= times_of_change(killed).items()
    assert metrics_of(killed, 6)["train"]["resumed_from"] == 3
    one, other = ([trial | {"seconds": 0} for trial in trials_in(folder)] for folder in (whole, killed))
    assert one == other and len(one) == 7


def test_a_low_metric_wins_and_a_target_ends_the_sweep(config, tmp_path):
    sweep = grid(
        metric={"name": "valid/mean_rank", "target": 15}, parameters={RATE: {"values": [0, 0.3, 0.2]}}
    )
    assert "The best is trial-002" in invoke(*command(config, tmp_path, sweep)).stdout
    assert len(trials_in(tmp_path)) == 2
    assert (
        yaml.safe_load((tmp_path / "sweep/trial-002/config.yaml").read_text())["train"]["monitor"]
        == "mean_rank"
    )


def test_a_trial_with_other_validation_queries_is_refused(config, tmp_path):
    invoke(*command(config, tmp_path, grid(parameters={"pairs.links.predict": {"values": ["tail", "both"]}})))
    refused, finished = trials_in(tmp_path)
    assert "change what validation measures (pairs.links.predict)" in refused["reason"]
    assert finished["state"] == "finished"


@pytest.mark.parametrize(
    ("change", "overrides", "message"),
    [
        ({"metric": {"name": "test/mrr"}}, [], "test/mrr is of the test split"),
        ({"metric": {"name": "test_mrr_by_pair/links"}}, [], "is of the test split"),
        ({"metric": {"name": "train/loss"}}, [], "trials are judged on validation"),
        ({"metric": {"name": "valid/popularity.mrr"}}, [], "the same for every trial"),
        ({"metric": {"name": "valid/mrr", "goal": "minimize"}}, [], "the worst trial would win"),
        ({"parameters": {"train.epoch": {"values": [1, 2]}}}, [], "unknown key. Did you mean 'epochs'"),
        ({}, ["dim=16"], "would replace the dim of the command line"),
        ({}, ["pairs.links.valid=null"], "judged on validation triples, and there are none"),
    ],
)
def test_a_fault_is_named_before_anything_is_written(config, tmp_path, change, overrides, message):
    with pytest.raises(InputError, match=message):
        invoke(*command(config, tmp_path, grid(**change), *overrides))
    assert not (tmp_path / "sweep").exists()


def test_a_sweep_that_came_to_nothing_fails_and_can_be_mended(config, tmp_path):
    with pytest.raises(InputError, match=r"metric valid/mrrr: validation has no 'mrrr'\. Did you mean 'mrr'"):
        invoke(*command(config, tmp_path, grid(metric={"name": "valid/mrrr"})))
    with pytest.raises(InputError, match=r"no trial has a result.*nonsense"):
        invoke(*command(config, tmp_path, grid(), "pairs.links.decoder=nonsense"))
    invoke(*command(config, tmp_path, grid(run_cap=1, metric={"name": "valid/recall@5"})))
    assert [trial["value"] for trial in trials_in(tmp_path)] == [
        metrics_of(tmp_path, 1)["valid"]["lists"]["recall@5"]
    ]


def test_a_full_disk_is_not_held_against_a_trial(config, tmp_path, monkeypatch):
    def fail(*_):
        raise KglinkError("cannot write run: No space left on device")

    monkeypatch.setattr(trial_run, "build_trainer", fail)
    with pytest.raises(KglinkError, match="No space"):
        invoke(*command(config, tmp_path, grid()))
    assert [trial["state"] for trial in trials_in(tmp_path)] == ["running"]


@pytest.mark.parametrize(
    ("entry", "message"),
    [("history.jsonl", "is a run"), ("trial-001", "is in the way"), ("trials.json", "is no sweep's")],
)
def test_a_folder_with_other_work_is_left_alone(config, tmp_path, entry, message):
    (tmp_path / "sweep").mkdir()
    (tmp_path / "sweep" / entry).write_text("[1]")
    with pytest.raises(InputError, match=message):
        invoke(*command(config, tmp_path, grid()))
    assert (tmp_path / "sweep" / entry).read_text() == "[1]"


def test_wandb_gets_the_trials_as_a_group_and_their_table(config, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    values = [{"kind": "distmult"}, "[red]x[/]"]
    sweep = grid(name="decoders", project="rings", parameters={"pairs.links.decoder": {"values": values}})
    assert "[red]x[/]" in invoke(*command(config, tmp_path, sweep, "wandb.mode=offline")).stdout
    (trial,), (summary,) = map(offline_wandb.runs, [tmp_path / "sweep/trial-001", tmp_path / "sweep"])
    for run, name in ((trial, "trial-001"), (summary, "decoders-summary")):
        about = offline_wandb.read(run, "run")[0]
        assert (about["run_group"], about["project"], about["display_name"]) == ("decoders", "rings", name)
    settings = json.loads(offline_wandb.inspect(trial, "--summary"))["config"]
    assert settings["pairs"]["links"]["decoder"] == values[0]
    rows = offline_wandb.table(summary, "trials", "sweep")
    assert [(row["pairs.links.decoder"], row["valid/mrr"], row["state"]) for row in rows] == [
        ('{"kind": "distmult"}', metrics_of(tmp_path, 1)["valid"]["mrr"], "finished"),
        ("[red]x[/]", None, "refused"),
    ]
