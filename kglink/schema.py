"""What a graph is made of: entity types, and pairs of types with their relations."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from kglink.errors import InputError, suggest

Side = Literal["head", "tail"]
Split = Literal["train", "valid", "test"]
SPLITS: tuple[Split, ...] = ("train", "valid", "test")
TimeKind = Literal["numbers", "dates"]
History = Literal["split", "rolling"]
Cut = Literal["global", "mixed"]

# For the side that a query asks for: the column of a triple that it gives, and the column that answers it.
GIVEN: dict[Side, int] = {"tail": 0, "head": 2}
ANSWER: dict[Side, int] = {"tail": 2, "head": 0}


@dataclass(frozen=True)
class Pair:
    """The triples from one entity type to another. A relation's number is its place in `relations`.

    `time` says what its times are, where dates count days since 1970. With `repeats`, a link that happens
    again is a new event. `history` says what a query sees: the earlier splits, or all before its own time.
    `cut` is "global" if each split ends before the next begins, and None without times or held-out triples.
    With `one_to_one`, a head has at most one tail, and a tail at most one head.
    """

    name: str
    head: str
    tail: str
    relations: tuple[str, ...]
    symmetric: tuple[str, ...] = ()
    predict: Literal["head", "tail", "both"] = "both"
    weight: float = 1.0
    time: TimeKind | None = None
    repeats: bool = False
    history: History = "split"
    cut: Cut | None = None
    one_to_one: bool = False

    @property
    def sides(self) -> tuple[Side, ...]:
        """The sides that are evaluated."""
        return ("tail", "head") if self.predict == "both" else (self.predict,)

    @property
    def trained_sides(self) -> tuple[Side, ...]:
        """A symmetric triple is stored one way round, so both of its ends must learn to find the other."""
        return ("tail", "head") if self.symmetric else self.sides

    def is_symmetric(self, relations: np.ndarray) -> np.ndarray:
        """relations [m] -> bool [m]."""
        return np.isin(relations, [self.relations.index(name) for name in self.symmetric])

    def directed(self, relations: np.ndarray, side: Side) -> np.ndarray:
        """relations [m] -> [m]. A head is asked for through an inverse, numbered after all of the relations.

        A symmetric relation is its own inverse.
        """
        is_inverse = (side == "head") & ~self.is_symmetric(relations)
        return relations.astype(np.int64) + len(self.relations) * is_inverse

    def both_ways(self, triples: np.ndarray) -> np.ndarray:
        """triples [n, 3] -> those, and after them the reverse of each whose relation is symmetric."""
        return np.concatenate([triples, triples[self.is_symmetric(triples[:, 1]), ::-1]])

    @staticmethod
    def opposite(side: Side) -> Side:
        """The other side."""
        return "head" if side == "tail" else "tail"

    def given_type(self, side: Side) -> str:
        """The type of the entity in a query that asks for `side`."""
        return self.head if side == "tail" else self.tail

    def answer_type(self, side: Side) -> str:
        """The type of the candidates of a query that asks for `side`."""
        return self.tail if side == "tail" else self.head


@dataclass(frozen=True)
class Schema:
    """The number of entities of each type, and the pairs. Their order is the same on every process."""

    entities: dict[str, int]
    pairs: dict[str, Pair]

    def pairs_with(self, pair: str | None, relation: str | None) -> list[Pair]:
        """The pairs that have this name and this relation, where None fits all. There is at least one."""
        if pair is not None and pair not in self.pairs:
            raise InputError(f"no pair {pair!r}. {suggest(pair, self.pairs)}")
        pairs = list(self.pairs.values()) if pair is None else [self.pairs[pair]]
        if relation is not None and not any(relation in found.relations for found in pairs):
            known = dict.fromkeys(name for found in pairs for name in found.relations)
            within = f" in {pair!r}" if pair else ""
            raise InputError(f"no relation {relation!r}{within}. {suggest(relation, known)}")
        return [found for found in pairs if relation is None or relation in found.relations]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Schema":
        pairs = {}
        for name, pair in values["pairs"].items():
            pairs[name] = Pair(**pair | {key: tuple(pair[key]) for key in ("relations", "symmetric")})
        return cls(dict(values["entities"]), pairs)
