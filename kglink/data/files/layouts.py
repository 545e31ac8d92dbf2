"""The config of a graph that is given by its path alone, in one of the usual layouts."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kglink.data.files.folders import entries, parts_of, whole_set
from kglink.data.files.hub import hub_splits
from kglink.data.files.unpacking import open_file, reading, unpacked
from kglink.errors import InputError
from kglink.schema import Split
from kglink.support.console import warn

SPLIT_NAMES: dict[Split, tuple[str, ...]] = {
    "train": ("train", "training"),
    "valid": ("valid", "validation", "val", "dev"),
    "test": ("test", "testing"),
}
SHARD = r"-\d+-of-\d+(-[0-9a-f]+)?"


def sources_of(source: str | os.PathLike[str]) -> dict[str, Any]:
    """The config of one table of triples, of a folder or archive with splits, or of a data set on the Hub."""
    path = Path(os.path.expanduser(source)).absolute()  # noqa: PTH111 (never raises)
    with reading(path):
        if not (local := unpacked(path)).exists():
            if (splits := hub_splits(os.fspath(source))) is None:
                raise InputError(f"{path}: no such file or folder")
            return _config(Path.cwd(), _hub_files(splits, os.fspath(source)))
        if local.is_dir() and (found := _split_layout(local, path)):
            return found
        if local.is_dir() and not parts_of(local):
            raise InputError(
                f"{path}: no file named train.*, such as train.tsv, is in this folder, and its files are not "
                "the numbered parts of one table. Name the triples in a config."
            )
    return _config(path.parent, {"file": path.name})


def _config(
    data_dir: Path, pair: Mapping[str, Any], entity: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    pairs = {"links": {"head": "entity", "tail": "entity", **pair}}
    return {"data_dir": str(data_dir), "entities": {"entity": dict(entity or {})}, "pairs": pairs}


def _split_layout(folder: Path, shown: Path) -> dict[str, Any] | None:
    """`shown` is how the user names `folder`, which may be an unpacked archive."""
    paths = entries(folder)
    data_dir = shown / paths[0].parent.relative_to(folder) if paths else shown
    if "train" in (pair := _split_files(paths, "")):
        false_triples = _split_files(paths, "_negatives")
        return _config(data_dir, pair | ({"false_triples": false_triples} if false_triples else {}))
    if "train" in (pair := _split_files(paths, "2id")):
        return _config(data_dir, *_openke(paths[0].parent, pair))
    # A copy of a Hub repository keeps its shards in `data`, beside other files.
    return _split_layout(folder / "data", shown / "data") if any(folder.glob("data/train-*-of-*")) else None


def _openke(folder: Path, splits: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The pair and the type. OpenKE's files begin with their number of rows, and have the relation last."""

    def has_count(name: str) -> bool:
        with open_file(folder / name) as file:
            return file.readline(100).strip().isdigit()

    skip = int(all(map(has_count, splits.values())))
    pair = splits | {"format": {"skip": skip, "header": ["head", "tail", "relation"]}}
    if not (folder / (names := "entity2id.txt")).is_file():
        return pair, {}
    format = {"skip": int(has_count(names)), "header": ["name", "id"], "quoting": False}
    return pair, {"file": names, "id": "id", "name": "name", "format": format}


def _split_files(paths: list[Path], ending: str) -> dict[str, Any]:
    """Each split's file, or else its shards or its folder."""
    by_split = {split: _named(paths, f"({'|'.join(stems)}){ending}") for split, stems in SPLIT_NAMES.items()}
    # Beside a training file, a folder named `test` is more likely a run or code than a split.
    is_plain = any(map(Path.is_file, by_split["train"]))
    tables: dict[str, Any] = {}
    for split, found in by_split.items():
        found = [path for path in found if path.is_file() or not is_plain or path.suffix]
        # LibKGE writes train.del, with numbers for ids, beside the train.txt that it was made from.
        found = [path for path in found if path.suffix != ".del"] or found
        if len(found) > 1:
            names = " and ".join(path.name for path in found)
            raise InputError(f"{found[0].parent}: {names} could each be {split}; name one in a config")
        if found:
            tables[split] = found[0].name
        elif shards := whole_set(_named(paths, f"({'|'.join(SPLIT_NAMES[split])}){ending}{SHARD}")):
            tables[split] = [shard.name for shard in shards]
    return tables


def _named(paths: list[Path], stem: str) -> list[Path]:
    return [path for path in paths if re.fullmatch(stem, path.name.lower().split(".")[0])]


def _hub_files(splits: dict[str, list[str]], source: str) -> dict[str, Any]:
    tables: dict[str, Any] = {}
    for name, urls in splits.items():
        split = next((split for split, names in SPLIT_NAMES.items() if name in names), None)
        if split is None or split in tables:
            warn(f"{source}: its split {name!r} is not read. A config can name its files, such as {urls[0]}.")
        else:
            tables[split] = urls
    if "train" not in tables:
        raise InputError(f"{source}: has no split named train, only {', '.join(splits)}")
    return tables
