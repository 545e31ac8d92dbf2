"""All of a graph's sources, validated, with their paths resolved."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from kglink.data.files import hub
from kglink.data.importing.sources import EdgesSource, EntitySource, NodesSource, PairSource, TableSource
from kglink.data.tables import TableFormat, fingerprint
from kglink.errors import InputError
from kglink.schema import SPLITS
from kglink.support.hashing import digest
from kglink.support.settings import Settings

S = TypeVar("S", bound=Settings)
TABLE_KEYS = ("file", *SPLITS)


@dataclass(frozen=True)
class GraphSource:
    entities: dict[str, EntitySource]
    pairs: dict[str, PairSource]
    nodes: NodesSource | None
    edges: EdgesSource | None
    # The columns that a config's encoders name, by the key of their type. They help to find a header.
    encoder_columns: dict[str, list[str]]

    @classmethod
    def parse(
        cls, entities: Mapping[str, Any], pairs: Mapping[str, Any], nodes: Any, edges: Any, data_dir: Path
    ) -> Self:
        if not pairs and edges is None:
            raise InputError("pairs: a graph needs at least one pair, or `edges`")

        def parse(kind: type[S], values: Any, key: str) -> S:
            return parse_source(kind, values, key, data_dir)

        types = {f"entities.{name}": values for name, values in entities.items()} | {"nodes": nodes}
        return cls(
            {str(name): parse(EntitySource, values, f"entities.{name}") for name, values in entities.items()},
            {str(name): parse(PairSource, values, f"pairs.{name}") for name, values in pairs.items()},
            None if nodes is None else parse(NodesSource, nodes, "nodes"),
            None if edges is None else parse(EdgesSource, edges, "edges"),
            {
                key: names
                for key, values in types.items()
                if (names := getattr(values, "encoder_columns", []))
            },
        )

    def fingerprint(self) -> str:
        """Changes with any setting or table. Paths count too, because the store's messages name them."""
        sources = [*self.entities.values(), *self.pairs.values(), self.nodes, self.edges]
        states = [_state(source) for source in sources if source]
        return digest(list(self.entities), list(self.pairs), states, self.encoder_columns)

    @property
    def is_split_here(self) -> bool:
        return any(source.is_split_here for source in [*self.pairs.values(), self.edges] if source)

    def missing(self, type: str) -> str:
        """What becomes of an id that the table of `type` lacks."""
        own = self.entities.get(type, EntitySource())
        inherits = own.file is None and "missing" not in own.model_fields_set
        return self.nodes.missing if self.nodes and inherits else own.missing


def parse_source(kind: type[S], values: Any, key: str, data_dir: Path) -> S:
    """A copy of the settings in `values`, with absolute paths. A bare table stands for its `file`."""
    if values is None:
        values = {}
    elif not isinstance(values, Mapping | Settings):
        values = {"file": values}
    source = narrow(kind, values) if isinstance(values, kind) else kind.parse(values, key)
    if isinstance(source, EdgesSource) or (isinstance(source, PairSource) and source.has_triples):
        source.check_time(key)
    return _with_tables(source, lambda table: _resolve(table, data_dir))


def _resolve(table: TableSource, data_dir: Path) -> TableSource:
    """Make the paths in `table` absolute, and download those on the Hub."""
    if isinstance(table, str) and (url := hub.URL.fullmatch(table)):
        return str(hub.download(url))
    if isinstance(table, str | os.PathLike):
        return str(data_dir.expanduser().absolute() / Path(table).expanduser())
    return [_resolve(part, data_dir) for part in table] if isinstance(table, list | tuple) else table


def refine(base: S, changes: Settings) -> S:
    """`base` with the settings that were stated in `changes`."""
    stated = {key: value for key, value in changes if key in changes.model_fields_set and value is not None}
    return base.model_copy(update=stated)


def narrow(kind: type[S], source: Settings) -> S:
    """Drop the fields that a subclass adds: encoders and decoders are no part of the data."""
    stated = source.model_fields_set & set(kind.model_fields)
    return kind.model_construct(stated, **{key: getattr(source, key) for key in kind.model_fields})


def _with_tables(source: S, change: Callable[[TableSource], Any]) -> S:
    """A copy of `source` with `change` applied to each of its tables."""
    update = {key: change(table) for key in TABLE_KEYS if (table := getattr(source, key, None)) is not None}
    if "false_triples" in source.model_fields_set:
        update["false_triples"] = _with_tables(dict(source)["false_triples"], change)
    return source.model_copy(update=update)


def _state(source: Settings) -> Any:
    """The stated settings as JSON-like values, with a fingerprint in place of each table."""
    format: TableFormat | None = dict(source)["format"]

    def identify(table: TableSource) -> Any:
        return [fingerprint(table, format), str(table) if isinstance(table, str | list) else None]

    if isinstance(source, PairSource) and source.streaming:
        # The store holds nothing of a stream, and a fingerprint would take a pass over it.
        source = source.model_copy(update={"file": None, "train": None})
    return _with_tables(source, identify).model_dump(exclude_unset=True, warnings=False)
