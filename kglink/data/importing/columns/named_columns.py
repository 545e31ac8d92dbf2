"""The columns that a config names in each table. Any of them shows that a row is the table's header."""

from collections.abc import Iterator
from itertools import chain

from kglink.data.importing.graph_source import GraphSource
from kglink.data.importing.sources import EntitySource, TableSource, TripleSource
from kglink.data.tables import TableFormat


class NamedColumns:
    def __init__(self, sources: GraphSource) -> None:
        self._mentions = list(_mentions(sources))

    def of(self, table: TableSource, format: TableFormat | None) -> list[str]:
        """With another `format`, such as another sheet, the same file is another table."""
        same = (names for other, own, names in self._mentions if is_same(table, other) and own == format)
        return list(chain(*same))


def is_same(table: object, other: object) -> bool:
    return table is other or (isinstance(table, str | list) and type(other) is type(table) and table == other)


def triple_names(source: TripleSource) -> list[str]:
    """The columns that `columns` names."""
    stated = (names for _, names in source.columns or [] if names is not None)
    return [name for names in stated for name in (names if isinstance(names, list) else [names])]


def _mentions(sources: GraphSource) -> Iterator[tuple[TableSource, TableFormat | None, list[str]]]:
    nodes = sources.nodes

    def of_type(type: str | None, names: list[str]) -> tuple[TableSource, TableFormat | None, list[str]]:
        own = sources.entities.get(type or "", EntitySource())
        holder = nodes if nodes and own.file is None else own
        return holder.file, holder.format, names

    for type, own in sources.entities.items():
        encoded = sources.encoder_columns.get(f"entities.{type}", [])
        yield of_type(type, [*filter(None, [own.id, own.name]), *own.where, *encoded])
    if nodes:
        yield nodes.file, nodes.format, sources.encoder_columns.get("nodes", [])
    for pair in sources.pairs.values():
        if pair.join:
            yield of_type(pair.head, [pair.join.head])
            yield of_type(pair.tail, [pair.join.tail])
    for links in filter(None, [*sources.pairs.values(), sources.edges]):
        # A held-out table may lack a weight, and is not to lose its first row for that.
        extras = [column for name, column in links.extras.items() if name != "weight"]
        for split, table in links.files.items():
            named = links.extras.values() if split == "train" else extras
            yield table, links.format, [*triple_names(links), *named, *filter(None, [links.time])]
