import errno
import os
from pathlib import Path

import numpy as np
import pytest

from kglink.errors import KglinkError
from kglink.prediction.pretrained import find_model
from kglink.support.files import atomic, build_once, create_array, current_folder, write_text, writing
from tests.faults import full_disk


class Killed(BaseException):
    pass


def folder_of(path, **files):
    path.mkdir()
    for name, text in files.items():
        (path / name).write_text(text)
    return path


def replace(folder, **files):
    with atomic(folder) as partial:
        folder_of(partial, **files)


def content(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_a_failed_write_keeps_the_old_text(tmp_path):
    write_text(tmp_path / "file", "old")
    with pytest.raises(KglinkError, match=r"cannot write .*file: File too large"), full_disk():
        write_text(tmp_path / "file", "new" * 100)
    assert content(tmp_path) == {"file": "old"}


def test_what_a_kill_left_is_no_part_of_the_next_folder(tmp_path):
    folder_of(tmp_path / "model.partial", stale="half")
    replace(tmp_path / "model", weights="1")
    assert content(tmp_path / "model") == {"weights": "1"}
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_only_the_main_process_publishes_or_removes_a_shared_folder(tmp_path):
    with atomic(tmp_path / "model") as partial:
        folder_of(partial, first="1")
        with atomic(tmp_path / "model", is_main=False) as shared:
            (shared / "second").write_text("2")
        with pytest.raises(Killed), atomic(tmp_path / "model", is_main=False):
            raise Killed
        assert not (tmp_path / "model").exists()
    assert content(tmp_path / "model") == {"first": "1", "second": "2"}


def test_other_errors_are_not_taken_for_a_full_disk(tmp_path):
    with pytest.raises(ValueError, match="os error"), writing(tmp_path):
        raise ValueError("(os error 28)")


@pytest.mark.parametrize("renames", [0, 1, 2])
def test_a_kill_while_a_folder_is_replaced_leaves_a_whole_one(renames, tmp_path, monkeypatch):
    model, rename, done = folder_of(tmp_path / "model", weights="1", notes="mine"), Path.rename, []
    folder_of(tmp_path / "model.old", weights="a backup")
    (tmp_path / "checkpoints").mkdir()

    def rename_until_killed(path, target):
        if len(done) == renames:
            raise Killed
        done.append(rename(path, target))

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Path, "rename", rename_until_killed)
        replace(model, weights="2")
    assert content(current_folder(model))["weights"] == ("2" if renames == 2 else "1")
    assert find_model(tmp_path, {}) == find_model(model, {}) == current_folder(model)

    replace(model, weights="3")
    assert content(model) == {"weights": "3", "notes": "mine"}
    assert content(tmp_path / "model.old") == {"weights": "a backup"}
    assert not list(tmp_path.glob(".*"))


@pytest.mark.skipif(not hasattr(os, "posix_fallocate"), reason="this system cannot reserve space")
def test_a_mapped_array_has_its_space_before_it_is_written(tmp_path, monkeypatch):
    """Writing to a hole in a mapped file on a full disk is a SIGBUS."""
    array = create_array(tmp_path / "array.npy", np.int32, (1000, 1000))
    assert (tmp_path / "array.npy").stat().st_blocks * 512 >= array.nbytes
    array[-1] = 7
    assert np.load(tmp_path / "array.npy").sum() == 7000

    def no_space(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "posix_fallocate", no_space)
    with pytest.raises(KglinkError, match=r"cannot write .*cache: No space left"):
        build_once(tmp_path / "cache", lambda folder: create_array(folder / "array.npy", np.int32, (9,)))
    assert not (tmp_path / "cache.partial").exists()


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "data").write_text("cut"),
        lambda folder: (folder / "data").unlink(),
        lambda folder: (folder / "complete.json").write_text("[]"),
        lambda folder: folder.rename(folder.with_suffix(".partial")),
    ],
)
def test_a_cache_is_built_once_unless_it_is_incomplete(damage, tmp_path, capsys):
    builds = []

    def build(folder):
        builds.append((folder / "data").write_text("whole"))

    damage(build_once(build_once(tmp_path / "cache", build), build))
    assert len(builds) == 1
    assert (build_once(tmp_path / "cache", build) / "data").read_text() == "whole"
    assert len(builds) == 2 and "is incomplete; building it again" in capsys.readouterr().err
