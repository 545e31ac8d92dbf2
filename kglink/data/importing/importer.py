"""Building a store from tables. Memory grows with the number of entities, not with triples or texts."""

import shutil
from pathlib import Path

import numpy as np

from kglink.data.importing.edges import Router, node_types, pair_name, pair_source
from kglink.data.importing.findings import Findings
from kglink.data.importing.pairs.joins import join
from kglink.data.importing.pairs.links import read_links
from kglink.data.importing.pairs.pair_builder import PairBuilder, SortedPair
from kglink.data.importing.pairs.splits import split_pairs
from kglink.data.importing.recipe import Recipe
from kglink.data.importing.sources import EdgesSource, EntitySource, PairSource
from kglink.data.importing.types.lookalikes import count_lookalikes
from kglink.data.importing.types.type_builder import TypeBuilder
from kglink.data.store import Manifest, PairFiles, TypeFiles, write_array
from kglink.errors import InputError, suggest
from kglink.schema import Schema


def build_store(recipe: Recipe, folder: Path) -> None:
    scratch = folder / "scratch"
    scratch.mkdir()
    importer = _Importer(recipe, scratch)
    importer.read()
    importer.write(folder)
    shutil.rmtree(scratch)


class _Importer:
    def __init__(self, recipe: Recipe, scratch: Path) -> None:
        self.recipe, self.scratch, self.findings = recipe, scratch, Findings()
        self.types: dict[str, TypeBuilder] = {}
        self.pairs: dict[str, PairBuilder] = {}
        self.edge_pairs: dict[tuple[str, str], PairBuilder] = {}

    def read(self) -> None:
        recipe = self.recipe
        sources = node_types(recipe.nodes, recipe.entities, self.findings) if recipe.nodes else {}
        for name, source in recipe.entities.items():
            if sources and name not in sources and source.file is None and source.table_keys:
                raise InputError(
                    f"entities.{name}: has no `file`, and is no type of `nodes`. {suggest(name, sources)}"
                )
        for name, source in (
            sources | {n: s for n, s in recipe.entities.items() if n not in sources}
        ).items():
            self.types[name] = TypeBuilder(name, source, self.scratch, self.findings)
        router = None
        if recipe.edges:
            tabled = {
                name: builder for name, builder in self.types.items() if builder.source.file is not None
            }
            router = Router(
                recipe.edges, tabled, recipe.nodes.missing if recipe.nodes else "error", self.findings
            )
            self._read_edges(recipe.edges, router)
        own = [
            self._own_pair(name, source) for name, source in recipe.pairs.items() if name not in self.pairs
        ]
        for pair in own:
            self._read_pair(pair)
        # False triples come last, as they may refer to any entity that a true one brings.
        for pair in own:
            self._read_false(pair)
        if recipe.edges and router:
            self._read_false_edges(recipe.edges, router)

    def write(self, folder: Path) -> None:
        numbers = {name: builder.vocabulary.final_numbers() for name, builder in self.types.items()}
        sizes = {name: len(values) for name, values in numbers.items()}
        pairs = [builder.finish(numbers, self.findings) for builder in self.pairs.values()]
        for name, builder in self.types.items():
            if not len(builder.vocabulary) and not self.findings.errors:
                others = [other for other in self.types if other != name]
                raise InputError(f"entities.{name}: has no file and is in no triple. {suggest(name, others)}")
            count_lookalikes(builder.vocabulary.added(), f"entities.{name}: ids", self.findings)
        for pair in self.pairs.values():
            count_lookalikes(pair.relation_names, f"{pair.key}: relations", self.findings)
        split_pairs(pairs, sizes)
        types = {}
        for number, (name, builder) in enumerate(self.types.items()):
            files = TypeFiles(folder, number)
            types[name] = builder.write(files)
            write_array(files.degree, [_degree(name, sizes[name], pairs)], np.int64)
        Manifest(
            graph=Schema(sizes, {pair.pair.name: pair.pair for pair in pairs}),
            entities=types,
            pairs={
                pair.pair.name: pair.write(PairFiles(folder, number)) for number, pair in enumerate(pairs)
            },
            errors=self.findings.errors,
            warnings=self.findings.warnings,
        ).write(folder)

    def _own_pair(self, name: str, source: PairSource) -> PairBuilder:
        key = f"pairs.{name}"
        if not source.has_triples:
            if self.findings.errors:
                raise InputError("\n".join(self.findings.errors))
            hint = f", or refine a pair of `edges`. {suggest(name, self.pairs)}" if self.edge_pairs else ""
            raise InputError(f"{key}: give `file`, `train` or `join`{hint}")
        ends = []
        for side in ("head", "tail"):
            type = getattr(source, side)
            if type not in self.types and (self.recipe.entities or self.recipe.nodes):
                raise InputError(f"{key}.{side}: no entity type {type!r}. {suggest(type, self.types)}")
            ends.append(self._type(type))
            if source.streaming and ends[-1].missing == "add":
                raise InputError(f"{key}.streaming: entities.{type} needs a `file` that lists all its ids")
            if source.columns and _is_same(ends[-1].source.file, source.files.get("train")):
                ends[-1].link_columns += [*source.columns.head, *source.columns.tail]
        self.pairs[name] = PairBuilder(name, source, ends[0], ends[1], self.scratch)
        return self.pairs[name]

    def _type(self, name: str) -> TypeBuilder:
        if name not in self.types:
            self.types[name] = TypeBuilder(name, EntitySource(), self.scratch, self.findings)
        return self.types[name]

    def _read_pair(self, pair: PairBuilder) -> None:
        source, findings = pair.source, self.findings
        if source.join:
            for heads, tails in join(pair.head, pair.tail, source.join, pair.key, findings):
                pair.add_matches(heads, tails)
        for split in source.files:
            if split != "train" or not source.streaming:
                for links in read_links(source, split, pair.key, pair.ends, findings):
                    pair.add(links, split, findings)

    def _read_false(self, pair: PairBuilder) -> None:
        for split in pair.source.false_files:
            for links in read_links(pair.source, split, pair.key, pair.ends, self.findings, false=True):
                pair.add(links, split, self.findings, false=True)

    def _read_edges(self, edges: EdgesSource, router: Router) -> None:
        declared = list(self.types)
        for split in edges.files:
            for head, tail, links in router.route(split):
                if (head, tail) not in self.edge_pairs:
                    self._add_edge_pair(edges, head, tail)
                self.edge_pairs[head, tail].add(links, split, self.findings)
        if not self.pairs:
            raise InputError("\n".join(self.findings.errors) or "edges: there are no triples")
        self.pairs = {pair.name: pair for _, pair in sorted(self.edge_pairs.items())}
        self.types = {
            name: self.types[name] for name in [*declared, *sorted(self.types.keys() - {*declared})]
        }

        relations = sorted({name for pair in self.pairs.values() for name in pair.relation_names})
        symmetric = relations if edges.symmetric is True else edges.symmetric or []
        for name in set(symmetric) - set(relations):
            raise InputError(f"edges.symmetric: no relation {name!r}. {suggest(name, relations)}")
        for pair in self.pairs.values():
            own = self.recipe.pairs.get(pair.name, PairSource())
            if pair.head is pair.tail and "symmetric" not in own.model_fields_set:
                pair.source.symmetric = [name for name in pair.relation_names if name in symmetric]

    def _add_edge_pair(self, edges: EdgesSource, head: str, tail: str) -> None:
        """An entry of `pairs` without a table refines the pair that has its name, or its two types."""
        entries = self.recipe.pairs
        named = [
            n for n, own in entries.items() if not own.has_triples and (own.head, own.tail) == (head, tail)
        ]
        name = named[0] if named else pair_name(head, tail)
        while name in self.pairs:
            name += "_"
        own = entries.get(name)
        if own and (own.has_triples or own.head not in (None, head) or own.tail not in (None, tail)):
            raise InputError(f"pairs.{name}: `edges` gives this name to the pair from {head!r} to {tail!r}")
        source = pair_source(edges, head, tail, own, f"pairs.{name}")
        pair = PairBuilder(name, source, self._type(head), self._type(tail), self.scratch)
        self.pairs[name] = self.edge_pairs[head, tail] = pair

    def _read_false_edges(self, edges: EdgesSource, router: Router) -> None:
        for split in edges.false_files:
            for head, tail, links in router.route(split, false=True):
                if pair := self.edge_pairs.get((head, tail)):
                    pair.add(links, split, self.findings, false=True)
                else:
                    what = "edges: false triples between types that no true one links"
                    places = links.places(np.ones(len(links), bool))
                    self.findings.count(what, len(links), places, "They are left out.")


def _degree(type: str, size: int, pairs: list[SortedPair]) -> np.ndarray:
    """Each entity's training triples [size]. A stream is not read here, so it counts as one for everybody."""
    degree = np.zeros(size, np.int64)
    for pair in pairs:
        columns = [column for column, end in ((0, pair.pair.head), (2, pair.pair.tail)) if end == type]
        if columns:
            degree += pair.source.streaming
            for triples in pair.triples(pair.true["train"]):
                np.add.at(degree, triples[:, columns].ravel(), 1)
    return degree


def _is_same(table: object, other: object) -> bool:
    return table is other or (isinstance(table, str | list) and type(other) is type(table) and table == other)
