"""A typed graph, memory-mapped from a store."""

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from kglink.data import store
from kglink.data.additions.added_links import with_added
from kglink.data.additions.placing import Placer
from kglink.data.checking.checks import check_triples, spell_triple, time_spans
from kglink.data.files.layouts import sources_of
from kglink.data.importing.adapters import pyg_tables, pykeen_tables
from kglink.data.importing.diagnostics import Diagnostics
from kglink.data.importing.entity_tables import concatenate, read_new_entities
from kglink.data.importing.graph_source import GraphSource
from kglink.data.importing.importer import IMPORT_VERSION, build_store
from kglink.data.importing.pairs.table_shape import stored_shapes
from kglink.data.importing.sources import PairSource
from kglink.data.store import FIRST_TRIPLES, Added, Manifest, Store
from kglink.data.stream import Stream
from kglink.errors import InputError, suggest
from kglink.schema import SPLITS
from kglink.support.console import warn
from kglink.support.files import atomic, build_once, cache_root, current_folder
from kglink.support.hashing import digest

PathLike = str | os.PathLike[str]
TIME_KEYS = ("time", "repeats", "history", "cut")


class Graph(Store):
    """Entities of several types, and the triples between them. Make one with `from_tables` or `from_path`.

    Its arrays are read-only memory maps, which the processes of a machine share. A pickle holds only the
    folder's name, the sources of streams, and what `with_entities` and `with_triples` added.
    """

    # The graph to which `with_entities` or `with_triples` added. It has the same links in its splits.
    before_additions: "Graph | None" = None
    keeps_splits = False  # Whether `split_like` made it.
    _sources: GraphSource | None = None

    def __init__(
        self,
        folder: PathLike,
        streams: Mapping[str, Stream] | None = None,
        newcomers: Mapping[str, pa.Table] | None = None,
        added: Mapping[str, Added] | None = None,
    ) -> None:
        super().__init__(Path(folder).absolute())
        self._added = self._added if added is None else dict(added)
        self._streams, self._stored_entities = dict(streams or {}), self.entities
        lacking = {}
        for type, table in (newcomers or {}).items():
            # A graph that was saved over its own folder has put its new entities there.
            stored = self.entities[type]
            lacking[type] = table.filter(stored.identify(table[stored.id_column].combine_chunks(), False) < 0)
        self._take_in(lacking)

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
        sources = GraphSource.parse(entities or {}, pairs or {}, nodes, edges, Path(data_dir))
        return cls._imported(sources, strict)

    @classmethod
    def _imported(cls, sources: GraphSource, strict: bool, old: "Graph | None" = None) -> Self:
        name = digest(
            store.FORMAT_VERSION, IMPORT_VERSION, sources.fingerprint(), old and old._links_fingerprint
        )
        graph = cls(build_once(cache_root() / "graphs" / name, partial(build_store, sources, old=old)))
        graph._sources, graph.keeps_splits = sources, old is not None
        if strict and graph._manifest.errors:
            raise InputError("\n".join(graph._manifest.errors))
        for name, source in sources.pairs.items():
            if source.streaming:
                pair = graph.schema.pairs[name]
                missing = {type: sources.missing(type) for type in (pair.head, pair.tail)}
                graph._streams[name] = Stream(pair, source, graph.folder, missing)
        return graph

    @classmethod
    def from_path(cls, path: PathLike) -> Self:
        """The graph in a triple file, a folder or archive of train, valid and test files, or a Hub id."""
        if Path(path).suffix.lower() in (".yaml", ".yml") and not Path(path).is_dir():
            raise InputError(f"{path}: is a config. Pass its `entities` and `pairs` to Graph.from_tables.")
        return cls.from_tables(**sources_of(path))

    @classmethod
    def open(cls, folder: PathLike) -> Self:
        """Open a store, or what `save` wrote."""
        return cls(current_folder(Path(folder)))

    @classmethod
    def from_pyg(cls, data: Any, **settings: Any) -> Self:
        """The graph in a PyG `HeteroData` or `Data`. `settings`, such as `split`, go to every pair."""
        return cls.from_tables(*pyg_tables(data, settings))

    @classmethod
    def from_pykeen(cls, train: Any, valid: Any = None, test: Any = None, **settings: Any) -> Self:
        """The graph in PyKEEN `TriplesFactory`s. `settings`, such as `symmetric`, go to its one pair."""
        factories = {"train": train, "valid": valid, "test": test}
        return cls.from_tables(*pykeen_tables(factories, settings))

    def split_like(self, old: "Graph") -> Self:
        """This graph, with its files split again so that the triples of `old` keep their splits."""
        if self._sources is None or not self._sources.is_split_here:
            return self
        return self._imported(self._sources, strict=False, old=old)

    @property
    def pair_sources(self) -> Mapping[str, PairSource]:
        """The settings of the pairs that it was imported with, if it was imported and not opened."""
        return self._sources.pairs if self._sources else {}

    def imported_with(self, pairs: Mapping[str, PairSource]) -> Self:
        """The same tables, with other `pair_sources`."""
        assert self._sources is not None
        return self._imported(replace(self._sources, pairs=dict(pairs)), strict=False)

    def stream(self, pair: str) -> Stream | None:
        """The training triples of a pair with `streaming: true`, whose `triples(pair, "train")` is empty."""
        self._folder(pair)
        return self._streams.get(pair)

    def describe(self) -> dict[str, Any]:
        """Dotted key -> a value or a hash of contents. Graphs that differ do so under a key that says how."""
        described: dict[str, Any] = {"entities": list(self.entities), "pairs": list(self.schema.pairs)}
        for name, stored in self._manifest.entities.items():
            described[f"entities.{name}.count"] = self.schema.entities[name]
            for column, content in self.column_hashes(name).items():
                key = "ids" if column == stored.id_column else f"columns.{column}"
                described[f"entities.{name}.{key}"] = content
        for name, pair in self.schema.pairs.items():
            values = {key: list(v) if isinstance(v, tuple) else v for key, v in asdict(pair).items()}
            if not pair.time:  # Runs of earlier releases know such a pair without these keys.
                values = {key: value for key, value in values.items() if key not in TIME_KEYS}
            if not pair.one_to_one:
                del values["one_to_one"]
            values |= self._manifest.pairs[name].hashes
            if name in self._added:
                values[store.ADDED] = store.hash_of(*self._added[name])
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
        name = self._fingerprint_of_splits if self._added else self.fingerprint
        return build_once(cache_root() / "derived" / name / digest(key), build)

    def report(self) -> dict[str, Any]:
        """The numbers of entities, relations and triples, the splits' times, and what looks wrong."""
        pairs = {
            name: {"relations": len(pair.relations)} | {s: len(self.triples(name, s)) for s in SPLITS}
            for name, pair in self.schema.pairs.items()
        }
        warnings = [*self._manifest.errors, *self._manifest.warnings, *check_triples(self, self._streams)]
        report = {"entities": dict(self.schema.entities), "pairs": pairs, "warnings": warnings}
        times = {name: time_spans(self, pair) for name, pair in self.schema.pairs.items() if pair.time}
        return report | ({"times": times} if times else {})

    def first_triples(self) -> dict[str, list[tuple[str, str, str]]]:
        """Each pair's first triples as ids, in the order of its table: they show how it was read."""
        first = dict(self._manifest.first_triples)
        for name, stream in self._streams.items():
            rows = (row for triples, _ in stream.chunks() for row in triples.tolist())
            first[name] = list(islice(rows, FIRST_TRIPLES))
        pairs = self.schema.pairs
        return {name: [spell_triple(self, pairs[name], row) for row in rows] for name, rows in first.items()}

    def with_entities(self, type: str, source: Any) -> Self:
        """This graph with new entities of `type` after its own. `source` is a table or an `EntitySource`."""
        if type not in self.entities:
            raise InputError(f"no entity type {type!r}. {suggest(type, self.entities)}")
        return self._grown({type: read_new_entities(self.entities[type], source)}, {})

    def with_triples(self, source: Any, relation: str | None = None, *, pair: str | None = None) -> Self:
        """This graph with further links, which `added` gives. An unknown id becomes a new entity.

        `source` is a table, or a list of tuples or dicts. `relation` and `pair` stand in for blank cells.
        """
        placer = Placer(self.schema, self.entities, stored_shapes(self._manifest), Diagnostics())
        placed = placer.read(source, relation, pair)
        for message in placer.diagnostics.warnings:
            warn(message)
        tables = {
            type: self.entities[type].blank_rows(list(ids)) for type, ids in placer.newcomers.items() if ids
        }
        return self._grown(tables, with_added(self, placed))

    def save(self, folder: PathLike, columns: Mapping[str, Sequence[str]] | None = None) -> None:
        """Write a copy that stands alone. With `columns`, a type keeps only those, its ids and its names."""
        folder = Path(folder).resolve()
        with atomic(folder) as partial:
            if folder.exists() and any(folder.iterdir()) and not (folder / store.MANIFEST).exists():
                raise InputError(f"{folder}: holds other files; a graph needs a folder of its own")
            self._copy(partial, columns)

    def __repr__(self) -> str:
        triples = {name: {s: len(self.triples(name, s)) for s in SPLITS} for name in self.schema.pairs}
        return f"Graph(entities={dict(self.schema.entities)}, pairs={triples})"

    def __reduce__(self) -> tuple[Any, ...]:
        return self.__class__, (self.folder, self._streams, self._new_entities, self._added)

    @cached_property
    def _fingerprint_of_splits(self) -> str:
        """What is kept on disk follows from the entities and the splits, so added links leave it valid."""
        added = {f"pairs.{name}.{store.ADDED}" for name in self._added}
        return digest({key: value for key, value in self.describe().items() if key not in added})

    @property
    def _links_fingerprint(self) -> str:
        """The same for a copy that was saved with fewer columns."""
        return digest({key: value for key, value in self.describe().items() if ".columns." not in key})

    def _grown(self, tables: Mapping[str, pa.Table], added: Mapping[str, Added]) -> Self:
        newcomers = dict(self._new_entities)
        for type, table in tables.items():
            parts = [newcomers[type], table] if type in newcomers else [table]
            newcomers[type] = concatenate(parts, f"entities.{type}").combine_chunks()
        # Opening the folder again would find another graph, if this one has since been saved over it.
        grown = object.__new__(self.__class__)
        vars(grown).update({key: value for key, value in vars(self).items() if "fingerprint" not in key})
        grown._take_in(newcomers)
        grown._added, grown._sources = {**self._added, **added}, None
        grown.before_additions = self.before_additions or self
        return grown

    def _take_in(self, newcomers: dict[str, pa.Table]) -> None:
        self._new_entities, self.entities = newcomers, dict(self._stored_entities)
        for type, table in newcomers.items():
            stored = self.entities[type]
            self.entities[type] = stored.grown_to(concatenate([stored.table, table], f"entities.{type}"))
        self.schema = replace(self.schema, entities={type: len(e) for type, e in self.entities.items()})

    def _copy(self, folder: Path, columns: Mapping[str, Sequence[str]] | None) -> None:
        shutil.copytree(self.folder / "pairs", folder / "pairs")
        types = {}
        for number, (name, entities) in enumerate(self.entities.items()):
            kept = entities.table.column_names
            if columns is not None:
                read = map(entities.spell, columns.get(name, ()))
                wanted = {entities.id_column, entities.name_column, *read}
                kept = [column for column in kept if column in wanted]
            table, hashes = entities.table.select(kept), self.column_hashes(name)
            store.write_table(folder / store.TABLE.format(number), table.schema, [table])
            store.write_array(folder / store.DEGREE.format(number), [entities.degree], np.int64)
            changes: dict[str, Any] = {"source": "", "hashes": {column: hashes[column] for column in kept}}
            changes["has_all_columns"] = entities.has_all_columns and set(entities.columns) <= set(kept)
            types[name] = self._manifest.entities[name].model_copy(update=changes)
        pairs = {}
        for number, name in enumerate(self.schema.pairs):
            (triples, times), own = self.added(name), folder / store.PAIR.format(number)
            pairs[name] = self._manifest.pairs[name].model_copy(update={"added": len(triples)})
            if len(triples):
                store.write_array(own / store.TRIPLES.format(store.ADDED), [triples], np.int32, 3)
            if len(triples) and times is not None:
                store.write_array(own / store.TIMES.format(store.ADDED), [times], np.float64)
        Manifest(graph=self.schema, entities=types, pairs=pairs).write(folder)

    def column_hashes(self, type: str) -> dict[str, str]:
        """A hash of the cells of each of a type's columns."""
        stored = self._manifest.entities[type].hashes
        if type not in self._new_entities:
            return stored
        added = store.column_hashes(self._new_entities[type])
        return {column: digest(content, added[column]) for column, content in stored.items()}
