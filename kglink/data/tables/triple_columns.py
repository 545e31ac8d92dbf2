"""Which columns of a table hold its triples."""

from kglink.data.tables.names import MEASURES, find_triple, is_relation, words
from kglink.data.tables.table import Table
from kglink.errors import InputError


def triple_columns(table: Table) -> tuple[str, str | None, str]:
    """The head, relation and tail columns: those with the usual names, or else by position."""
    names = table.columns
    setting = ".".join(filter(None, [table.request.key, "columns"]))
    if places := find_triple(names):
        head, relation, tail = places
        if (
            relation is None
            and len(names) == 3
            and {head, tail} == {0, 2}
            and words(names[1]) not in MEASURES
        ):
            relation = 1
        if relation is None and len(names) > 2:
            others = [name for place, name in enumerate(names) if place not in places]
            table.note(f"none of {others[:12]} is read as the relation; `{setting}` can name one")
        return names[head], None if relation is None else names[relation], names[tail]
    if len(names) == 3:
        relation_name = next(filter(is_relation, names), names[1])
        head_name, tail_name = (name for name in names if name != relation_name)
        return head_name, relation_name, tail_name
    if len(names) == 2:
        if any(map(is_relation, names)):
            raise InputError(f"{table.name}: its columns are {names}, so the head or the tail is missing")
        return names[0], None, names[1]
    if len(names) == 1:
        raise InputError(
            f"{table.name}: triples need two or three columns, but it has one. "
            f"If something unusual separates its cells, set {table.request.setting('delimiter')}."
        )
    raise InputError(
        f"{table.name}: cannot tell which of its {len(names)} columns ({', '.join(names[:12])}) hold the "
        f"triples. Name them: `{setting}: {{head: ..., relation: ..., tail: ...}}`."
    )
