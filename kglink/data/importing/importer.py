"""Building a store from tables. Memory grows with the number of entities, not with triples or texts."""

from collections.abc import Mapping
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from kglink.data.importing.columns.named_columns import NamedColumns, is_same
from kglink.data.importing.diagnostics import LEFT_OUT, Diagnostics
from kglink.data.importing.entity_tables import TypeBuilder
from kglink.data.importing.graph_source import GraphSource
from kglink.data.importing.pairs.edges import Router, node_types, pair_name, pair_source
from kglink.data.importing.pairs.joins import join
from kglink.data.importing.pairs.links import LinkReader
from kglink.data.importing.pairs.pair_builder import PairBuilder, SortedPair
from kglink.data.importing.pairs.splits import split_pairs
from kglink.data.importing.pairs.table_shape import TableShape, shapes_of
from kglink.data.importing.sources import EdgesSource, EntitySource, PairSource
from kglink.data.store import DEGREE, PAIR, TABLE, Manifest, Store, write_array
from kglink.errors import InputError, suggest
from kglink.schema import SPLITS, Schema

# Part of a store's name. Raise it when the same tables are read differently, so that no old store hides that.
IMPORT_VERSION = 7


def build_store(sources: GraphSource, folder: Path, old: Store | None = None) -> None:
    """The triples that `old` has keep their splits."""
    with TemporaryDirectory(dir=folder) as scratch:
        importer = _Importer(sources, Path(scratch))
        importer.read()
        importer.write(folder, old)


def write_store(
    folder: Path,
    builders: Mapping[str, TypeBuilder],
    pairs: list[SortedPair],
    shapes: Mapping[str, TableShape],
    diagnostics: Diagnostics,
) -> None:
    types, sizes = {}, {name: len(builder.vocabulary) for name, builder in builders.items()}
    for number, (name, builder) in enumerate(builders.items()):
        types[name] = builder.write(folder / TABLE.format(number))
        write_array(folder / DEGREE.format(number), [_degree(name, sizes[name], pairs)], np.int64)
    stored = {pair.pair.name: pair.write(folder / PAIR.format(n)) for n, pair in enumerate(pairs)}
    for name, shape in shapes.items():
        stored[name].shape = shape.model_dump(mode="json", exclude_defaults=True)
    Manifest(
        graph=Schema(sizes, {pair.pair.name: pair.pair for pair in pairs}),
        entities=types,
        pairs=stored,
        first_triples={pair.pair.name: pair.first_triples for pair in pairs},
        errors=diagnostics.errors,
        warnings=diagnostics.warnings,
    ).write(folder)


class _Importer:
    def __init__(self, sources: GraphSource, scratch: Path) -> None:
        self.sources, self.scratch, self.diagnostics = sources, scratch, Diagnostics()
        self.named = NamedColumns(sources)
        self.types: dict[str, TypeBuilder] = {}
        self.pairs: dict[str, PairBuilder] = {}
        self.readers: dict[str, LinkReader] = {}
        self.edge_pairs: dict[tuple[str, str], PairBuilder] = {}

    def read(self) -> None:
        nodes, edges, entities = self.sources.nodes, self.sources.edges, self.sources.entities
        types = node_types(nodes, entities, self.named, self.diagnostics) if nodes else {}
        others = {name: source for name, source in entities.items() if name not in types}
        for name, source in others.items():
            if types and source.file is None and source.table_keys:
                hint = suggest(name, types)
                raise InputError(f"entities.{name}: has no `file`, and is no type of `nodes`. {hint}")
        for name, source in (types | others).items():
            named = self.named.of(source.file, source.format)
            self.types[name] = TypeBuilder(name, source, named, self.scratch, self.diagnostics)
        if edges:
            tabled = {name: type for name, type in self.types.items() if type.source.file is not None}
            router = Router(edges, tabled, nodes.missing if nodes else "error", self.named, self.diagnostics)
            self._read_edges(edges, router)
        own = [self._own_pair(name) for name in self.sources.pairs if name not in self.pairs]
        readers = [LinkReader(p.source, p.key, p.numbering.ends, self.diagnostics, self.named) for p in own]
        self.readers = {name: router.reader for name in self.pairs if self.pairs[name] not in own}
        self.readers |= {pair.name: reader for pair, reader in zip(own, readers, strict=True)}
        # False triples come last, as they may refer to any entity that a true one brings.
        for false, (pair, reader) in product((False, True), zip(own, readers, strict=True)):
            self._read_pair(pair, reader, false)
        if edges:
            self._read_false_edges(edges, router)

    def write(self, folder: Path, old: Store | None) -> None:
        numbers = {name: builder.vocabulary.final_numbers() for name, builder in self.types.items()}
        pairs = [builder.finish(numbers, self.diagnostics) for builder in self.pairs.values()]
        for name, builder in self.types.items():
            if not len(builder.vocabulary) and not self.diagnostics.errors:
                others = [other for other in self.types if other != name]
                raise InputError(f"entities.{name}: has no file and is in no triple. {suggest(name, others)}")
            self.diagnostics.count_near_duplicates(builder.vocabulary.added(), f"entities.{name}: ids")
        for pair in self.pairs.values():
            self.diagnostics.count_near_duplicates(pair.relation_names, f"{pair.key}: relations")
        split_pairs(
            pairs, {name: type.vocabulary for name, type in self.types.items()}, self.diagnostics, old
        )
        write_store(folder, self.types, pairs, shapes_of(self.readers), self.diagnostics)

    def _own_pair(self, name: str) -> PairBuilder:
        key, source = f"pairs.{name}", self.sources.pairs[name]
        if not (source.has_triples or (source.one_to_one and source.head and source.tail)):
            self.diagnostics.raise_errors()
            hint = f", or refine a pair of `edges`. {suggest(name, self.pairs)}" if self.edge_pairs else ""
            wanted = "`head` and `tail`" if source.one_to_one else "`file`, `train` or `join`"
            raise InputError(f"{key}: give {wanted}{hint}")
        ends = []
        for side in ("head", "tail"):
            type = getattr(source, side)
            if type not in self.types and (self.sources.entities or self.sources.nodes):
                raise InputError(f"{key}.{side}: no entity type {type!r}. {suggest(type, self.types)}")
            ends.append(self._type(type))
            if source.streaming and ends[-1].slot.missing == "add":
                raise InputError(f"{key}.streaming: entities.{type} needs a `file` that lists all its ids")
            if source.columns and is_same(ends[-1].source.file, source.files.get("train")):
                ends[-1].link_columns += [*source.columns.head, *source.columns.tail]
        self.pairs[name] = PairBuilder(name, source, ends[0], ends[1], self.scratch)
        return self.pairs[name]

    def _type(self, name: str) -> TypeBuilder:
        if name not in self.types:
            self.types[name] = TypeBuilder(name, EntitySource(), [], self.scratch, self.diagnostics)
        return self.types[name]

    def _read_pair(self, pair: PairBuilder, reader: LinkReader, false: bool) -> None:
        source, diagnostics, pair.times = pair.source, self.diagnostics, reader.times
        if source.join and not false:
            for heads, tails in join(pair.head, pair.tail, source.join, pair.key, diagnostics):
                pair.add_matches(heads, tails)
        for split in SPLITS:
            if false or split != "train" or not source.streaming:
                for links in reader.read(split, false=false):
                    pair.add(links, split, diagnostics, false=false)

    def _read_edges(self, edges: EdgesSource, router: Router) -> None:
        declared = list(self.types)
        for split in edges.files:
            for head, tail, links in router.route(split):
                if (head, tail) not in self.edge_pairs:
                    self._add_edge_pair(edges, head, tail)
                    self.edge_pairs[head, tail].times = router.reader.times
                self.edge_pairs[head, tail].add(links, split, self.diagnostics)
        if not self.pairs:
            raise InputError("\n".join(self.diagnostics.errors) or "edges: there are no triples")
        self.pairs = {pair.name: pair for _, pair in sorted(self.edge_pairs.items())}
        order = [*declared, *sorted(self.types.keys() - {*declared})]
        self.types = {name: self.types[name] for name in order}

        relations = sorted({name for pair in self.pairs.values() for name in pair.relation_names})
        symmetric = relations if edges.symmetric is True else edges.symmetric or []
        for name in set(symmetric) - set(relations):
            raise InputError(f"edges.symmetric: no relation {name!r}. {suggest(name, relations)}")
        for pair in self.pairs.values():
            own = self.sources.pairs.get(pair.name, PairSource())
            if pair.head is pair.tail and "symmetric" not in own.model_fields_set:
                pair.source.symmetric = [name for name in pair.relation_names if name in symmetric]

    def _add_edge_pair(self, edges: EdgesSource, head: str, tail: str) -> None:
        """An entry of `pairs` without a table refines the pair that has its name, or its two types."""
        entries, ends = self.sources.pairs, (head, tail)
        named = (n for n, own in entries.items() if not own.has_triples and (own.head, own.tail) == ends)
        name = next(named, pair_name(head, tail))
        while name in self.pairs:
            name += "_"
        own = entries.get(name)
        if own and (own.has_triples or own.head not in (None, head) or own.tail not in (None, tail)):
            raise InputError(f"pairs.{name}: `edges` gives this name to the pair from {head!r} to {tail!r}")
        source = pair_source(edges, head, tail, own, f"pairs.{name}")
        pair = PairBuilder(name, source, self._type(head), self._type(tail), self.scratch)
        self.pairs[name] = self.edge_pairs[head, tail] = pair

    def _read_false_edges(self, edges: EdgesSource, router: Router) -> None:
        for split in SPLITS:
            for head, tail, links in router.route(split, false=True):
                if pair := self.edge_pairs.get((head, tail)):
                    pair.add(links, split, self.diagnostics, false=True)
                else:
                    what = "edges: false triples between types that no true one links"
                    self.diagnostics.count(what, len(links), map(links.where, range(len(links))), LEFT_OUT)


def _degree(type: str, size: int, pairs: list[SortedPair]) -> np.ndarray:
    """Each entity's training triples [size]. A stream is not read here, so it counts as one for everybody."""
    degree = np.zeros(size, np.int64)
    for pair in pairs:
        if columns := [column for column, end in pair.ends.items() if end == type]:
            degree += pair.source.streaming
            for triples in pair.triples(pair.true["train"]):
                np.add.at(degree, triples[:, columns].ravel(), 1)
    return degree
