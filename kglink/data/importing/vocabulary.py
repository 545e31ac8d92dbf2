"""Numbering ids as they are read, which turns links between ids into triples of numbers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, repeat
from typing import Self

import numpy as np
import pyarrow as pa

from kglink.data.importing.diagnostics import Diagnostics
from kglink.data.tables import Rows

NO_TRUE_TRIPLE = "false triples with an id that is in no true one"


class Vocabulary:
    """Ids numbered as they arrive. The first `listed` come from a table, and keep their order."""

    def __init__(self, listed: Iterable[str] = ()) -> None:
        self._numbers = {id: number for number, id in enumerate(listed)}
        self.listed = len(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[str]:
        return iter(self._numbers)

    def find(self, ids: pa.Array) -> np.ndarray:
        """ids [m], none null -> numbers [m], -1 for an unknown id."""
        encoded = ids.dictionary_encode()
        distinct = encoded.dictionary.to_numpy(zero_copy_only=False)
        numbers = np.fromiter(map(self._numbers.get, distinct, repeat(-1)), np.int64, len(distinct))
        return numbers[encoded.indices.to_numpy()]

    def add(self, ids: pa.Array) -> np.ndarray:
        """Like `find`, but an unknown id gets the next number."""
        for id in ids.unique().to_pylist():
            self.add_one(id)
        return self.find(ids)

    def add_one(self, id: str) -> int:
        return self._numbers.setdefault(id, len(self._numbers))

    def added(self) -> list[str]:
        """The ids that were not listed, sorted."""
        return sorted(islice(self._numbers, self.listed, None))

    def final_ids(self) -> pa.Array:
        """All ids, in the order of their final numbers."""
        return pa.array([*islice(self._numbers, self.listed), *self.added()], pa.string())

    def final_numbers(self) -> np.ndarray:
        """For each number [n], the one that it has once the added ids are sorted."""
        numbers = np.arange(len(self))
        numbers[[self._numbers[id] for id in self.added()]] = np.arange(self.listed, len(self))
        return numbers

    def places_by_id(self) -> np.ndarray:
        """For each final number [n], its place among the sorted ids. Whole numbers come first, by value."""

        def key(id: str) -> tuple[bool, int, str, str]:
            digits = id.lstrip("0")
            return (False, len(digits), digits, id) if id.isdecimal() else (True, 0, id, id)

        places = np.empty(len(self), np.int64)
        places[self.final_numbers()[[self._numbers[id] for id in sorted(self, key=key)]]] = range(len(self))
        return places


@dataclass(frozen=True)
class Slot:
    """One place of a triple. `missing` says what becomes of an unknown id there: error, add or skip."""

    vocabulary: Vocabulary
    missing: str
    problem: str
    remedy: str

    @classmethod
    def of_type(cls, name: str, vocabulary: Vocabulary, missing: str, id_column: str) -> Self:
        problem = f"ids that are missing from the table of {name!r}"
        remedy = (
            f"Set entities.{name}.missing to add or skip, or entities.{name}.id if the ids are not those "
            f"of the column {id_column!r}, such as {next(iter(vocabulary), '')[:80]!r}."
        )
        return cls(vocabulary, missing, problem, remedy)


class Numbering:
    """Numbers the links of the pair `name`. If `relations` are listed, any other one is an error."""

    def __init__(self, name: str, head: Slot, relations: Sequence[str] | None, tail: Slot) -> None:
        self.name, self.relations = name, Vocabulary(sorted(set(relations or [])))
        self.ends = {"head": head.vocabulary, "tail": tail.vocabulary}
        remedy = f"List them in pairs.{name}.relations, or select rows with `where`."
        missing = "error" if relations else "add"
        relation = Slot(self.relations, missing, "relations that are not listed", remedy)
        self.slots = {"head": head, "relation": relation, "tail": tail}

    def __call__(
        self, links: Rows, diagnostics: Diagnostics, false: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Links [n] -> triples [m, 3] and their values [m, k]: the time, if there is one, and the extras.

        False links add nothing to the graph.
        """
        if "relation" not in links.table.column_names:
            links = links.with_column("relation", pa.repeat(self.name, len(links)))
        triples = np.stack([slot.vocabulary.find(links[role]) for role, slot in self.slots.items()], axis=1)
        keep = np.ones(len(links), bool)
        for column, (role, slot) in enumerate(self.slots.items()):
            if slot.missing == "add" and not false:
                continue
            unknown = triples[:, column] < 0
            fatal = slot.missing == "error"
            problem = NO_TRUE_TRIPLE if slot.missing == "add" else slot.problem
            what = f"pairs.{self.name}: {problem}"
            advice = slot.remedy if fatal else "Their triples are left out."
            diagnostics.count(what, unknown.sum(), links.cite(role, unknown), advice, fatal)
            keep &= ~unknown
        if not keep.all():
            links, triples = links.filter(keep), triples[keep]

        for column, (role, slot) in enumerate(self.slots.items()):
            if (new := triples[:, column] < 0).any():
                count = len(slot.vocabulary)
                triples[new, column] = slot.vocabulary.add(links[role].filter(new))
                if slot.vocabulary.listed:
                    what, added = f"pairs.{self.name}: {slot.problem}", len(slot.vocabulary) - count
                    diagnostics.count(what, added, links.cite(role, new), "They are added, with blank cells.")
        names = [name for name in links.table.column_names if name.startswith(("time", "extra"))]
        values = [links[name].to_numpy() for name in names]
        return triples, np.stack(values, axis=1) if values else np.empty((len(triples), 0))
