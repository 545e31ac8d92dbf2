"""The names that people usually give to columns, and which columns hold a table's triples."""

import re
from collections.abc import Sequence

from kglink.data.tables.table import Table
from kglink.errors import InputError

# Head and tail names count only as a pair: beside `subject` and `object`, `source` is where a fact came from.
ENDS = [
    ("head", "tail"),
    ("subject", "object"),
    ("source", "target"),
    ("source", "destination"),
    ("src", "dst"),
    ("from", "to"),
    ("start", "end"),
    ("lhs", "rhs"),
    ("h", "t"),
    ("s", "o"),
]
RELATIONS = ["relation", "predicate", "relationship", "rel", "relation type", "edge type", "type", "r", "p"]
# Neo4j and Neptune mark the head, relation and tail, beside properties that may have any name.
MARKS = [
    r":START_ID(\(.*\))?$|^~from$|^_start$",
    r":TYPE$|^~label$|^_type$",
    r":END_ID(\(.*\))?$|^~to$|^_end$",
]
MEASURES = {"weight", "score", "value", "count", "confidence", "rating", "time", "timestamp", "date", "year"}
ATTRIBUTES = {"key", "name", "title", "label", "text", "description", "definition", "type", "category"}


def words(name: str) -> str:
    """`headId`, `HEAD_ID` and `# Head id` are all `head id`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).casefold()


def find_triple(names: Sequence[str]) -> tuple[int, int | None, int] | None:
    """The places of the head, relation and tail among column names, if they have the usual ones."""
    start, type, end = (next((n for n, name in enumerate(names) if re.search(m, name)), None) for m in MARKS)
    plain = [words(name) for name in names]
    places = {re.sub(r" (id|entity|node)$", "", name): place for place, name in enumerate(plain)}
    places |= {name: place for place, name in enumerate(plain)}
    # Beside `subject` and `object`, KGX has the relation in `predicate`, and a finer term in `relation`.
    preferred = ["predicate", *RELATIONS] if "subject" in places else RELATIONS
    relation = next((places[name] for name in preferred if name in places), None)
    if start is not None and end is not None:
        return start, relation if type is None else type, end
    for head, tail in ENDS:
        if head in places and tail in places:
            return places[head], relation, places[tail]
    return None


def is_relation(name: str) -> bool:
    """Whether this is a name for the column of relations, and hardly the name of a relation."""
    plain = words(name)
    return plain in ("relation", "predicate", "relationship", "relation type", "edge type", "relation id")


def is_id(name: str) -> bool:
    return re.fullmatch(r"(\w+ ){0,2}id", words(name)) is not None


def is_attribute(name: str) -> bool:
    """Whether tables of entities often have a column of this name."""
    return is_id(name) or words(name) in ATTRIBUTES


def triple_columns(table: Table, names: list[str] | None = None) -> tuple[str, str | None, str]:
    """The head, relation and tail columns, among `names`: those with the usual names, or else by position."""
    names = names or table.columns
    setting = ".".join(filter(None, [table.request.key, "columns"]))
    if places := find_triple(names):
        head, relation, tail = places
        is_between = len(names) == 3 and {head, tail} == {0, 2}
        if relation is None and is_between and words(names[1]) not in MEASURES:
            relation = 1
        if relation is None and len(names) > 2:
            others = [name for place, name in enumerate(names) if place not in places]
            table.note(f"none of {others[:12]} is read as the relation; `{setting}` can name one")
        if relation is not None and len(rivals := list(filter(is_relation, names))) > 1:
            table.note(f"of {rivals}, {names[relation]!r} is read as the relation; `{setting}` decides")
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
