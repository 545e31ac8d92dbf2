"""A graph with other entities, read under the pairs and relations of the graph that a model knows."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from kglink.data import store
from kglink.data.additions.placing import Placed, Placer
from kglink.data.entities import Entities
from kglink.data.files.folders import entries
from kglink.data.files.layouts import sources_of
from kglink.data.files.unpacking import unpacked
from kglink.data.graph import Graph
from kglink.data.importing.diagnostics import Diagnostics
from kglink.data.importing.entity_tables import TypeBuilder
from kglink.data.importing.graph_source import parse_source
from kglink.data.importing.importer import IMPORT_VERSION, write_store
from kglink.data.importing.pairs.cuts import settle_cuts
from kglink.data.importing.pairs.pair_builder import PairBuilder
from kglink.data.importing.pairs.table_shape import stored_shapes
from kglink.data.importing.sources import EntitySource, PairSource
from kglink.data.tables import fingerprint
from kglink.errors import InputError
from kglink.schema import Pair, Split
from kglink.support.console import warn
from kglink.support.files import build_once, cache_root
from kglink.support.hashing import digest


def other_graph(graph: Graph, source: str | os.PathLike[str]) -> Graph:
    """The graph in a folder of `train.*`, `valid.*` and `test.*`, whose relations are numbered as in `graph`.

    The folder may hold a table for each entity type, named like the type or like its table in `graph`.
    """
    found = sources_of(source)
    folder = Path(found["data_dir"])
    links = parse_source(PairSource, found["pairs"]["links"], "pairs.links", folder)
    if links.train is None:
        raise InputError(f"{source}: has no file named train.*, with the links that are known in that graph")
    types = {name: _entity_source(graph, name, folder) for name in graph.entities}
    tables = [*links.files.items(), *links.false_files.items(), *((n, t.file) for n, t in types.items())]
    contents = [(name, str(table), fingerprint(table)) for name, table in tables if table is not None]
    settings = graph._manifest.model_dump(mode="json", include={"graph", "entities", "pairs"})
    name = digest(store.FORMAT_VERSION, IMPORT_VERSION, settings, contents)
    other = Graph(build_once(cache_root() / "graphs" / name, partial(_build, graph, types, links)))
    for message in other._manifest.warnings:
        warn(message)
    return other


def _entity_source(graph: Graph, type: str, folder: Path) -> EntitySource:
    stored = graph._manifest.entities[type]
    paths = [path for path in entries(unpacked(folder)) if path.is_file()]
    stems = {type.casefold(), *(["entities"] if len(graph.entities) == 1 else [])}
    alike = [path for path in paths if path.name == stored.settings.get("file")]
    named = alike or [path for path in paths if path.name.casefold().split(".")[0] in stems]
    if len(named) > 1:
        raise InputError(f"{folder}: {' and '.join(path.name for path in named)} could each list {type!r}")
    if not named or not (stored.settings or len(graph.entities[type].table.column_names) > 1):
        return EntitySource()
    settings = (stored.settings if alike else {}) | {"file": str(named[0]), "missing": "add"}
    return EntitySource.parse(
        settings | {"id": stored.id_column, "name": stored.name_column}, f"entities.{type}"
    )


def _build(graph: Graph, sources: Mapping[str, EntitySource], links: PairSource, folder: Path) -> None:
    with TemporaryDirectory(dir=folder) as name:
        scratch, diagnostics = Path(name), Diagnostics()
        types = {
            type: _type(graph.entities[type], source, scratch, diagnostics)
            for type, source in sources.items()
        }
        listed = {type: Entities(type, t.table, t.id_column, np.empty(0)) for type, t in types.items()}
        placer = Placer(graph.schema, listed, stored_shapes(graph._manifest), diagnostics)
        true = {split: placer.read(table) for split, table in links.files.items()}
        false = {split: placer.read(table) for split, table in links.false_files.items()}
        if not true["train"]:
            raise InputError(f"{links.files['train']}: there are no triples")
        for type, ids in placer.newcomers.items():
            for id in ids:
                types[type].vocabulary.add_one(id)
            if not len(types[type].vocabulary):
                raise InputError(
                    f"{links.files['train']}: no link has an entity of {type!r}, and no table lists any"
                )
        numbers = {type: builder.vocabulary.final_numbers() for type, builder in types.items()}
        pairs = []
        for pair in graph.schema.pairs.values():
            builder = _pair(pair, types, scratch)
            for is_false, splits in ((False, true), (True, false)):
                for split, placed in splits.items():
                    if pair.name in placed:
                        _add(builder, placed[pair.name], split, is_false)
            pairs.append(builder.finish(numbers, diagnostics, may_be_empty=True))
        settle_cuts(pairs, diagnostics)
        diagnostics.raise_errors()
        write_store(folder, types, pairs, stored_shapes(graph._manifest), diagnostics)


def _type(known: Entities, source: EntitySource, scratch: Path, diagnostics: Diagnostics) -> TypeBuilder:
    builder = TypeBuilder(known.type, source, [], scratch, diagnostics)
    builder.link_columns += known.link_columns
    if source.file is None:
        builder.id_column, builder.table = known.id_column, builder.table.rename_columns([known.id_column])
    return builder


def _pair(pair: Pair, types: Mapping[str, TypeBuilder], scratch: Path) -> PairBuilder:
    """Listed relations are numbered in sorted order, as they were in the graph that `pair` is from."""
    settings: dict[str, Any] = {"relations": list(pair.relations), "symmetric": list(pair.symmetric)}
    settings |= {"predict": pair.predict, "weight": pair.weight, "one_to_one": pair.one_to_one}
    if pair.time:
        settings |= {"time": "time", "repeats": pair.repeats, "history": pair.history}
    builder = PairBuilder(pair.name, PairSource(**settings), types[pair.head], types[pair.tail], scratch)
    builder.times = replace(builder.times, kind=pair.time)
    return builder


def _add(builder: PairBuilder, placed: Placed, split: Split, false: bool) -> None:
    triples, times = placed
    is_timed = bool(builder.source.time) and not false
    if is_timed and np.isnan(times).any():
        raise InputError(
            f"{builder.key}: has times, but {np.isnan(times).sum():,} link(s) in {split} have none"
        )
    builder.add_numbered(
        triples, times[:, None].copy() if is_timed else np.empty((len(triples), 0)), split, false
    )
