"""Finding a source's files and reading their bytes, which may be compressed whatever the name says."""

import bz2
import glob
import gzip
import lzma
import os
import re
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import pyarrow as pa

from kglink.errors import InputError, suggest
from kglink.support.files import writing

SIGNATURES = {".gz": rb"\x1f\x8b", ".bz2": rb"BZh[1-9]1AY&SY", ".xz": rb"\xfd7zXZ\x00"}
OPENERS: dict[str, Callable[..., IO[Any]]] = {"": open, ".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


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


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read `path`, such as a download that was cut short, into a message that names it."""
    try:
        yield
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


@contextmanager
def parsing(path: Path, kind: str, *errors: type[Exception]) -> Iterator[None]:
    """Turn the `errors` of a library that parses `path` into a message that names it."""
    try:
        yield
    except InputError:
        raise
    except errors as error:
        raise InputError(f"cannot read {path} as {kind}: {error}") from error


def compression(path: Path) -> str:
    """The suffix that the file's compression usually has; empty if there is none."""
    with path.open("rb") as file:
        start = file.read(10)
    return next((suffix for suffix, signature in SIGNATURES.items() if re.match(signature, start)), "")


@contextmanager
def open_file(path: Path, mode: str = "rb", **options: str) -> Iterator[IO[Any]]:
    with reading(path), OPENERS[compression(path)](path, mode, **options) as file:
        yield file


def suffix(path: Path) -> str:
    """`.csv` for `a.CSV` and for `a.csv.gz`."""
    return (Path(path.stem) if path.suffix.lower() in SIGNATURES else path).suffix.lower()


def stream(builder: type, path: Path, rows: int, **options: Any) -> Iterator[pa.Table]:
    """The tables of `rows` rows that one of the packaged builders makes from a file.

    `load_dataset` would find the same builder, but it reports each use over the network.
    """
    with reading(path), TemporaryDirectory(prefix="kglink-") as folder:
        # `datasets` reads a name as a glob or a URL, so it is given a plain one.
        plain = Path(folder) / "table.txt"
        if compression(path):
            # It could unpack the stream, but would then decode it by the locale, whatever `encoding` says.
            with open_file(path) as packed, writing(plain), plain.open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
        else:
            plain.symlink_to(path.resolve())
        dataset = builder(data_files=str(plain), cache_dir=folder, **options).as_streaming_dataset("train")
        yield from dataset.with_format("arrow").iter(rows)
