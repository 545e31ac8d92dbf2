"""Which columns of a table hold its triples."""

from kglink.data.tables.names import find_triple
from kglink.data.tables.table import Table
from kglink.errors import InputError


def triple_columns(table: Table) -> tuple[str, str | None, str]:
    """The head, relation and tail columns: those with the usual names, or else by position."""
    names = table.columns
    if places := find_triple(names):
        head, relation, tail = places
        if relation is None and len(names) == 3 and {head, tail} == {0, 2}:
            relation = 1
        return names[head], None if relation is None else names[relation], names[tail]
    if len(names) == 3:
        return names[0], names[1], names[2]
    if len(names) == 2:
        return names[0], None, names[1]
    if len(names) == 1:
        raise InputError(
            f"{table.name}: triples need two or three columns, but it has one. "
            f"If something unusual separates its cells, set {table.request.setting('delimiter')}."
        )
    key = ".".join(filter(None, [table.request.key, "columns"]))
    raise InputError(
        f"{table.name}: cannot tell which of its {len(names)} columns ({', '.join(names[:12])}) hold the "
        f"triples. Name them: `{key}: {{head: ..., relation: ..., tail: ...}}`."
    )
