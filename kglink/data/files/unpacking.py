"""The bytes of a file that may be compressed, and the contents of an archive."""

import os
import re
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from xopen import xopen

from kglink.errors import InputError, KglinkError
from kglink.support.files import build_once, cache_root
from kglink.support.hashing import digest

ARCHIVE = re.compile(r"(?i).*\.(zip|tgz|tar(\.(gz|bz2|xz|zst))?)")


@contextmanager
def reading(path: Path, kind: str = "") -> Iterator[None]:
    """Turn a failure to read `path`, such as a download that was cut short, into a message that names it."""
    try:
        yield
    except KglinkError:
        raise
    except Exception as error:  # Each decompressor and each parser has errors of its own.
        problem = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {path}{kind and f' as {kind}'}: {problem}") from error


@contextmanager
def open_file(path: Path, kind: str = "") -> Iterator[IO[Any]]:
    """A file's bytes, decompressed. `kind` is what they are then parsed as, for messages."""
    # A file that has no name is judged by its bytes. Browsers decompress a download and keep its `.gz`.
    with (
        reading(path, kind),
        path.open("rb") as named,
        os.fdopen(named.fileno(), "rb", closefd=False) as unnamed,
        xopen(unnamed, "rb", threads=0) as file,
    ):
        yield file


def suffix(path: Path) -> str:
    """`.csv` for `a.CSV` and for `a.csv.gz`."""
    return Path(re.sub(r"\.(gz|bz2|xz|zstd?)$", "", path.name.lower())).suffix


def unpacked(path: Path) -> Path:
    """`path`, with an archive in it replaced by a folder in the cache that has the archive's contents."""
    for archive in (path, *path.parents):
        if ARCHIVE.fullmatch(archive.name) and archive.is_file():
            status = archive.stat()
            key = digest(archive.name, archive.resolve(), status.st_size, status.st_ctime_ns)
            folder = build_once(cache_root() / "unpacked" / key, partial(_unpack, archive))
            return folder / path.relative_to(archive.parent)
    return path


def _unpack(archive: Path, folder: Path) -> None:
    """Both libraries keep every file inside the folder."""
    (folder := folder / archive.name).mkdir()
    with open_file(archive, "an archive") as file:
        if archive.suffix.lower() == ".zip":
            zipfile.ZipFile(file).extractall(folder)
        else:
            tarfile.TarFile.open(fileobj=file, mode="r|").extractall(folder, filter="data")
            while file.read(1 << 20):  # A checksum follows the last file.
                pass
