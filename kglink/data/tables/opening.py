"""Opening a source by its kind, and telling whether it has changed."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa

from kglink.data.tables.format import FileType, Kind, Request, TableFormat
from kglink.data.tables.readers.columnar import open_memory, open_parquet
from kglink.data.tables.readers.delimited import open_delimited
from kglink.data.tables.readers.excel import open_excel
from kglink.data.tables.readers.jsonl import open_jsonl
from kglink.data.tables.source_files import find_files, is_files, open_file, reading, suffix
from kglink.data.tables.table import Part, Table
from kglink.errors import InputError
from kglink.support.hashing import digest

READERS = {"delimited": open_delimited, "jsonl": open_jsonl, "parquet": open_parquet, "xlsx": open_excel}
SUFFIXES: dict[str, FileType] = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".nt": "ntriples",
    ".parquet": "parquet",
    ".xlsx": "xlsx",
}
UNSUPPORTED = {".xls", ".ods", ".zip", ".zst", ".ttl", ".rdf", ".owl", ".xml", ".nq"}
STATEMENT = re.compile(
    rb"(?:#.*\n\s*)*+(?:<\w+:[^>\s]*>|_:\S+)\s+<\w+:[^>\s]*>\s+[<_\"].*\.\s*$", re.MULTILINE
)
# A smaller file is known by its bytes, so that a copy is the same file. A larger one would delay every start.
HASHED_BYTES = 256 << 20


def open_table(
    source: Any,
    format: TableFormat | None = None,
    *,
    expect: Iterable[str] = (),
    kind: Kind = "triples",
    key: str = "",
) -> Table:
    """Open a path, a glob, a list of them, a DataFrame, an Arrow table, a Dataset or an IterableDataset.

    `expect` has the column names that the caller will ask for, and `kind` says what the rows are; both help
    to find the header. `key` is the dotted config key that holds `format`, for messages.
    """
    request = Request(format or TableFormat(), tuple(map(str, expect)), kind, key)
    if not is_files(source):
        part = open_memory(source, request)
        return Table(part.name, [part], request)
    parts = [_open_file(path, request) for path in find_files(source, key)]
    more = f" and {len(parts) - 1} more" if len(parts) > 1 else ""
    return Table(parts[0].name + more, parts, request)


def _open_file(path: Path, request: Request) -> Part:
    type = request.format.type or _find_type(path, request)
    if type == "ntriples":
        from kglink.data.tables.readers.ntriples import open_ntriples  # rdflib is slow to import

        return open_ntriples(path, request)
    return READERS[type](path, request)


def _find_type(path: Path, request: Request) -> FileType:
    """By the first bytes where they tell, and else by the name."""
    if suffix(path) in UNSUPPORTED:
        raise InputError(
            f"{path}: {suffix(path)} files cannot be read. Save it as TSV, CSV, JSON Lines, Parquet, xlsx or "
            f"N-Triples; if it is one of these, set {request.setting('type')}."
        )
    with open_file(path) as file:
        start = file.read(4096)
    if start.startswith(b"PAR1\x15"):
        return "parquet"
    if start.startswith(b"PK\x03\x04"):
        return "xlsx"
    if request.format.delimiter:
        return "delimited"
    # Without its zero bytes and byte-order mark, ASCII looks the same in every encoding.
    start = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    if re.match(rb'(\[\s*)?\{\s*"[^"]*"\s*:', start):
        return "jsonl"
    if STATEMENT.match(start):
        return "ntriples"
    return SUFFIXES.get(suffix(path), "delimited")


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
