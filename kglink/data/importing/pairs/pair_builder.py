"""One pair during an import: its triples go from provisional numbers, through sorted keys, to the store."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice, product
from pathlib import Path

import numpy as np

from kglink.data.importing.diagnostics import Diagnostics
from kglink.data.importing.entity_tables import TypeBuilder
from kglink.data.importing.external_sort import Spill
from kglink.data.importing.pairs.earlier import NEW, EarlierSplits
from kglink.data.importing.sources import PairSource
from kglink.data.importing.timing.ticks import to_ticks, to_times
from kglink.data.importing.timing.time_column import TimeColumn
from kglink.data.importing.vocabulary import Numbering
from kglink.data.known import Packing
from kglink.data.store import (
    EXTRA,
    FALSE_TRIPLES,
    FIRST_TRIPLES,
    KNOWN,
    LATER,
    TIMES,
    TRIPLES,
    StoredPair,
    write_array,
)
from kglink.data.tables import Rows
from kglink.data.values.times import spell_time
from kglink.errors import InputError, suggest
from kglink.schema import GIVEN, SPLITS, Pair, Side, Split

TIME = 1  # In a pair with times, the column of a sorted row that has its tick.


class PairBuilder:
    """Collects triples while the vocabularies grow. Extras travel in the spills as the bits of a float64."""

    def __init__(
        self, name: str, source: PairSource, head: TypeBuilder, tail: TypeBuilder, scratch: Path
    ) -> None:
        self.name, self.source, self.head, self.tail = name, source, head, tail
        self.key = f"pairs.{name}"
        listed = source.relations or ([name] if source.streaming or self.is_unlabelled else None)
        self.numbering = Numbering(name, head.slot, listed, tail.slot)
        self.times = TimeColumn()  # The importer puts that of the pair's reader here.
        self._true = {split: Spill(scratch, 3 + bool(source.time) + len(source.extras)) for split in SPLITS}
        self._false = {split: Spill(scratch, 3 + bool(source.time)) for split in SPLITS}

    @property
    def is_unlabelled(self) -> bool:
        """Two tables can be matched by their words alone."""
        return self.source.one_to_one and not self.source.has_triples

    @property
    def relation_names(self) -> list[str]:
        return sorted(self.numbering.relations)

    def add(self, links: Rows, split: Split, diagnostics: Diagnostics, *, false: bool = False) -> None:
        self.add_numbered(*self.numbering(links, diagnostics, false), split, false)

    def add_numbered(self, triples: np.ndarray, values: np.ndarray, split: Split, false: bool) -> None:
        """triples [n, 3], with their values [n, k]: the time, if there is one, and the extras."""
        if self.source.time and not values.shape[1]:  # A false triple without a time was always known.
            values = np.full((len(triples), 1), -np.inf)
        bits = values.view(np.int64)
        if self.source.time:
            bits[:, 0] = to_ticks(values[:, 0])
        (self._false if false else self._true)[split].append(np.hstack([triples, bits]))

    def add_matches(self, heads: np.ndarray, tails: np.ndarray) -> None:
        if self.source.relations:
            raise InputError(f"{self.key}.relations: the relation of a `join` is the pair's name")
        relation = self.numbering.relations.add_one(self.name)
        self._true["train"].append(np.stack([heads, np.full_like(heads, relation), tails], axis=1))

    def finish(
        self, numbers: Mapping[str, np.ndarray], diagnostics: Diagnostics, *, may_be_empty: bool = False
    ) -> "SortedPair":
        """Renumber by each type's final `numbers`, sort, and drop duplicates."""
        may_be_empty |= self.source.streaming or self.is_unlabelled
        if not may_be_empty and not any(map(len, self._true.values())):
            diagnostics.raise_errors()
            skipped = [warning for warning in diagnostics.warnings if warning.startswith(f"{self.key}: ")]
            raise InputError("\n".join([f"{self.key}: there are no triples", *skipped]))
        heads, tails = numbers[self.head.name], numbers[self.tail.name]
        relations = self.numbering.relations.final_numbers()
        if len(heads) * len(relations) * len(tails) >= 2**63:
            raise InputError(f"{self.key}: heads x relations x tails must stay below 2^63; divide the pair")
        packing = Packing(len(relations), len(tails))

        def sort(raw: Spill, what: str, is_timed: bool, repeats: bool) -> Spill:
            keys = Spill(raw.folder, raw.width - 2)
            for rows in raw.chunks():
                packed = packing.pack(heads[rows[:, 0]], relations[rows[:, 1]], tails[rows[:, 2]])
                keys.append(np.column_stack([packed, rows[:, 3:]]))
            is_event = is_timed and repeats
            distinct = Spill(raw.folder, keys.width, keys.drain_sorted(1 + is_timed, 1 + is_event))
            advice = "Each counts once" + (
                ", with the extras of its first row." if keys.width > 1 + is_timed else "."
            )
            if is_timed and not self.source.repeats:
                advice = (
                    "Each counts once, at its earliest time. With `repeats: true`, each time is an event."
                )
            diagnostics.count(f"{self.key}: duplicate {what}", len(raw) - len(distinct), advice=advice)
            raw.clear()
            return distinct

        read = (row[:3] for raw in self._true.values() for rows in raw.chunks() for row in rows)
        first = [[int(heads[h]), int(relations[r]), int(tails[t])] for h, r, t in islice(read, FIRST_TRIPLES)]
        source = self.source
        within = {split: f" in {split}" if getattr(source, split) is not None else "" for split in SPLITS}
        true = {
            split: sort(raw, f"triples{within[split]}", bool(source.time), source.repeats)
            for split, raw in self._true.items()
        }
        false = {
            split: sort(raw, f"false triples in {split}", bool(source.time), False)
            for split, raw in self._false.items()
        }
        ends, names = (self.head.name, self.tail.name), tuple(self.relation_names)
        pair = Pair(self.name, *ends, names, self._symmetric(), source.predict, source.weight)
        if source.one_to_one:
            if source.time or len(names) > 1:
                found = "has a `time`" if source.time else f"has the {len(names):,} relations {names!r:.200}"
                raise InputError(
                    f"{self.key}.one_to_one: is for one relation without times, and this pair {found}"
                )
            pair = replace(pair, one_to_one=True)
        if source.time:
            history = source.history or ("rolling" if source.repeats else "split")
            pair = replace(pair, time=self.times.kind, repeats=source.repeats, history=history)
        later = Spill(true["train"].folder, true["train"].width)
        done = SortedPair(pair, source, len(heads), packing, true, false, first, later)
        if pair.time and pair.symmetric and not pair.repeats:
            for split, spill in true.items():
                true[split] = Spill(
                    spill.folder, spill.width, done.lowest_of_reverses(spill, TIME).drain_sorted()
                )
        return done

    def _symmetric(self) -> tuple[str, ...]:
        names, stated = self.relation_names, self.source.symmetric
        if stated and self.head is not self.tail:
            raise InputError(f"{self.key}.symmetric: needs `head` and `tail` to be the same type")
        if isinstance(stated, bool):
            return tuple(names) if stated else ()
        for name in set(stated) - set(names):
            raise InputError(f"{self.key}.symmetric: no relation {name!r}. {suggest(name, names)}")
        return tuple(sorted(set(stated)))


@dataclass(eq=False)
class SortedPair:
    """Each split as a spill of distinct, sorted rows: a triple's key, its tick if any, and its extras.

    `later` has the rows that a global cut keeps out of all splits, and `first_ticks` the stated first times.
    """

    pair: Pair
    source: PairSource
    heads: int
    packing: Packing
    true: dict[Split, Spill]
    false: dict[Split, Spill]
    first_triples: list[list[int]]
    later: Spill
    first_ticks: dict[Split, int] = field(default_factory=dict)
    earlier: EarlierSplits | None = None
    kept_splits: tuple[int, ...] = ()  # The places in SPLITS of those that keep their earlier triples.

    @property
    def ends(self) -> dict[int, str]:
        """The columns of a triple that hold entities, with their types."""
        return {0: self.pair.head, 2: self.pair.tail}

    def triples(self, spill: Spill) -> Iterator[np.ndarray]:
        """The triples [m, 3] of one of this pair's spills, in chunks."""
        return (self.packing.unpack(rows[:, 0]) for rows in spill.chunks())

    def undirected_keys(self, triples: np.ndarray) -> np.ndarray:
        """triples [m, 3] -> keys [m], the same for both directions of a symmetric triple."""
        heads, relations, tails = triples[:, 0], triples[:, 1], triples[:, 2]
        flip = self.pair.is_symmetric(relations) & (heads > tails)
        return self.packing.pack(np.where(flip, tails, heads), relations, np.where(flip, heads, tails))

    def earlier_labels(self, rows: np.ndarray) -> np.ndarray:
        """rows [m, width] -> the places in SPLITS [m] that they keep from an earlier graph, or NEW."""
        if self.earlier is None:
            return np.full(len(rows), NEW)
        times = to_times(rows[:, TIME]) if self.pair.time else None
        labels = self.earlier.of(self.pair, self.packing.unpack(rows[:, 0]), times)
        return np.where((labels == NEW) | np.isin(labels, self.kept_splits), labels, 0)

    def distribute(self, label: Callable[[np.ndarray], np.ndarray]) -> None:
        """Move each training row to its split. `label`: rows [m, width] -> places in SPLITS [m]."""
        pool = self.true["train"]
        self.true["train"] = Spill(pool.folder, pool.width)
        for rows in pool.chunks():
            labels = label(rows)
            for number, split in enumerate(SPLITS):
                self.true[split].append(rows[labels == number])
        pool.clear()

    def lowest_of_reverses(self, spill: Spill, column: int) -> Spill:
        """The rows of `spill`, in any order, where both directions of a link have the lower of their values.

        With `repeats`, only two of the same time are the directions of one link.
        """
        if not self.pair.symmetric:
            return spill
        together, result = Spill(spill.folder, 2 + spill.width), Spill(spill.folder, spill.width)
        for rows in spill.chunks():
            keys = self.undirected_keys(self.packing.unpack(rows[:, 0]))
            together.append(np.column_stack([keys, rows[:, TIME] * self.pair.repeats, rows]))
        spill.clear()
        for chunk in together.drain_sorted(by=3):
            rows, firsts = chunk[:, 2:], np.flatnonzero((chunk[1:, :2] == chunk[:-1, :2]).all(axis=1))
            lower = np.minimum(rows[firsts, column], rows[firsts + 1, column])
            rows[firsts, column] = rows[firsts + 1, column] = lower
            result.append(rows)
        return result

    def span(self, split: Split) -> tuple[int, int] | None:
        """The first and the last tick of a split that has links."""
        ends = [(int(rows[:, TIME].min()), int(rows[:, TIME].max())) for rows in self.true[split].chunks()]
        return (min(first for first, _ in ends), max(last for _, last in ends)) if ends else None

    def spell(self, tick: int) -> str:
        return spell_time(float(to_times(np.array(tick))), self.pair.time or "numbers")

    def write(self, folder: Path) -> StoredPair:
        hashes: dict[str, str] = {}
        extras = list(self.source.extras)
        for split in SPLITS:
            true, false = self.triples(self.true[split]), self.triples(self.false[split])
            hashes[split] = write_array(folder / TRIPLES.format(split), true, np.int32, 3)
            path = folder / FALSE_TRIPLES.format(split)
            hashes[f"false_triples.{split}"] = write_array(path, false, np.int32, 3)
        if self.pair.time:
            hashes[LATER] = write_array(folder / TRIPLES.format(LATER), self.triples(self.later), np.int32, 3)
            for part, spill in [*self.true.items(), (LATER, self.later)]:
                times = (to_times(rows[:, TIME]) for rows in spill.chunks())
                hashes[f"times.{part}"] = write_array(folder / TIMES.format(part), times, np.float64)
        for number, name in enumerate(extras):
            values = (chunk for split in SPLITS for chunk in self._extra(split, number))
            is_whole = all(((chunk == np.round(chunk)) & (abs(chunk) <= 2**53)).all() for chunk in values)
            dtype = np.int64 if is_whole and name != "weight" else np.float32
            for split in SPLITS:
                path = folder / EXTRA.format(split, number)
                hashes[f"extras.{name}.{split}"] = write_array(path, self._extra(split, number), dtype)
        everything = [*self.true.values(), self.later]
        known = {"train": [self.true["train"]], "all": everything, "false": [self.false["train"]]}
        for (which, spills), side in product(known.items(), GIVEN):
            write_array(folder / KNOWN.format(side, which), self._known_keys(spills, side), np.int64)
        return StoredPair(extras=extras, heads=self.heads, tails=self.packing.answers, hashes=hashes)

    def _extra(self, split: Split, number: int) -> Iterator[np.ndarray]:
        column = 1 + bool(self.pair.time) + number
        return (rows.view(np.float64)[:, column] for rows in self.true[split].chunks())

    def _known_keys(self, spills: list[Spill], side: Side) -> Iterator[np.ndarray]:
        packing = self.packing if side == "tail" else Packing(self.packing.relations, self.heads)
        chunks = (self.pair.both_ways(triples) for spill in spills for triples in self.triples(spill))
        keys = (packing.pack_side(triples, side) for triples in chunks)
        return Spill(spills[0].folder, 1, keys).drain_sorted()
