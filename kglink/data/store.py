"""The files of a stored graph. Types, pairs and extra columns go by number, as names are users' text."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from kglink.data.entities import Entities
from kglink.data.known import KnownAnswers, Packing
from kglink.errors import InputError, suggest
from kglink.schema import SPLITS, Schema, Side, Split
from kglink.support.files import read_json, write_json

FORMAT_VERSION = 2
SLICE_ROWS = 1024
FIRST_TRIPLES = 3

MANIFEST = "graph.json"  # the schema, column names and content hashes
TABLE = "entities/{}/table.arrow"  # one type's table, as an Arrow IPC file
DEGREE = "entities/{}/degree.npy"  # int64 [n]
PAIR = "pairs/{}"  # one pair's folder, which holds the rest
TRIPLES, FALSE_TRIPLES = "{}.npy", "false_{}.npy"  # int32 [n, 3], sorted, for each split
TIMES = "{}_times.npy"  # float64 [n], for each split of a pair with times
LATER = "later"  # stands for a split in the names of the files of `Store.later`
ADDED = "added"  # the same for `Store.added`, whose files are there only if it has links
EXTRA = "{}_extra_{}.npy"  # [n], for each split and extra column
KNOWN = "known_{}_{}.npy"  # int64 [k], the keys of `KnownAnswers`, for each side and `Which`

Which = Literal["train", "all", "false"]
Added = tuple[np.ndarray, np.ndarray | None]


class StoredType(BaseModel):
    id_column: str
    name_column: str | None
    link_columns: list[str]
    source: str
    settings: dict[str, Any] = {}  # Its `EntitySource`, where `file` is only the file's name.
    hashes: dict[str, str]
    has_all_columns: bool = True


class StoredPair(BaseModel):
    extras: list[str]
    # The numbers of heads and tails that the keys of known answers were packed for.
    heads: int
    tails: int
    hashes: dict[str, str]
    added: int = 0
    shape: dict[str, Any] | None = None  # A `TableShape`, if the pair was read from a table.


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    graph: Schema
    entities: dict[str, StoredType]
    pairs: dict[str, StoredPair]
    first_triples: dict[str, list[list[int]]] = {}  # of each pair, in the order of its table
    errors: list[str] = []
    warnings: list[str] = []

    def write(self, folder: Path) -> None:
        write_json(folder / MANIFEST, self.model_dump(mode="json"))

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        path = folder / MANIFEST
        try:
            values = read_json(path)
            if (version := values["format_version"]) <= FORMAT_VERSION:
                return cls.model_validate(values)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path}: not a stored graph, or a damaged one: {error}") from error
        raise InputError(f"{path}: format_version {version} is newer than this kglink reads; upgrade kglink")


class Store:
    """The entities and triples in a store's `folder`, as read-only memory maps."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._manifest = folder, Manifest.read(folder)
        self.schema = self._manifest.graph
        self.entities = {name: self._open_type(name, n) for n, name in enumerate(self.schema.entities)}
        self._pair_folders = {name: folder / PAIR.format(n) for n, name in enumerate(self.schema.pairs)}
        self._arrays: dict[tuple[Path, str], np.ndarray] = {}
        stored = self._manifest.pairs
        self._added = {name: self._open_added(name) for name in stored if stored[name].added}

    def triples(self, pair: str, split: Split) -> np.ndarray:
        """int32 [n, 3] head, relation, tail: sorted, and distinct unless the pair has `repeats`."""
        return self._array(self._folder(pair, split), TRIPLES.format(split))

    def times(self, pair: str, split: Split) -> np.ndarray | None:
        """float64 [n], in the order of `triples`, where equal ones go by time. None for a pair without."""
        folder = self._folder(pair, split)
        return self._array(folder, TIMES.format(split)) if self.schema.pairs[pair].time else None

    def later(self, pair: str) -> tuple[np.ndarray, np.ndarray]:
        """Triples int32 [n, 3] and times [n] that are in no split, as they come after a global cut."""
        folder = self._folder(pair)
        if not self.schema.pairs[pair].time:
            return np.empty((0, 3), np.int32), np.empty(0)
        return self._array(folder, TRIPLES.format(LATER)), self._array(folder, TIMES.format(LATER))

    def added(self, pair: str) -> Added:
        """Triples int32 [n, 3] and times [n] or None, as `with_triples` added them. They are in no split."""
        self._folder(pair)
        nothing = np.empty((0, 3), np.int32), np.empty(0) if self.schema.pairs[pair].time else None
        return self._added.get(pair, nothing)

    def extras(self, pair: str, split: Split) -> dict[str, np.ndarray]:
        """Each extra column [n], in the order of `triples`: int64 if its values are whole, else float32."""
        folder, names = self._folder(pair, split), self._manifest.pairs[pair].extras
        return {name: self._array(folder, EXTRA.format(split, number)) for number, name in enumerate(names)}

    def false_triples(self, pair: str, split: Split) -> np.ndarray:
        """int32 [n, 3], sorted and distinct; empty where none were given."""
        return self._array(self._folder(pair, split), FALSE_TRIPLES.format(split))

    def known(self, pair: str, side: Side, which: Which) -> KnownAnswers:
        """The answers on `side`: in training, in `all` splits, or among the `false` triples of training."""
        keys, stored = self._array(self._folder(pair), KNOWN.format(side, which)), self._manifest.pairs[pair]
        answers = stored.tails if side == "tail" else stored.heads
        return KnownAnswers(keys, Packing(len(self.schema.pairs[pair].relations), answers))

    def map_all_files(self) -> None:
        """They are otherwise mapped when first read. After this, the folder may be replaced or deleted."""
        for folder in self._pair_folders.values():
            for path in folder.glob("*.npy"):
                self._array(folder, path.name)

    def _open_type(self, name: str, number: int) -> Entities:
        stored = self._manifest.entities[name]
        table = read_table(self.folder / TABLE.format(number))
        degree, links = read_array(self.folder / DEGREE.format(number)), tuple(stored.link_columns)
        named = stored.name_column, stored.source
        return Entities(name, table, stored.id_column, degree, *named, 0, links, stored.has_all_columns)

    def _open_added(self, pair: str) -> Added:
        folder, is_timed = self._folder(pair), self.schema.pairs[pair].time
        triples = read_array(folder / TRIPLES.format(ADDED))
        return triples, read_array(folder / TIMES.format(ADDED)) if is_timed else None

    def _folder(self, pair: str, split: str = "train") -> Path:
        if pair not in self._pair_folders:
            raise InputError(f"no pair {pair!r}. {suggest(pair, self._pair_folders)}")
        if split not in SPLITS:
            raise InputError(f"no split {split!r}. {suggest(split, SPLITS)}")
        return self._pair_folders[pair]

    def _array(self, folder: Path, name: str) -> np.ndarray:
        if (folder, name) not in self._arrays:
            self._arrays[folder, name] = read_array(folder / name)
        return self._arrays[folder, name]


def read_array(path: Path) -> np.ndarray:
    """A read-only memory map, as a plain array: indexing an `np.memmap` costs several times as much."""
    try:
        return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{path}: missing or damaged: {error}") from error


def write_array(path: Path, chunks: Iterable[np.ndarray], dtype: npt.DTypeLike, *row_shape: int) -> str:
    """Write the concatenation of `chunks` as a .npy file, and return a hash of its values."""
    content, length = hashlib.sha256(), 0
    header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": (0, *row_shape)}
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for chunk in chunks:
            data = chunk.astype(dtype).tobytes()
            file.write(data)
            content.update(data)
            length += len(chunk)
        # The format pads its header so that the length can be filled in afterwards.
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header | {"shape": (length, *row_shape)})
    return content.hexdigest()[:24]


def hash_of(*arrays: np.ndarray | None) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays if array is not None)).hexdigest()[:24]


def read_table(path: Path) -> pa.Table:
    try:
        return pa.ipc.open_file(pa.memory_map(str(path))).read_all()
    except (OSError, pa.ArrowInvalid) as error:
        raise InputError(f"{path}: missing or damaged: {error}") from error


def write_table(path: Path, schema: pa.Schema, parts: Iterable[pa.Table]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, schema.remove_metadata()) as writer:
        for part in parts:
            writer.write_table(part)


def column_hashes(table: pa.Table) -> dict[str, str]:
    """A hash of each column's values that does not depend on how the table is chunked."""
    hashes = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        content = hashlib.sha256()
        for start in range(0, len(column), SLICE_ROWS):
            for data in _contents(column.slice(start, SLICE_ROWS).combine_chunks()):
                content.update(data)
        hashes[name] = content.hexdigest()[:24]
    return hashes


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def _contents(cells: pa.Array) -> Iterable[bytes]:
    yield cells.is_null().to_numpy(zero_copy_only=False).tobytes()
    cells = cells.drop_null()
    if is_list(cells.type):
        yield from _contents(pc.list_value_length(cells).cast(pa.int64()))
        yield from _contents(cells.flatten())
    elif pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        yield cells.to_numpy().tobytes()
    else:
        yield "\0".join(map(str, cells.to_pylist())).encode()
