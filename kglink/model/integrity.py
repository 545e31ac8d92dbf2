"""Making sure that a saved model's files are the ones that were written, and that they lie in its folder."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kglink.distributed.checksums import checksums
from kglink.distributed.world import World
from kglink.errors import InputError, KglinkError
from kglink.support.hashing import digest

CONFIG = "config.json"
PARTS = ("model.safetensors", "tables", "encoders", "catalogue", "graph", "second_stage")


def model_checksums(folder: Path, config: Mapping[str, Any], world: World) -> dict[str, Any]:
    """The `checksums` of a config. Collective.

    That of the config itself leaves out the kinds of its parts, so that a class can be renamed.
    """
    values = json.dumps({key: value for key, value in config.items() if key != "checksums"})
    settings = json.loads(values, object_hook=lambda part: dict(sorted((part | {"kind": None}).items())))
    return {CONFIG: digest(settings)} | checksums(folder, model_files(folder), world)


def check_files(folder: Path, config: Mapping[str, Any], world: World) -> None:
    """Collective. Format 1 has no checksums, so there only the readers of its files notice damage."""
    if config["format_version"] == 1 and "checksums" not in config:
        model_files(folder)
        return
    with reading(folder / CONFIG):
        saved, found = dict(config["checksums"]), model_checksums(folder, config, world)
    for name, checksum in saved.items():
        if found.get(name) != checksum:
            raise InputError(f"{folder / name} is missing or damaged: it is not the file that was saved")


def check_inside(folder: Path, path: Path) -> None:
    """A link must stay in the folder. In the Hub's cache every file is a link, to the cache's `blobs`."""
    if path.is_symlink():
        homes = [folder := folder.resolve()]
        if snapshots := next((above for above in folder.parents[:2] if above.name == "snapshots"), None):
            homes += [above / "blobs" for above in snapshots.parents[:2]]
        if path.is_dir() or not any(map(Path(os.path.realpath(path)).is_relative_to, homes)):
            raise InputError(
                f"{path} is a link, and loading follows none that leads out of the model's folder or to "
                "another folder. If you trust it, load a copy that has the files themselves (cp -rL)."
            )
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is damaged: it is not a plain file")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Blame `path` for what fails within. Libraries raise all kinds of errors on a damaged file."""
    try:
        yield
    except (KglinkError, MemoryError):
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:200]
        raise InputError(f"{path} is missing or damaged ({type(error).__name__}: {reason})") from error


def model_files(folder: Path) -> list[Path]:
    """All that loading may read. What else lies in the folder, such as the model card, is its owner's."""
    files, waiting = [], [folder / part for part in PARTS]
    while waiting:
        with reading(path := waiting.pop()):
            check_inside(folder, path)
            if path.is_dir():
                waiting += path.iterdir()
            else:
                files.append(path)
    return files
