"""What a source is made of, and whether it has changed."""

import glob
import hashlib
import os
from pathlib import Path
from typing import Any

import pyarrow as pa

from kglink.data.tables.compression import reading
from kglink.data.tables.format import Request, TableFormat
from kglink.data.tables.readers.in_memory import open_memory
from kglink.errors import InputError, suggest
from kglink.support.hashing import digest

# A smaller file is known by its bytes, so that a copy is the same file. A larger one would delay every start.
HASHED_BYTES = 256 << 20


def is_files(source: Any) -> bool:
    return isinstance(source, str | os.PathLike | list | tuple)


def find_files(source: Any, key: str = "") -> list[Path]:
    """The files of a path, a glob or a list of them. A file that exists under the very name is no glob."""
    lead = f"{key}: " if key else ""
    patterns = source if isinstance(source, list | tuple) else [source]
    if not patterns or not all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        raise InputError(f"{lead}expected a file name or a list of file names. Put rows in a DataFrame.")
    return [path for pattern in patterns for path in _expand(Path(pattern), lead)]


def _expand(path: Path, lead: str) -> list[Path]:
    with reading(path):
        path = path.expanduser()
        if path.is_file():
            return [path]
        if path.exists():
            raise InputError(
                f"{lead}{path} is not a regular file. A glob such as {path / '*.tsv'} reads several."
            )
        # The folders that exist are literal too, whatever characters their names have.
        folder = next((parent for parent in path.parents if parent.is_dir()), Path())
        names = glob.glob(str(path.relative_to(folder)), root_dir=folder, recursive=True)  # noqa: PTH207
        if files := sorted(folder / name for name in names if (folder / name).is_file()):
            return files
        missing = path.relative_to(folder).parts[0]
        hint = suggest(missing, sorted(child.name for child in folder.iterdir()))
    raise InputError(f"{lead}no file {path}. {hint}")


def fingerprint(source: Any, format: TableFormat | None = None) -> str:
    """A name that changes when the source or its format does. No file is parsed."""
    format = format or TableFormat()
    content = [_of_file(path) for path in find_files(source)] if is_files(source) else _of_memory(source)
    return digest(content, format.model_dump(exclude_none=True))


def _of_file(path: Path) -> list[object]:
    with reading(path), path.open("rb") as file:
        status = path.stat()
        if status.st_size > HASHED_BYTES:
            return [path.resolve(), status.st_size, status.st_mtime_ns]
        return [path.name, hashlib.file_digest(file, "sha256").hexdigest()]


def _of_memory(source: Any) -> list[object]:
    part = open_memory(source, Request(TableFormat()))
    hashed = hashlib.sha256()
    for rows in part.read(part.columns):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, rows.table.schema) as writer:
            writer.write_table(rows.table)
        hashed.update(sink.getvalue())
    return [part.columns, hashed.hexdigest()]
