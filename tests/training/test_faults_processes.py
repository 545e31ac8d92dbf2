"""Signals, kills and errors, in real processes."""

import os
import shutil
import signal
import subprocess
import sys

import pytest
from torch.utils.data import DataLoader

from kglink.distributed.signals import ignore_signals, started_safely
from kglink.support.files import read_json
from tests.faults import assert_same_run, checkpoints, fault, faults, history
from tests.jobs import TIMEOUT, Job
from tests.launch import environment, launch

WORKERS = "train.workers=2"


@pytest.mark.parametrize(
    ("processes", "saved", "overrides"),
    [
        pytest.param(1, 5, [fault("SIGINT", 4)], id="Ctrl-C"),
        pytest.param(2, 5, [fault("SIGTERM", 4, rank=1)], id="one of two processes"),
        pytest.param(1, 9, [fault("SIGINT with workers", 8), WORKERS], id="Ctrl-C with workers"),
        pytest.param(2, 9, [fault("SIGTERM with workers", 8), WORKERS], id="SIGTERM with workers"),
        pytest.param(2, 7, [fault("SIGTERM", 7, rank=1, inside="evaluate")], id="validation"),
        pytest.param(2, 5, [fault("SIGINT", 5, inside="write_lists")], id="mining"),
        pytest.param(1, 4, [fault("SIGTERM", 3, writing="partial-step")], id="a save"),
        pytest.param(2, 18, [fault("SIGTERM", 18, rank=1, inside="conclude")], id="the final evaluation"),
    ],
)
def test_a_signal_saves_and_stops(processes, saved, overrides, runs, tmp_path):
    job = Job(runs.command(tmp_path, *overrides), processes).wait(signal_the_rest=None)
    assert job.codes == [130] * processes, job.errors
    assert job.errors.endswith(f"stopped and saved at step {saved}; the same command resumes\n")
    assert job.errors.count("stopped") == 1 and "Traceback" not in job.errors
    assert runs.trainer(tmp_path).train()["train"]["resumed_from"] == saved
    assert_same_run(tmp_path, runs.finished, 0 if processes == 1 else 1e-3)


def test_a_signal_after_the_last_evaluation_lets_the_run_finish(runs, tmp_path):
    job = Job(runs.command(tmp_path, fault("SIGTERM", 18, inside="_calibrate"))).wait()
    assert job.codes == [0] and "calibration failed" not in job.errors
    assert_same_run(tmp_path, runs.finished)


@pytest.mark.parametrize(
    ("processes", "moment", "line"),
    [
        (1, fault("SIGINT", 0), "stopped by a signal"),
        (2, fault("SIGTERM", 0, rank=1), "stopped by a signal"),
        (2, fault("SIGTERM", 0, inside="sanity_check"), "stopped before the first step"),
    ],
)
def test_a_signal_during_start_up_leaves_nothing_in_the_way(processes, moment, line, runs, tmp_path):
    job = Job(runs.command(tmp_path, moment), processes).wait()
    assert 130 in job.codes and job.errors.count(line) == 1
    assert "error" not in job.errors and "Traceback" not in job.errors
    assert not checkpoints(tmp_path)


def test_a_second_ctrl_c_does_not_wait(runs, tmp_path):
    twice = {"what": "SIGINT", "step": 4}
    assert Job(runs.command(tmp_path, faults(twice, twice))).wait().codes == [130]
    assert checkpoints(tmp_path)[-1].name == "step-000000003"


@pytest.mark.parametrize(
    ("code", "message", "overrides"),
    [
        (1, "the callback broke", [fault("error", 4, rank=1), WORKERS]),
        (1, "the encoder broke", ["entities.author.encoders.1.fail_on=1"]),
        (2, "error: the callback was given something wrong", [fault("input", 4)]),
        (2, "nowhere.csv", ["pairs.wrote.train=nowhere.csv"]),
        (1, "error: cannot write", [fault("full disk", 3, inside="publish")]),
        (1, "the loss or its gradient is not finite", ["train.learning_rate=1e30"]),
    ],
)
def test_an_error_ends_all_processes_and_is_shown_once(code, message, overrides, runs, tmp_path):
    job = Job(runs.command(tmp_path, *overrides), 2).wait(signal_the_rest=None)
    assert code in job.codes and all(job.codes)
    assert job.errors.count(message) == 1, job.errors
    assert job.errors.count("Traceback") == ("broke" in message)
    assert "lost contact" not in job.errors


def test_a_process_that_cannot_notice_the_error_ends_too(runs, tmp_path):
    """As under NCCL, where a collective waits for a peer that is gone."""
    moments = faults({"what": "stall", "step": 2}, {"what": "error", "step": 2, "rank": 1})
    job = Job(runs.command(tmp_path, moments), 2).wait(signal_the_rest=None)
    assert job.codes == [1, 1] and job.errors.count("the callback broke") == 1


def test_bad_input_in_a_worker_is_one_line(runs, tmp_path):
    rows = "a1,led,p1,1\n" * 200_000  # The bad one comes after those that are read at the start.
    (stream := tmp_path / "stream.csv").write_text(f"head,relation,tail,weight\n{rows}a1,led,nobody,1\n")
    settings = ["streaming=true", "relations=[led, helped]", f"train='{stream}'"]
    overrides = ["train.negatives.hard=0", "train.max_steps=null", "train.batch_size=50000", WORKERS]
    job = Job(runs.command(tmp_path / "run", *(f"pairs.wrote.{s}" for s in settings), *overrides)).wait()
    assert job.codes == [2] and "Traceback" not in job.errors, job.errors
    assert "nobody" in job.errors.splitlines()[-1]
    assert (tmp_path / "run" / "history.jsonl").exists()


def test_python_can_exit_while_workers_are_alive():
    """It terminates them and waits. They are alive if an uncaught error's traceback holds their loader."""
    program = """
from torch.utils.data import DataLoader
from kglink.distributed.signals import ignore_signals
batches = iter(DataLoader(range(99), num_workers=1, worker_init_fn=ignore_signals))
print(int(next(batches)))
"""
    arguments = {"env": environment(), "timeout": TIMEOUT, "capture_output": True, "text": True}
    assert subprocess.run([sys.executable, "-c", program], check=True, **arguments).stdout == "0\n"


def test_a_worker_survives_a_signal_that_comes_as_it_starts():
    def signalled_first(worker):
        os.kill(os.getpid(), signal.SIGTERM)
        ignore_signals(worker)

    options = {"num_workers": 1, "worker_init_fn": signalled_first, "multiprocessing_context": "fork"}
    assert list(started_safely(DataLoader(range(3), batch_size=None, **options))) == [0, 1, 2]


def test_a_kill_is_reported_by_the_survivor(runs, tmp_path):
    job = Job(runs.command(tmp_path, fault("SIGKILL", 4, rank=1), WORKERS), 2).wait()
    assert job.codes == [1, -signal.SIGKILL]
    assert job.errors.count("error: lost contact with another process") == 1


def test_a_slow_save_outlasts_the_timeout_and_a_stuck_step_does_not(runs, tmp_path, monkeypatch):
    monkeypatch.setenv("KGLINK_TIMEOUT", "4")
    slow = {"what": "slow", "step": 1, "inside": "save_tensors"}
    stuck = {"what": "stall", "step": 4, "rank": 1, "inside": "reduce"}
    job = Job(runs.command(tmp_path, faults(slow, stuck)), 2).wait(signal.SIGKILL)
    assert job.codes[0] == 1 and len(history(tmp_path)) == 4, job.errors
    assert "error: another process did not answer in time, which KGLINK_TIMEOUT sets" in job.errors


def test_the_launcher_restarts_a_killed_job_and_passes_on_a_signal(runs, tmp_path):
    moments = faults(
        {"what": "SIGKILL", "step": 5, "rank": 1, "attempt": 0},
        {"what": "error", "step": 8, "rank": 1, "attempt": 1},
        {"what": "launcher", "step": 11, "attempt": 2},
    )
    command = ["-m", "kglink", *runs.command(tmp_path, moments, "--overwrite")]
    result = launch(command, 2, options=["--max_restarts", "2"], check=False, fresh=True)
    assert result.returncode == 128 + signal.SIGTERM, result.stderr
    for line in ("from step 3", "the callback broke", "from step 6", "stopped and saved at step 12"):
        assert result.stderr.count(line) == 1, result.stderr
    assert len(history(tmp_path)) == 11
    runs.trainer(tmp_path).train()
    assert_same_run(tmp_path, runs.finished, 1e-3)


@pytest.mark.parametrize("inside", ["save_model", "finish", "write_report"])
def test_after_a_kill_the_metrics_are_those_of_the_model(inside, runs, tmp_path):
    run = shutil.copytree(runs.finished, tmp_path / "run")
    kill = fault("SIGKILL", 0, inside=inside)
    assert Job(runs.command(run, "metrics=[tests.faults:Top2]", kill)).wait().codes == [-signal.SIGKILL]

    def of_model():
        return read_json(run / "model" / "config.json")["records"]["metrics"]["test"]

    if (run / "metrics.json").exists():
        assert read_json(run / "metrics.json")["test"] == of_model()
    assert (
        runs.trainer(run).train()["test"] == of_model() == read_json(runs.finished / "metrics.json")["test"]
    )
    assert (run / "report.html").exists()
