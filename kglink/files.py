"""Writing files and folders so that a reader finds either the whole of one or nothing."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from kglink.console import warn
from kglink.errors import KglinkError

SIZES = "complete.json"


def cache_root() -> Path:
    """Where stores, tokens and frozen vectors are kept. Anything in it can be rebuilt."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kglink"
    return Path(os.environ.get("KGLINK_CACHE") or default)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write under `path`, such as a full disk, into a message that names it."""
    try:
        yield
    except OSError as error:
        raise KglinkError(f"cannot write {path}: {error.strerror or error}") from error


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_text(path: Path, text: str) -> None:
    """Replace `path` in one step."""
    partial = path.with_name(path.name + ".partial")
    with writing(path):
        partial.write_text(text, encoding="utf-8")
        sync(partial)
        partial.replace(path)


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def replace_folder(new: Path, folder: Path) -> None:
    """Put the folder `new` in the place of `folder`. Entries of the old one that `new` lacks are kept."""
    old = folder.with_name(folder.name + ".old")
    with writing(folder):
        if folder.exists():
            shutil.rmtree(old, ignore_errors=True)
            folder.rename(old)
        new.rename(folder)
        for entry in list(old.iterdir()) if old.exists() else ():
            if not (folder / entry.name).exists():
                entry.rename(folder / entry.name)
        sync(folder.parent)
    shutil.rmtree(old, ignore_errors=True)


def is_complete(folder: Path) -> bool:
    """Whether `build_once` finished `folder`, and its files still have their sizes."""
    try:
        return all((folder / name).stat().st_size == size for name, size in read_json(folder / SIZES).items())
    except (OSError, ValueError):
        return False


def build_once(folder: Path, build: Callable[[Path], None]) -> Path:
    """Return `folder`, which `build` fills if it is not there. One process builds while the others wait."""
    if is_complete(folder):
        return folder
    with writing(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(folder.name + ".lock")):
            if not is_complete(folder):
                _build(folder, build)
    return folder


def _build(folder: Path, build: Callable[[Path], None]) -> None:
    partial = folder.with_name(folder.name + ".partial")
    for leftover in (folder, partial):
        if leftover.exists():
            warn(f"the cache {leftover} is incomplete; building it again")
            shutil.rmtree(leftover)
    partial.mkdir()
    try:
        build(partial)
        files = [path for path in partial.rglob("*") if path.is_file()]
        write_json(partial / SIZES, {str(path.relative_to(partial)): path.stat().st_size for path in files})
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
