"""Tables whose columns have types already: DataFrames, Arrow tables and datasets."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from kglink.data.tables.format import Request
from kglink.data.tables.table import Part, Rows, name_columns
from kglink.data.tables.values import Kinds
from kglink.errors import InputError

BATCH_ROWS = 1 << 16


def open_memory(source: Any, request: Request) -> Part:
    name = f"the {type(source).__name__}" + (f" of {request.key}" if request.key else "")
    if _is_a(source, "datasets", "Dataset") or _is_a(source, "datasets", "IterableDataset"):
        dataset = source.with_format("arrow")
        # A dataset that was mapped knows its columns only once it has made some rows.
        names = dataset.column_names or next(dataset.iter(BATCH_ROWS), pa.table({})).column_names
        return typed_part(name, names, lambda _: dataset.iter(BATCH_ROWS), request)

    notes: list[str] = []
    table = _from_pandas(source, name, notes) if _is_a(source, "pandas", "DataFrame") else source
    if not isinstance(table, pa.Table):
        raise InputError(f"{name} is no table. Give a path, a DataFrame, an Arrow table or a Dataset.")
    slices = [table.slice(start, BATCH_ROWS) for start in range(0, len(table), BATCH_ROWS)]
    part = typed_part(name, table.column_names, lambda _: iter(slices), request)
    part.notes += notes
    return part


def typed_part(
    name: str, names: list[str], tables: Callable[[list[str]], Iterator[pa.Table]], request: Request
) -> Part:
    """A part whose `tables(columns)` streams at least those of its columns."""
    if not names or len(set(names)) < len(names):
        raise InputError(f"{name}: expected columns with distinct names, but found {names}")
    stored, has_header = name_columns(name, names, request)

    def read(columns: list[str]) -> Iterator[Rows]:
        wanted, start = [stored[column] for column in columns], 1
        for table in tables(wanted):
            yield Rows(table.select(wanted), np.arange(start, start + len(table)), name, "row")
            start += len(table)

    return Part(name, list(stored), read, has_header)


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
