"""From links between ids to triples of numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from kglink.data.importing.findings import Findings
from kglink.data.importing.selection import Selection
from kglink.data.importing.types.vocabulary import Vocabulary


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

    @classmethod
    def of_relations(cls, key: str, relations: list[str] | None) -> Self:
        vocabulary = Vocabulary(sorted(set(relations or [])))
        remedy = f"List them in {key}.relations, or select rows with `where`."
        return cls(vocabulary, "error" if relations else "add", "relations that are not listed", remedy)


@dataclass(frozen=True)
class Numbering:
    """Numbers the links of the pair `name`. `slots` are `head`, `relation` and `tail`, in that order."""

    name: str
    slots: Mapping[str, Slot]

    def __call__(
        self, links: Selection, findings: Findings, *, false: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Links [n] -> triples [m, 3] and their extras [m, k]. False links add nothing to the graph."""
        if "relation" not in links.table.column_names:
            links = links.with_column("relation", pa.repeat(self.name, len(links)))
        triples = np.stack([slot.vocabulary.find(links[role]) for role, slot in self.slots.items()], axis=1)
        keep = np.ones(len(links), bool)
        for column, (role, slot) in enumerate(self.slots.items()):
            if slot.missing == "add" and not false:
                continue
            unknown = triples[:, column] < 0
            fatal = slot.missing == "error"
            problem = (
                "false triples with an id that is in no true one" if slot.missing == "add" else slot.problem
            )
            advice = slot.remedy if fatal else "Their triples are left out."
            findings.count(
                f"pairs.{self.name}: {problem}", unknown.sum(), links.cite(role, unknown), advice, fatal
            )
            keep &= ~unknown
        if not keep.all():
            links, triples = links.filter(keep), triples[keep]

        for column, (role, slot) in enumerate(self.slots.items()):
            if (new := triples[:, column] < 0).any():
                count = len(slot.vocabulary)
                triples[new, column] = slot.vocabulary.add(links[role].filter(new))
                if slot.vocabulary.listed:
                    what, added = f"pairs.{self.name}: {slot.problem}", len(slot.vocabulary) - count
                    findings.count(what, added, links.cite(role, new), "They are added, with blank cells.")
        extras = [links[name].to_numpy() for name in links.table.column_names if name.startswith("extra")]
        return triples, np.stack(extras, axis=1) if extras else np.empty((len(triples), 0))
