"""The files of a path, a glob or a list of them."""

import glob
import os
from pathlib import Path
from typing import Any

from kglink.data.files.folders import entries, parts_of
from kglink.data.files.unpacking import reading, unpacked
from kglink.errors import InputError, suggest


def is_files(source: Any) -> bool:
    return isinstance(source, str | os.PathLike | list | tuple)


def find_files(source: Any, key: str = "") -> list[Path]:
    """The files of a path, a glob or a list of them. A name that exists as it stands is no glob."""
    lead = f"{key}: " if key else ""
    patterns = source if isinstance(source, list | tuple) else [source]
    if not patterns or not all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        raise InputError(f"{lead}expected a file name or a list of file names. Put rows in a DataFrame.")
    return [path for pattern in patterns for path in _expand(Path(pattern), lead)]


def _expand(path: Path, lead: str) -> list[Path]:
    with reading(path):
        path = unpacked(path.expanduser())
        if path.is_file():
            return [path]
        if path.is_dir() and (parts := parts_of(path)):
            return parts
        if path.exists():
            held = ", ".join(entry.name for entry in entries(path)[:8]) if path.is_dir() else ""
            hint = f" It holds {held}. Add a name or a glob after its own." if held else ""
            raise InputError(f"{lead}{path} is not a regular file, or a folder of one table's parts.{hint}")
        # The folders that exist are literal too, whatever characters their names have.
        folder = next((parent for parent in path.parents if parent.is_dir()), Path())
        names = glob.glob(str(path.relative_to(folder)), root_dir=folder, recursive=True)  # noqa: PTH207
        if files := sorted(folder / name for name in names if (folder / name).is_file()):
            return [part for file in files for part in _expand(file, lead)]
        missing = path.relative_to(folder).parts[0]
        hint = suggest(missing, sorted(child.name for child in folder.iterdir()))
    raise InputError(f"{lead}no file {path}. {hint}")
