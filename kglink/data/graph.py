"""A typed graph, memory-mapped from a store."""

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from kglink.data.checks import check_triples
from kglink.data.entities import Entities
from kglink.data.importing import adapters
from kglink.data.importing.importer import build_store
from kglink.data.importing.recipe import Recipe
from kglink.data.importing.sources import sources_of
from kglink.data.importing.types.added_rows import read_newcomers
from kglink.data.importing.types.type_builder import concatenate
from kglink.data.known import KnownAnswers, Packing
from kglink.data.store import (
    FORMAT_VERSION,
    MANIFEST,
    Manifest,
    PairFiles,
    TypeFiles,
    Which,
    column_hashes,
    read_array,
    read_table,
    write_array,
    write_table,
)
from kglink.data.stream import End, Stream
from kglink.errors import InputError, suggest
from kglink.schema import SPLITS, Side, Split
from kglink.support.files import atomic, build_once, cache_root, current_folder
from kglink.support.hashing import digest

PathLike = str | os.PathLike[str]


class Graph:
    """Entities of several types, and the triples between them. Make one with `from_tables` or `from_path`.

    Its arrays are read-only memory maps, which the processes of a machine share. A pickle holds only the
    folder's name, the sources of streams, and the entities of `with_entities`.
    """

    def __init__(
        self,
        folder: PathLike,
        streams: Mapping[str, Stream] | None = None,
        newcomers: Mapping[str, pa.Table] | None = None,
    ) -> None:
        self.folder = Path(folder).absolute()
        self._manifest = Manifest.read(self.folder)
        self._streams, self._newcomers = dict(streams or {}), dict(newcomers or {})
        self._arrays: dict[Path, np.ndarray] = {}
        stored = self._manifest.graph
        self._pair_files = {name: PairFiles(self.folder, number) for number, name in enumerate(stored.pairs)}
        self.entities = {name: self._open_type(name, number) for number, name in enumerate(stored.entities)}
        self.schema = replace(stored, entities={name: len(found) for name, found in self.entities.items()})

    @classmethod
    def from_tables(
        cls,
        entities: Mapping[str, Any] | None = None,
        pairs: Mapping[str, Any] | None = None,
        *,
        nodes: Any = None,
        edges: Any = None,
        data_dir: PathLike = ".",
        strict: bool = True,
    ) -> Self:
        """Import the tables, or open the store that the same tables and settings gave before.

        The arguments are the config's keys of those names, as dicts or as the classes in `sources`. A bare
        table stands for `{"file": table}`. Without `strict`, missing and repeated ids are no error: their
        rows are left out, and `report` lists them.
        """
        recipe = Recipe.parse(entities or {}, pairs or {}, nodes, edges, Path(data_dir))
        folder = cache_root() / "graphs" / digest(FORMAT_VERSION, recipe.fingerprint())
        graph = cls(build_once(folder, partial(build_store, recipe)))
        if strict and graph._manifest.errors:
            raise InputError("\n".join(graph._manifest.errors))
        for name, source in recipe.pairs.items():
            if source.streaming:
                pair = graph.schema.pairs[name]
                ends = {type: graph._end(type, recipe.missing(type)) for type in (pair.head, pair.tail)}
                graph._streams[name] = Stream(pair, source, ends)
        return graph

    @classmethod
    def from_path(cls, path: PathLike) -> Self:
        """The graph in a folder of train, valid and test files, or in one triple file."""
        if Path(path).suffix.lower() in (".yaml", ".yml") and not Path(path).is_dir():
            raise InputError(f"{path}: is a config. Pass its `entities` and `pairs` to Graph.from_tables.")
        return cls.from_tables(**sources_of(path))

    @classmethod
    def open(cls, folder: PathLike) -> Self:
        """Open a store, or what `save` wrote."""
        return cls(current_folder(Path(folder)))

    @classmethod
    def from_pyg(cls, data: Any, **settings: Any) -> Self:
        """The graph in a PyG `HeteroData`. `settings`, such as `split`, go to every pair."""
        return cls.from_tables(*adapters.pyg_tables(data, settings))

    @classmethod
    def from_pykeen(cls, train: Any, valid: Any = None, test: Any = None, **settings: Any) -> Self:
        """The graph in PyKEEN `TriplesFactory`s. `settings`, such as `symmetric`, go to its one pair."""
        return cls.from_tables(
            *adapters.pykeen_tables({"train": train, "valid": valid, "test": test}, settings)
        )

    def triples(self, pair: str, split: Split) -> np.ndarray:
        """int32 [n, 3] head, relation, tail: sorted and distinct."""
        return self._array(self._files(pair, split).triples(split))

    def extras(self, pair: str, split: Split) -> dict[str, np.ndarray]:
        """Each extra column [n], in the order of `triples`: int64 if its values are whole, else float32."""
        files, names = self._files(pair, split), self._manifest.pairs[pair].extras
        return {name: self._array(files.extra(split, number)) for number, name in enumerate(names)}

    def false_triples(self, pair: str, split: Split) -> np.ndarray:
        """int32 [n, 3], sorted and distinct; empty where none were given."""
        return self._array(self._files(pair, split).false_triples(split))

    def known(self, pair: str, side: Side, which: Which) -> KnownAnswers:
        """The answers on `side`: in training, in `all` splits, or among the `false` triples of training."""
        keys, stored = self._array(self._files(pair).known(side, which)), self._manifest.pairs[pair]
        answers = stored.tails if side == "tail" else stored.heads
        return KnownAnswers(keys, Packing(len(self.schema.pairs[pair].relations), answers))

    def stream(self, pair: str) -> Stream | None:
        """The training triples of a pair with `streaming: true`, whose `triples(pair, "train")` is empty."""
        self._files(pair)
        return self._streams.get(pair)

    def describe(self) -> dict[str, Any]:
        """Dotted key -> a value or a hash of contents. Graphs that differ do so under a key that says how."""
        described: dict[str, Any] = {"entities": list(self.entities), "pairs": list(self.schema.pairs)}
        for name, stored in self._manifest.entities.items():
            described[f"entities.{name}.count"] = self.schema.entities[name]
            for column, content in self._column_hashes(name).items():
                key = "ids" if column == stored.id_column else f"columns.{column}"
                described[f"entities.{name}.{key}"] = content
        for name, pair in self.schema.pairs.items():
            values = {key: list(v) if isinstance(v, tuple) else v for key, v in asdict(pair).items()}
            values |= self._manifest.pairs[name].hashes
            if name in self._streams:
                values["stream"] = self._streams[name].fingerprint
            described |= {f"pairs.{name}.{key}": value for key, value in values.items() if key != "name"}
        return described

    @cached_property
    def fingerprint(self) -> str:
        """A name for the graph's contents, whichever files they came from."""
        return digest(self.describe())

    def cached(self, key: Any, build: Callable[[Path], None]) -> Path:
        """A folder for this graph and the JSON-like `key`, which `build` fills once on a machine."""
        return build_once(cache_root() / "derived" / self.fingerprint / digest(key), build)

    def report(self) -> dict[str, Any]:
        """The numbers of entities, relations and triples, and what looks wrong in the data."""
        pairs = {
            name: {"relations": len(pair.relations)} | {s: len(self.triples(name, s)) for s in SPLITS}
            for name, pair in self.schema.pairs.items()
        }
        warnings = [*self._manifest.errors, *self._manifest.warnings, *check_triples(self)]
        return {"entities": dict(self.schema.entities), "pairs": pairs, "warnings": warnings}

    def with_entities(self, type: str, source: Any) -> Self:
        """This graph with new entities of `type` after its own. `source` is a table or an `EntitySource`."""
        if type not in self.entities:
            raise InputError(f"no entity type {type!r}. {suggest(type, self.entities)}")
        table = read_newcomers(self.entities[type], source)
        if type in self._newcomers:
            table = concatenate([self._newcomers[type], table], f"entities.{type}")
        return self.__class__(self.folder, self._streams, self._newcomers | {type: table})

    def save(self, folder: PathLike, columns: Mapping[str, Sequence[str]] | None = None) -> None:
        """Write a copy that stands alone. With `columns`, a type keeps only those, its ids and its names."""
        folder = Path(folder).resolve()
        with atomic(folder) as partial:
            if folder.exists() and any(folder.iterdir()) and not (folder / MANIFEST).exists():
                raise InputError(f"{folder}: holds other files; a graph needs a folder of its own")
            self._copy(partial, columns)

    def __repr__(self) -> str:
        triples = {name: {s: len(self.triples(name, s)) for s in SPLITS} for name in self.schema.pairs}
        return f"Graph(entities={dict(self.schema.entities)}, pairs={triples})"

    def __reduce__(self) -> tuple[Any, ...]:
        return self.__class__, (self.folder, self._streams, self._newcomers)

    def _copy(self, folder: Path, columns: Mapping[str, Sequence[str]] | None) -> None:
        shutil.copytree(self.folder / "pairs", folder / "pairs")
        types = {}
        for number, (name, entities) in enumerate(self.entities.items()):
            kept = entities.table.column_names
            if columns is not None:
                wanted = {
                    entities.id_column,
                    entities.name_column,
                    *map(entities.spell, columns.get(name, ())),
                }
                kept = [column for column in kept if column in wanted]
            table, files, hashes = (
                entities.table.select(kept),
                TypeFiles(folder, number),
                self._column_hashes(name),
            )
            write_table(files.table, table.schema, [table])
            write_array(files.degree, [entities.degree], np.int64)
            changes = {"source": "", "hashes": {column: hashes[column] for column in kept}}
            types[name] = self._manifest.entities[name].model_copy(update=changes)
        Manifest(graph=self.schema, entities=types, pairs=self._manifest.pairs).write(folder)

    def _open_type(self, name: str, number: int) -> Entities:
        stored, files = self._manifest.entities[name], TypeFiles(self.folder, number)
        table, degree = read_table(files.table), read_array(files.degree)
        if name in self._newcomers:
            table = concatenate([table, self._newcomers[name]], f"entities.{name}")
            degree = np.pad(degree, (0, table.num_rows - len(degree)))
        link_columns = tuple(stored.link_columns)
        return Entities(
            name, table, stored.id_column, degree, stored.name_column, stored.source, 0, link_columns
        )

    def _column_hashes(self, type: str) -> dict[str, str]:
        stored = self._manifest.entities[type].hashes
        if type not in self._newcomers:
            return stored
        added = column_hashes(self._newcomers[type])
        return {column: digest(content, added[column]) for column, content in stored.items()}

    def _end(self, type: str, missing: str) -> End:
        files = TypeFiles(self.folder, list(self.entities).index(type))
        return End(files.table, self.entities[type].id_column, missing)

    def _files(self, pair: str, split: str = "train") -> PairFiles:
        if pair not in self._pair_files:
            raise InputError(f"no pair {pair!r}. {suggest(pair, self._pair_files)}")
        if split not in SPLITS:
            raise InputError(f"no split {split!r}. {suggest(split, SPLITS)}")
        return self._pair_files[pair]

    def _array(self, path: Path) -> np.ndarray:
        if path not in self._arrays:
            self._arrays[path] = read_array(path)
        return self._arrays[path]
