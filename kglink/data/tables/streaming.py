"""Streaming a local file through `datasets`."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from kglink.data.tables.compression import compression, open_file, reading
from kglink.support.files import writing


def stream(builder: type, path: Path, rows: int, **options: Any) -> Iterator[pa.Table]:
    """The tables of `rows` rows that one of the packaged builders makes from a file.

    `load_dataset` would find the same builder, but it reports each use over the network.
    """
    with reading(path), TemporaryDirectory(prefix="kglink-") as folder:
        # `datasets` reads a name as a glob or a URL, so it is given a plain one.
        plain = Path(folder) / "table.txt"
        if compression(path):
            # It could unpack the stream, but would then decode it by the locale, whatever `encoding` says.
            with open_file(path) as packed, writing(plain), plain.open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
        else:
            plain.symlink_to(path.resolve())
        dataset = builder(data_files=str(plain), cache_dir=folder, **options).as_streaming_dataset("train")
        yield from dataset.with_format("arrow").iter(rows)
