"""One pair during an import: its triples go from provisional numbers, through sorted keys, to the store."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from kglink.data.importing.findings import Findings
from kglink.data.importing.pairs.numbering import Numbering, Slot
from kglink.data.importing.selection import Selection
from kglink.data.importing.sources import PairSource
from kglink.data.importing.spool import Spool
from kglink.data.importing.types.type_builder import TypeBuilder
from kglink.data.known import Packing
from kglink.data.store import PairFiles, StoredPair, Which, write_array
from kglink.errors import InputError, suggest
from kglink.schema import ANSWER, GIVEN, SPLITS, Pair, Split


class PairBuilder:
    """Collects triples while the vocabularies grow. Extras travel in the spools as the bits of a float64."""

    def __init__(
        self, name: str, source: PairSource, head: TypeBuilder, tail: TypeBuilder, scratch: Path
    ) -> None:
        self.name, self.source, self.head, self.tail = name, source, head, tail
        self.key = f"pairs.{name}"
        self.ends = {"head": head.vocabulary, "tail": tail.vocabulary}
        listed = source.relations or ([name] if source.streaming else None)
        self.relations = Slot.of_relations(self.key, listed)
        heads, tails = (
            Slot.of_type(end.name, end.vocabulary, end.missing, end.id_column) for end in (head, tail)
        )
        self._number = Numbering(name, {"head": heads, "relation": self.relations, "tail": tails})
        self._true = {split: Spool(scratch, 3 + len(source.extras)) for split in SPLITS}
        self._false = {split: Spool(scratch, 3) for split in SPLITS}

    @property
    def relation_names(self) -> list[str]:
        return sorted(self.relations.vocabulary)

    def add(self, links: Selection, split: Split, findings: Findings, *, false: bool = False) -> None:
        triples, extras = self._number(links, findings, false=false)
        (self._false if false else self._true)[split].append(np.hstack([triples, extras.view(np.int64)]))

    def add_matches(self, heads: np.ndarray, tails: np.ndarray) -> None:
        if self.source.relations:
            raise InputError(f"{self.key}.relations: the relation of a `join` is the pair's name")
        relation = self.relations.vocabulary.add_one(self.name)
        self._true["train"].append(np.stack([heads, np.full_like(heads, relation), tails], axis=1))

    def finish(self, numbers: Mapping[str, np.ndarray], findings: Findings) -> "SortedPair":
        """Renumber by each type's final `numbers`, sort, and drop repeats."""
        if not self.source.streaming and not any(map(len, self._true.values())):
            skipped = [warning for warning in findings.warnings if warning.startswith(f"{self.key}: ")]
            raise InputError("\n".join(findings.errors or [f"{self.key}: there are no triples", *skipped]))
        heads, tails = numbers[self.head.name], numbers[self.tail.name]
        relations = self.relations.vocabulary.final_numbers()
        if len(heads) * len(relations) * len(tails) >= 2**63:
            raise InputError(f"{self.key}: heads x relations x tails must stay below 2^63; divide the pair")
        packing = Packing(len(relations), len(tails))

        def sort(raw: Spool, what: str) -> Spool:
            keys = Spool(raw.folder, raw.width - 2)
            for rows in raw.chunks():
                packed = packing.pack(heads[rows[:, 0]], relations[rows[:, 1]], tails[rows[:, 2]])
                keys.append(np.column_stack([packed, rows[:, 3:]]))
            distinct = Spool(raw.folder, keys.width, keys.drain_sorted())
            advice = "Each counts once" + (", with the extras of its first row." if keys.width > 1 else ".")
            findings.count(f"{self.key}: duplicate {what}", len(raw) - len(distinct), advice=advice)
            raw.clear()
            return distinct

        source = self.source
        within = {split: f" in {split}" if getattr(source, split) is not None else "" for split in SPLITS}
        true = {split: sort(raw, f"triples{within[split]}") for split, raw in self._true.items()}
        false = {split: sort(raw, f"false triples in {split}") for split, raw in self._false.items()}
        names, symmetric = tuple(self.relation_names), self._symmetric()
        pair = Pair(
            self.name, self.head.name, self.tail.name, names, symmetric, source.predict, source.weight
        )
        return SortedPair(pair, source, len(heads), packing, true, false)

    def _symmetric(self) -> tuple[str, ...]:
        names, stated = self.relation_names, self.source.symmetric
        if stated and self.head is not self.tail:
            raise InputError(f"{self.key}.symmetric: needs `head` and `tail` to be the same type")
        if isinstance(stated, bool):
            return tuple(names) if stated else ()
        for name in set(stated) - set(names):
            raise InputError(f"{self.key}.symmetric: no relation {name!r}. {suggest(name, names)}")
        return tuple(sorted(set(stated)))


class SortedPair:
    """Each split as a spool of distinct, sorted rows: a triple's key, then its extras."""

    def __init__(
        self,
        pair: Pair,
        source: PairSource,
        heads: int,
        packing: Packing,
        true: dict[Split, Spool],
        false: dict[Split, Spool],
    ) -> None:
        self.pair, self.source, self.packing, self.true = pair, source, packing, true
        self.is_symmetric = np.isin(pair.relations, pair.symmetric)
        self._heads, self._false = heads, false

    def triples(self, spool: Spool) -> Iterator[np.ndarray]:
        """The triples [m, 3] of one of this pair's spools, in chunks."""
        return (self.packing.unpack(rows[:, 0]) for rows in spool.chunks())

    def write(self, files: PairFiles) -> StoredPair:
        hashes: dict[str, str] = {}
        for split in SPLITS:
            true, false = self.triples(self.true[split]), self.triples(self._false[split])
            hashes[split] = write_array(files.triples(split), true, np.int32, 3)
            hashes[f"false_triples.{split}"] = write_array(files.false_triples(split), false, np.int32, 3)
        for number, name in enumerate(self.source.extras):
            values = (chunk for split in SPLITS for chunk in self._extra(split, number))
            is_whole = all(((chunk == np.round(chunk)) & (abs(chunk) <= 2**53)).all() for chunk in values)
            dtype = np.int64 if is_whole and name != "weight" else np.float32
            for split in SPLITS:
                path = files.extra(split, number)
                hashes[f"extras.{name}.{split}"] = write_array(path, self._extra(split, number), dtype)
        self._write_known(files, "train", [self.true["train"]])
        self._write_known(files, "all", list(self.true.values()))
        self._write_known(files, "false", [self._false["train"]])
        return StoredPair(
            extras=list(self.source.extras), heads=self._heads, tails=self.packing.answers, hashes=hashes
        )

    def _extra(self, split: Split, number: int) -> Iterator[np.ndarray]:
        return (rows.view(np.float64)[:, 1 + number] for rows in self.true[split].chunks())

    def _write_known(self, files: PairFiles, which: Which, spools: list[Spool]) -> None:
        for side in GIVEN:
            packing = self.packing if side == "tail" else Packing(self.packing.relations, self._heads)
            keys = Spool(spools[0].folder)
            for triples in (triples for spool in spools for triples in self.triples(spool)):
                for part in (triples, triples[self.is_symmetric[triples[:, 1]], ::-1]):
                    keys.append(packing.pack(part[:, GIVEN[side]], part[:, 1], part[:, ANSWER[side]]))
            write_array(files.known(side, which), keys.drain_sorted(), np.int64)
