"""Tables whose columns have types already: Parquet and Arrow files, DataFrames and datasets."""

import sys
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kglink.data.files.unpacking import open_file
from kglink.data.tables.cell_types import Kinds
from kglink.data.tables.format import Request
from kglink.data.tables.table import Part, Rows, name_columns
from kglink.errors import InputError

BATCH_ROWS = 1 << 16
PARQUET_BATCH_BYTES = 8 << 20
PARQUET_BATCH_ROWS = 1 << 17


def open_memory(source: Any, request: Request) -> Part:
    name = f"the {type(source).__name__}" + (f" of {request.key}" if request.key else "")
    if _is_a(source, "datasets", "Dataset") or _is_a(source, "datasets", "IterableDataset"):
        dataset = source.with_format("arrow")
        # A dataset that was mapped knows its columns only once it has made some rows.
        names = dataset.column_names or next(dataset.iter(BATCH_ROWS), pa.table({})).column_names
        return _typed_part(name, names, lambda _: dataset.iter(BATCH_ROWS), request, source.features)

    notes: list[str] = []
    table = _from_pandas(source, name, notes) if _is_a(source, "pandas", "DataFrame") else source
    if not isinstance(table, pa.Table):
        raise InputError(f"{name} is no table. Give a path, a DataFrame, an Arrow table or a Dataset.")
    slices = [table.slice(start, BATCH_ROWS) for start in range(0, len(table), BATCH_ROWS)]
    part = _typed_part(name, table.column_names, lambda _: iter(slices), request, _features(table.schema))
    part.notes += notes
    return part


def _typed_part(
    name: str, names: list[str], tables: Callable[[list[str]], Iterator[Any]], request: Request, features: Any
) -> Part:
    """A part whose `tables(columns)` streams at least those of its columns. `features` are a dataset's."""
    if not names or len(set(names)) < len(names):
        raise InputError(f"{name}: expected columns with distinct names, but found {names}")
    stored, has_header = name_columns(name, names, request)

    def read(columns: list[str]) -> Iterator[Rows]:
        wanted, start = [stored[column] for column in columns], 1
        for table in tables(wanted):
            cells = {column: _label_names(table[column], (features or {}).get(column)) for column in wanted}
            yield Rows(pa.table(cells), np.arange(start, start + len(table)), name, "row")
            start += len(table)

    return Part(name, list(stored), read, has_header)


def _features(schema: pa.Schema) -> Any:
    if b"ClassLabel" not in (schema.metadata or {}).get(b"huggingface", b""):
        return None
    from datasets import Features  # It is slow to import.

    return Features.from_arrow_schema(schema)


def _label_names(cells: Any, feature: Any) -> Any:
    """A `ClassLabel`, alone or in a list, stores the number of its name, and -1 for none."""
    if not _is_a(getattr(feature, "feature", feature), "datasets", "ClassLabel"):
        return cells
    if hasattr(feature, "names"):
        return pa.array(feature.names, pa.string()).take(pc.if_else(pc.less(cells, 0), None, cells))
    lists = cells.cast(pa.list_(pa.int64()))
    lists = pa.concat_arrays(getattr(lists, "chunks", [lists]))
    return pa.ListArray.from_arrays(
        lists.offsets, _label_names(lists.values, feature.feature), mask=lists.is_null()
    )


def _is_a(source: Any, module: str, name: str) -> bool:
    """`isinstance` without the cost of an import: whoever has such an object has imported its module."""
    return module in sys.modules and isinstance(source, getattr(sys.modules[module], name))


def _from_pandas(frame: Any, name: str, notes: list[str]) -> pa.Table:
    if labels := [level for level in frame.index.names if level is not None and level not in frame.columns]:
        frame = frame.reset_index(labels)
    arrays = []
    for label, column in frame.items():
        try:
            arrays.append(pa.array(column, from_pandas=True))
        except (pa.ArrowException, OverflowError):
            values = [None if blank else value for value, blank in zip(column, column.isna(), strict=True)]
            kinds = Kinds()
            for value in values:
                kinds.add(value)
            arrays.append(kinds.array(values))
            notes.append(f"{name}: {kinds.note(str(label))}")
    return pa.Table.from_arrays(arrays, [str(label) for label in frame.columns])


def open_parquet(path: Path, request: Request) -> Part:
    import pyarrow.parquet as pq

    with open_file(path, "Parquet") as file:
        opened = pq.ParquetFile(file)
        schema, metadata = opened.schema_arrow, opened.metadata
        size = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
        rows = min(PARQUET_BATCH_ROWS, PARQUET_BATCH_BYTES * metadata.num_rows // max(size, 1) + 1)

    def tables(columns: list[str]) -> Iterator[pa.RecordBatch]:
        with open_file(path, "Parquet") as file:
            yield from pq.ParquetFile(file, pre_buffer=False).iter_batches(rows, columns=columns)

    return _typed_part(str(path), _stored_names(schema), tables, request, _features(schema))


def open_arrow(path: Path, request: Request) -> Part:
    def contents() -> Iterator[Any]:
        """The schema, and then the batches."""
        with open_file(path, "Arrow") as file:
            if file.peek(6).startswith(b"ARROW1"):  # type: ignore[attr-defined]
                file.read(8)  # The file format is the streaming format between this mark and an index.
            reader = pa.ipc.open_stream(file)
            yield reader.schema
            yield from reader

    schema = next(contents())
    names = _stored_names(schema)
    return _typed_part(str(path), names, lambda _: islice(contents(), 1, None), request, _features(schema))


def _stored_names(schema: pa.Schema) -> list[str]:
    # pandas saves the row labels of a filtered frame under such a name.
    return [name for name in schema.names if not name.startswith("__index_level_")]
