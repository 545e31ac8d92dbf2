"""Opening a file that may be compressed, whatever its name says."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from kglink.errors import InputError

SIGNATURES = {".gz": rb"\x1f\x8b", ".bz2": rb"BZh[1-9]1AY&SY", ".xz": rb"\xfd7zXZ\x00"}
OPENERS: dict[str, Callable[..., IO[Any]]] = {"": open, ".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read `path`, such as a download that was cut short, into a message that names it."""
    try:
        yield
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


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
