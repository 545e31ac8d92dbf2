import errno
import fcntl
import shutil
import signal

import pytest

from kglink import InputError, World
from kglink.training.run.folder import RunFolder
from tests.faults import assert_same_run, fault, faults, history, snapshot
from tests.jobs import Job, wait_until


def test_overwrite_replaces_the_run_and_nothing_else(runs, tmp_path):
    run = shutil.copytree(runs.finished, tmp_path / "run")
    (run / "notes.txt").write_text("mine")
    assert Job(runs.command(run, "dim=8")).wait().codes == [2]
    assert Job(runs.command(run, "dim=8", "train.max_steps=2", "--overwrite")).wait().codes == [0]
    assert [line["step"] for line in history(run)] == [1, 2]
    assert (run / "notes.txt").read_text() == "mine"


def test_restarts_overwrite_once(runs, tmp_path):
    """The first attempt dies before it deletes the old run, and the second after it has saved."""
    run = tmp_path / "run"
    runs.crash(run, 4, "dim=8")
    kills = faults(*({"what": "SIGKILL", "step": 7 * attempt, "attempt": attempt} for attempt in (0, 1)))
    job = Job(runs.command(run, kills, "--overwrite"), 2).wait()
    assert job.codes[0] == job.restart().wait().codes[0] == -signal.SIGKILL
    assert job.restart().wait().codes == [0, 0]
    assert "from step 6" in job.errors
    assert_same_run(run, runs.finished, 1e-3)


def test_two_jobs_cannot_share_a_folder(runs, tmp_path):
    first = Job(runs.command(tmp_path, fault("stall", 4)))
    try:
        wait_until(lambda: "stalled" in first.errors)
        before = snapshot(tmp_path)
        second = Job(runs.command(tmp_path, "--overwrite"), 2).wait(signal_the_rest=None)
        assert second.codes == [2, 2]
        assert second.errors.count("error: output: another job is training in") == 1
        assert snapshot(tmp_path) == before
    finally:
        first.signal(signal.SIGKILL)
        first.wait()
    assert runs.trainer(tmp_path).train()["train"]["resumed_from"] == 3


def test_machines_must_share_the_folder(runs, tmp_path):
    apart = f"callbacks=[{{kind: 'tests.faults:OwnFolder', base: '{tmp_path}'}}]"
    job = Job(runs.command("run", apart), 2).wait(signal_the_rest=None)
    assert job.codes == [2, 2] and job.errors.count("one folder that all machines share") == 1


def test_a_finished_run_without_checkpoints_is_kept(runs, tmp_path):
    run = shutil.copytree(runs.finished, tmp_path / "run")
    shutil.rmtree(run / "checkpoints")
    before = snapshot(run)
    with pytest.raises(InputError, match="finished run without checkpoints; --overwrite"):
        runs.trainer(run).train()
    assert snapshot(run) == before


@pytest.mark.parametrize("name", ["config.yaml", "checkpoints/epoch-3.pt", "model/weights.bin"])
def test_a_folder_of_something_else_is_refused(name, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="is no run folder"), RunFolder(tmp_path, World()).claimed():
        pass
    with pytest.raises(InputError, match="is a file"), RunFolder(tmp_path / name, World()).claimed():
        pass


def test_a_file_system_without_locks_gets_a_warning(tmp_path, monkeypatch, capsys):
    def unsupported(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "lockf", unsupported)
    with RunFolder(tmp_path, World()).claimed():
        assert "cannot be locked (No locks available)" in capsys.readouterr().err
