"""Writing files and folders so that a reader finds either the whole of one or nothing."""

import gc
import json
import os
import re
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from filelock import FileLock

from kglink.errors import KglinkError
from kglink.support.console import warn

SIZES = "complete.json"
_temporary: list[Path] = []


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
    except Exception as error:
        # Libraries in Rust, such as tokenizers, raise a bare Exception with the system's error number.
        if type(error) is Exception and (number := re.search(r"\(os error (\d+)\)", str(error))):
            raise KglinkError(f"cannot write {path}: {os.strerror(int(number[1]))}") from error
        raise


@contextmanager
def atomic(path: Path, partial_name: str = "", is_main: bool = True) -> Iterator[Path]:
    """Where to write a file or a folder, which takes the place of `path` when the block ends without error.

    Several processes may fill one folder. The one that `is_main` makes it, and leaves the block only after
    the others have written their parts.
    """
    partial = path.with_name(partial_name or f"{path.name}.partial")
    with writing(path):
        if not is_main:
            yield partial
            return
        discard(partial)  # A kill may have left it.
        with temporary(partial):
            yield partial
            # Without this, a power cut could leave a file with its name and size but not its content.
            for entry in [*partial.rglob("*"), partial]:
                sync(entry)
            if partial.is_dir():
                _replace_folder(partial, path)
            else:
                partial.replace(path)


@contextmanager
def temporary(path: Path) -> Iterator[None]:
    """Whatever is at `path` is removed when the block ends, or by `discard_temporary`."""
    _temporary.append(path)
    try:
        yield
    finally:
        discard(path)
        _temporary.remove(path)


def discard_temporary() -> None:
    """For a process that is about to end at once, without leaving its blocks or running exit handlers.

    Libraries make temporary folders too, so those are found by their class.
    """
    folders = [item for item in gc.get_objects() if type(item) is TemporaryDirectory]
    for path in [*_temporary, *(Path(folder.name) for folder in folders if hasattr(folder, "name"))]:
        discard(path)


def discard(path: Path) -> None:
    """Remove a file or a folder, as far as that is possible."""
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def checksum_of(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            checksum = zlib.crc32(block, checksum)
    return checksum


def create_array(path: Path, dtype: type, shape: tuple[int, ...]) -> np.memmap:
    """A new `.npy` file, mapped for writing.

    Its space is taken now, when a full disk is an `OSError`. At a write to the map it would be a SIGBUS.
    """
    array = np.lib.format.open_memmap(path, "w+", dtype, shape)
    if hasattr(os, "posix_fallocate"):
        with path.open("r+b") as file:
            os.posix_fallocate(file.fileno(), 0, path.stat().st_size)
    return array


def write_text(path: Path, text: str) -> None:
    """Replace `path` in one step."""
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def _replace_folder(new: Path, folder: Path) -> None:
    """Put the folder `new` in the place of `folder`. Entries of the old one that `new` lacks are kept.

    That takes two renames. If a kill comes between them, `current_folder` still finds the old one.
    """
    if folder.exists():
        _finish_replacing(folder)  # An earlier call may have been killed.
        folder.rename(set_aside(folder))
    new.rename(folder)
    sync(folder.parent)
    _finish_replacing(folder)


def current_folder(folder: Path) -> Path:
    """Where to read a folder that `atomic` writes."""
    return folder if folder.exists() or not set_aside(folder).exists() else set_aside(folder)


def set_aside(folder: Path) -> Path:
    """Where `folder` is while it is being replaced. Not `.old`, which could be someone's own copy."""
    return folder.parent / f".{folder.name}.replaced"


def _finish_replacing(folder: Path) -> None:
    if (old := set_aside(folder)).exists():
        for entry in list(old.iterdir()):
            if not (folder / entry.name).exists():
                entry.rename(folder / entry.name)
        shutil.rmtree(old)


def _is_complete(folder: Path) -> bool:
    """Whether `build_once` finished `folder`, and its files still have their sizes."""
    try:
        return all((folder / name).stat().st_size == size for name, size in read_json(folder / SIZES).items())
    except (OSError, ValueError, AttributeError):
        return False


def build_once(folder: Path, build: Callable[[Path], None]) -> Path:
    """Return `folder`, which `build` fills if it is not there. One process builds while the others wait."""
    if _is_complete(folder):
        return folder
    with writing(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(folder.name + ".lock")):
            if not _is_complete(folder):
                _build(folder, build)
    return folder


def _build(folder: Path, build: Callable[[Path], None]) -> None:
    for leftover in (folder, folder.with_name(f"{folder.name}.partial")):
        if leftover.exists():
            warn(f"the cache {leftover} is incomplete; building it again")
            shutil.rmtree(leftover)
    with atomic(folder) as partial:
        partial.mkdir()
        build(partial)
        files = [path for path in partial.rglob("*") if path.is_file()]
        write_json(partial / SIZES, {str(path.relative_to(partial)): path.stat().st_size for path in files})
