"""Streaming a local file through `datasets`."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from kglink.data.tables.compression import compression, reading


def stream(builder: type, path: Path, rows: int, **options: Any) -> Iterator[pa.Table]:
    """The tables of `rows` rows that one of the packaged builders makes from a file.

    `load_dataset` would find the same builder, but it reports each use over the network.
    """
    with reading(path), TemporaryDirectory(prefix="kglink-") as folder:
        # `datasets` reads a name as a glob, a URL and a sign of compression, so it is given a plain one.
        link = Path(folder) / f"table{compression(path)}"
        link.symlink_to(path.resolve())
        dataset = builder(data_files=str(link), cache_dir=folder, **options).as_streaming_dataset("train")
        yield from dataset.with_format("arrow").iter(rows)
