"""Opening a source by its kind, and telling whether it has changed."""

import hashlib
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from kglink.data.files.finding import find_files, is_files
from kglink.data.files.foreign import foreign_format
from kglink.data.files.unpacking import open_file, reading, suffix
from kglink.data.tables.format import FileType, Kind, Request, TableFormat
from kglink.data.tables.readers.columnar import open_arrow, open_memory, open_parquet
from kglink.data.tables.readers.delimited import open_delimited
from kglink.data.tables.readers.excel import open_excel
from kglink.data.tables.readers.json_rows import open_json
from kglink.data.tables.readers.rdf import open_rdf
from kglink.data.tables.table import EmptyError, Part, Table
from kglink.errors import InputError
from kglink.support.hashing import digest

STATEMENT = rb"(?:#.*\n\s*)*+(?:<\w+:[^>\s]*>|_:\S+)\s+<\w+:[^>\s]*>\s+[<_\"].*\.\s*(#|\n|$)"
JSON = rb'[\[\s]*\{\s*"[^"]*"\s*:|\[[\[\s]*("[^"]*"|-?[\d.]+)\s*,(?!.*\]\t)'
# For each type: its reader, its suffixes, and a pattern for its first bytes.
TYPES: dict[FileType, tuple[Callable[[Path, Request], Part], str, bytes]] = {
    "parquet": (open_parquet, ".parquet", rb"PAR1\x15"),
    "arrow": (open_arrow, ".arrow .feather", rb"ARROW1\0|\xff{4}"),
    "xlsx": (open_excel, ".xlsx", rb"PK\x03\x04"),
    "turtle": (
        partial(open_rdf, is_turtle=True),
        ".ttl .trig",
        rb"(?i)(?:#.*\n\s*)*+@?(prefix +\S*:|base) *<",
    ),
    "ntriples": (open_rdf, ".nt .nq", STATEMENT),
    "jsonl": (open_json, ".jsonl .ndjson .json", JSON),
    "delimited": (open_delimited, "", rb""),
}
# A smaller file is known by its bytes, so that a copy is the same file. A larger one would delay every start.
HASHED_BYTES = 256 << 20


def open_table(
    source: Any,
    format: TableFormat | None = None,
    *,
    expect: Iterable[str] = (),
    kind: Kind = "triples",
    key: str = "",
    streaming: bool = False,
) -> Table:
    """Open a path, a glob, a list of them, a DataFrame, an Arrow table, a Dataset or an IterableDataset.

    `expect` has the column names that the caller will ask for, and `kind` says what the rows are; both help
    to find the header. `key` is the dotted config key that holds `format`, for messages. With `streaming`,
    a file's layout is judged by its start, with no pass over all of it.
    """
    request = Request(format or TableFormat(), tuple(map(str, expect)), kind, key, streaming)
    if not is_files(source):
        part = open_memory(source, request)
        return Table(part.name, [part], request)
    parts: list[Part] = []
    empty = []
    for path in find_files(source, key):
        try:
            parts.append(_open_part(path, request, parts[0] if parts else None))
        except EmptyError as error:
            empty.append(error)
    if not parts:
        raise empty[0]
    parts[0].notes += [f"{error}, so this file is skipped" for error in empty[:3]]
    more = f" and {len(parts) - 1} more" if len(parts) > 1 else ""
    return Table(parts[0].name + more, parts, request)


def _open_part(path: Path, request: Request, first: Part | None) -> Part:
    """A `first` file that has only a header, as Neo4j's may, names the columns of the others."""
    reader = TYPES[_find_type(path, request)][0]
    part = reader(path, request)
    shares_names = first and {*map(str.casefold, first.columns)} & {*map(str.casefold, part.columns)}
    if first and first.has_header and not shares_names and not any(first.read(first.columns)):
        named = request.format.model_copy(update={"header": first.columns})
        part = reader(path, replace(request, format=named))
        first.notes.append(f"{first.name}: has only a header, which names the columns of the other files")
    return part


def _find_type(path: Path, request: Request) -> FileType:
    """By the first bytes where they tell, and else by the name."""
    format = request.format
    with open_file(path) as file:
        start = file.read(4096)
    if not start:
        raise EmptyError(f"{path}: there are no rows")
    if start.startswith(b"version https://git-lfs."):
        raise InputError(f"{path}: this is a Git LFS pointer, not the data. `git lfs pull` fetches the file.")
    if format.type:
        return format.type
    if not (format.delimiter or format.skip) and (problem := foreign_format(start, bool(request.expect))):
        raise InputError(f"{path}: {problem} If it is a table after all, set {request.setting('type')}.")
    binary: list[FileType] = ["parquet", "arrow", "xlsx"]
    found = [type for type in binary if re.match(TYPES[type][2], start)]
    if not format.delimiter:
        # Without its zero bytes and byte-order mark, ASCII looks the same in every encoding.
        text = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
        found += ["turtle"] if suffix(path) in (".ttl", ".trig") else []  # It may begin like N-Triples.
        found += [type for type, (*_, pattern) in TYPES.items() if pattern and re.match(pattern, text)]
        found += [type for type, (_, suffixes, _) in TYPES.items() if suffix(path) in suffixes.split()]
    return found[0] if found else "delimited"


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
