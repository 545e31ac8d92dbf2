"""The bundled example: the running Python's standard library as a graph. It needs no download."""

import csv
import io
import sysconfig
from importlib.resources import files
from pathlib import Path

from kglink.errors import InputError
from kglink.example.library import read_library
from kglink.example.tables import Row, make_tables
from kglink.support.files import write_text, writing

__all__ = ["write_example"]


def write_example(folder: str | Path) -> Path:
    """Write the example's tables and its config into `folder`, and return the config's path.

    If a file of one of those names holds anything else, such as an edited config, nothing is written.
    """
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the example.")
    tables = make_tables(read_library(Path(sysconfig.get_path("stdlib"))))
    texts = {f"{name}.csv": _as_csv(rows) for name, rows in tables.items()}
    texts["config.yaml"] = files(__name__).joinpath("config.yaml").read_text(encoding="utf-8")
    with writing(folder):
        for name, text in texts.items():
            path = folder / name
            if path.exists() and path.read_text(encoding="utf-8", errors="replace") != text:
                raise InputError(f"{path} differs from the example's. Remove it, or name another folder.")
        folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        if not (folder / name).exists():
            write_text(folder / name, text)
    return folder / "config.yaml"


def _as_csv(rows: list[Row]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()
