"""Telling what kind of file a source is, and opening it."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from kglink.data.tables.compression import open_file, suffix
from kglink.data.tables.format import FileType, Kind, Request, TableFormat
from kglink.data.tables.readers.delimited import open_delimited
from kglink.data.tables.readers.excel import open_excel
from kglink.data.tables.readers.in_memory import open_memory
from kglink.data.tables.readers.jsonl import open_jsonl
from kglink.data.tables.readers.parquet import open_parquet
from kglink.data.tables.source_files import find_files, is_files
from kglink.data.tables.table import Part, Table
from kglink.errors import InputError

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
    match request.format.type or _find_type(path, request):
        case "parquet":
            return open_parquet(path, request)
        case "xlsx":
            return open_excel(path, request)
        case "jsonl":
            return open_jsonl(path, request)
        case "ntriples":
            from kglink.data.tables.readers.ntriples import open_ntriples  # rdflib is slow to import

            return open_ntriples(path, request)
        case _:
            return open_delimited(path, request)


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
