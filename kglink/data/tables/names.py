"""The names that people usually give to columns."""

import re
from collections.abc import Sequence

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
MEASURES = {"weight", "score", "value", "count", "confidence", "rating", "time", "timestamp", "date", "year"}
ATTRIBUTES = {"key", "name", "title", "label", "text", "description", "definition", "type", "category"}


def words(name: str) -> str:
    """`headId`, `HEAD_ID` and `# Head id` are all `head id`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).casefold()


def find_triple(names: Sequence[str]) -> tuple[int, int | None, int] | None:
    """The places of the head, relation and tail among column names, if they have the usual ones."""
    plain = [words(name) for name in names]
    places = {re.sub(r" (id|entity|node)$", "", name): place for place, name in enumerate(plain)}
    places |= {name: place for place, name in enumerate(plain)}
    for head, tail in ENDS:
        if head in places and tail in places:
            return (
                places[head],
                next((places[name] for name in RELATIONS if name in places), None),
                places[tail],
            )
    return None


def is_relation(name: str) -> bool:
    """Whether this is a name for the column of relations, and hardly the name of a relation."""
    return words(name) in (
        "relation",
        "predicate",
        "relationship",
        "relation type",
        "edge type",
        "relation id",
    )


def is_id(name: str) -> bool:
    return re.fullmatch(r"(\w+ ){0,2}id", words(name)) is not None


def is_attribute(name: str) -> bool:
    """Whether tables of entities often have a column of this name."""
    return is_id(name) or words(name) in ATTRIBUTES
