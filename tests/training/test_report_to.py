"""`train.report_to` in real runs. TensorBoard's own reader reads its event files back."""

import json
import os
from collections import defaultdict
from pathlib import Path

import pytest
import yaml
from accelerate import tracking
from accelerate.tracking import GeneralTracker
from accelerate.utils import LoggerType
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import kglink
from kglink.build import build_graph, build_model
from kglink.config import load_config
from kglink.errors import InputError
from kglink.training.arguments import chosen_trackers
from kglink.training.reporting import panels, trackers
from tests.faults import history
from tests.jobs import Job

TENSORBOARD = "train.report_to=tensorboard"


class Recorder(GeneralTracker):
    name, requires_logging_directory, tracker = "recorder", False, None

    def __init__(self, project=None, fails_in=None):
        self.fails_in, self.calls, self.logged = fails_in, [], []

    def called(self, method):
        self.calls.append(method)
        if method == self.fails_in:
            raise OSError("the tracker broke")

    def start(self):
        self.called("start")

    def store_init_configuration(self, values):
        self.called("config")
        self.config = values

    def log(self, values, step=None):
        self.called("log")
        self.logged.append((step, values))

    def finish(self):
        self.called("finish")


class StepFiles(GeneralTracker):
    name, requires_logging_directory, tracker, main_process_only = "steps", True, None, False

    def __init__(self, project, logging_dir):
        self.path = Path(logging_dir) / f"{os.environ['RANK']}.txt"

    def log(self, values, step=None):
        with self.path.open("a") as file:
            print(step, file=file)


class AddsStepFiles(kglink.Callback):
    """Registers a tracker in each process of a job, as a user's script would."""

    def __init__(self):
        tracking.register_tracker_class(StepFiles)
        trackers.chosen_trackers = lambda given: chosen_trackers([*given, "steps"])


def trainer_with(runs, output, report_to):
    config = load_config(runs.config, runs.settings)
    graph = build_graph(config)
    args = kglink.TrainingArguments(**dict(config.train) | {"report_to": report_to}, output=output)
    return kglink.Trainer(build_model(config, graph), graph, args)


def scalars(run):
    events = EventAccumulator(str(run / "trackers/tensorboard"), size_guidance={"scalars": 0}).Reload()
    return {tag: [(e.step, e.value) for e in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def assert_tensorboard_shows_the_history(run):
    expected = defaultdict(list)
    for record in history(run):
        for point in panels.points(record):
            expected[point.key].append((record["step"], pytest.approx(point.value)))
    shown = scalars(run)
    assert {key: curve for key, curve in shown.items() if not key.startswith("results/")} == expected
    assert shown["train/loss"] == [(line["step"], pytest.approx(line["loss"])) for line in history(run)]
    metrics = json.loads((run / "metrics.json").read_text())
    assert shown["results/test/mrr"] == [(metrics["train"]["steps"], pytest.approx(metrics["test"]["mrr"]))]


def test_tensorboard_shows_each_step_once_after_a_crash(runs, tmp_path):
    runs.crash(tmp_path, 15, TENSORBOARD)
    assert scalars(tmp_path)["train/loss"][-1][0] == 14
    assert runs.trainer(tmp_path, TENSORBOARD).train()["train"]["resumed_from"] == 12
    assert_tensorboard_shows_the_history(tmp_path)
    config = yaml.safe_load(next(tmp_path.glob("trackers/tensorboard/*/hparams.yml")).read_text())
    assert (config["train.max_steps"], config["train.report_to"]) == (18, '["tensorboard"]')
    assert not (tmp_path / "wandb").exists()


def test_two_processes_log_once_unless_a_tracker_wants_both(runs, tmp_path):
    more = f"callbacks=[{{kind: '{__name__}:AddsStepFiles'}}]"
    command = runs.command(tmp_path, "train.report_to=[wandb, tensorboard]", "wandb.mode=offline", more)
    job = Job(command, 2).wait()
    assert job.codes == [0, 0] and "failed" not in job.errors, job.errors
    assert_tensorboard_shows_the_history(tmp_path)
    assert len(list(tmp_path.glob("trackers/tensorboard/events.*"))) == 1
    assert len(list(tmp_path.glob("wandb/offline-run-*"))) == 1
    steps = [*(str(line["step"]) for line in history(tmp_path)), "18"]
    assert [(tmp_path / f"trackers/steps/{rank}.txt").read_text().split() for rank in (0, 1)] == [steps] * 2


def test_a_resume_may_change_the_trackers_and_overwrite_removes_their_files(runs, tmp_path):
    runs.crash(tmp_path, 14)
    runs.trainer(tmp_path, TENSORBOARD).train()
    assert [step for step, _ in scalars(tmp_path)["train/loss"]] == list(range(13, 19))
    trainer = runs.trainer(tmp_path, "train.report_to=none", "train.max_steps=1")
    trainer.args.overwrite = True
    trainer.train()
    assert not (tmp_path / "trackers").exists()


def test_an_instance_gets_everything_whichever_others_fail(runs, tmp_path, capsys):
    recorder = Recorder()
    broken = [Recorder(fails_in=method) for method in ("start", "config", "log", "finish")]
    for tracker in broken:
        tracker.name = f"broken-{tracker.fails_in}"
    trainer = trainer_with(runs, tmp_path, [*broken, recorder])
    metrics = trainer.train()

    *curves, (last_step, results) = recorder.logged
    assert [(step, values["train/loss"]) for step, values in curves] == [
        (line["step"], line["loss"]) for line in history(tmp_path)
    ]
    assert (last_step, results["results/test/mrr"]) == (18, metrics["test"]["mrr"])
    assert [call for call in recorder.calls if call != "log"] == ["start", "config", "finish"]
    assert recorder.config["train.max_steps"] == 18
    assert all(isinstance(value, str | int | float) for value in recorder.config.values())
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["train"]["report_to"][-1] == "recorder"
    assert capsys.readouterr().err.count("the tracker broke") == len(broken)
    assert broken[2].calls == ["start", "config", "log", "finish"]
    assert not trainer.world.accelerator.trackers


def test_what_the_setting_takes(monkeypatch):
    monkeypatch.setitem(tracking.LOGGER_TYPE_TO_CLASS, "recorder", Recorder)
    assert chosen_trackers(kglink.TrainingArguments().report_to) == ["wandb"]
    assert chosen_trackers("none") == chosen_trackers([]) == []
    assert chosen_trackers(["recorder", LoggerType.TENSORBOARD, "tensorboard"]) == ["recorder", "tensorboard"]
    assert {"wandb", "tensorboard"} <= set(chosen_trackers("all"))


@pytest.mark.parametrize(
    ("report_to", "message"),
    [
        ("tensorbord", "Did you mean 'tensorboard'"),
        (["wandb", "tensorboard"], "pip install tensorboard"),
        (Recorder, "unknown tracker"),
        (GeneralTracker(_blank=True), "needs a `name`"),
    ],
)
def test_a_tracker_that_cannot_work_is_refused(report_to, message, monkeypatch):
    monkeypatch.setattr(tracking, "_available_trackers", [LoggerType.WANDB])
    with pytest.raises(InputError, match=f"^report_to: .*{message}"):
        kglink.TrainingArguments(report_to=report_to)


def test_a_wrong_name_is_refused_before_overwrite_deletes(runs, tmp_path):
    runs.crash(tmp_path, 2)
    before = history(tmp_path)
    job = Job(runs.command(tmp_path, "train.report_to=wanb", "--overwrite")).wait()
    assert job.codes == [2] and "train.report_to: unknown tracker 'wanb'. Did you mean 'wandb'" in job.errors
    assert history(tmp_path) == before != []
