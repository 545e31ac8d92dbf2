"""Writing ids and vectors a block at a time, as Parquet or as `.npy` with the ids beside it."""

import json
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from kglink.cli.output.writing import drain, output_file, write_rows
from kglink.errors import InputError
from kglink.prediction.export import Block
from kglink.support.console import is_main_process


def files_of(path: Path) -> list[Path]:
    return [path, path.with_suffix(".ids.json")] if path.suffix == ".npy" else [path]


def write_vectors(blocks: Iterable[Block], path: Path) -> None:
    blocks = iter(blocks)
    if (first := next(blocks, None)) is None:
        raise InputError(f"{path}: there is nothing to write")
    blocks = chain([first], blocks)
    if path.suffix == ".parquet":
        write_rows(map(_as_table, blocks), path)
    elif is_main_process():
        _write_npy(blocks, path, first.vectors.shape[1])
    else:
        drain(blocks)


def _as_table(block: Block) -> pa.Table:
    vectors = pa.FixedSizeListArray.from_arrays(block.vectors.ravel(), block.vectors.shape[1])
    return pa.table({"id": block.ids, "vector": vectors})


def _write_npy(blocks: Iterable[Block], path: Path, width: int) -> None:
    with output_file(path) as file, output_file(files_of(path)[1]) as ids:
        # numpy pads a header so that it can be written again with the final number of rows.
        header, count = {"descr": "<f4", "fortran_order": False}, 0
        np.lib.format.write_array_header_1_0(file, header | {"shape": (0, width)})
        for block in blocks:
            file.write(block.vectors.astype("<f4").tobytes())
            ids.write((("," if count else "[") + ",\n".join(map(json.dumps, block.ids.to_pylist()))).encode())
            count += len(block.ids)
        ids.write(b"]\n")
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header | {"shape": (count, width)})
