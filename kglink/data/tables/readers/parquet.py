"""Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from kglink.data.tables.compression import compression
from kglink.data.tables.format import Request
from kglink.data.tables.readers.in_memory import typed_part
from kglink.data.tables.streaming import stream
from kglink.data.tables.table import Part
from kglink.errors import InputError

BATCH_BYTES = 8 << 20
MAX_BATCH_ROWS = 1 << 17


def open_parquet(path: Path, request: Request) -> Part:
    import pyarrow.parquet as pq

    with _parsing(path), path.open("rb") as file:
        if compression(path):
            raise ValueError("unpack it first; Parquet has its own compression")
        opened = pq.ParquetFile(file)
        schema, metadata = opened.schema_arrow, opened.metadata
        size = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
        rows = min(MAX_BATCH_ROWS, BATCH_BYTES * metadata.num_rows // max(size, 1) + 1)
        # pandas saves the row labels of a filtered frame under such a name.
        names = [name for name in schema.names if not name.startswith("__index_level_")]

    def tables(columns: list[str]) -> Iterator[pa.Table]:
        from datasets.packaged_modules.parquet.parquet import Parquet

        with _parsing(path):
            yield from stream(Parquet, path, rows, columns=columns, batch_size=rows)

    return typed_part(str(path), names, tables, request)


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, TypeError) as error:
        raise InputError(f"cannot read {path} as Parquet: {error}") from error
