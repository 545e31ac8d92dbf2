"""Reading a table of relations and their texts."""

from pathlib import Path

from kglink.data.importing.selection import select
from kglink.data.tables import open_table
from kglink.errors import InputError


def relation_texts(path: Path, key: str) -> dict[str, str]:
    """A relation is in the first column and its text in the second."""
    table, texts = open_table(path, kind="entities", key=key), {}
    if len(table.columns) < 2:
        raise InputError(f"{key}: {table.name} needs two columns, a relation and its text")
    first, second = table.columns[:2]
    if table.has_header:  # It may be a relation that only looks like one.
        texts[first] = second
    for rows in select(table, [first, second], {}, key):
        texts |= zip(rows.ids(first).to_pylist(), rows[second].to_pylist(), strict=True)
    return {name: str(text) for name, text in texts.items() if name and text}
