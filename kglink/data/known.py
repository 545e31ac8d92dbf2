"""The known answers of queries, for masking negatives and filtering ranks."""

from dataclasses import dataclass

import numpy as np

from kglink.data.ragged import distinct, is_among, places_in_runs, ranges
from kglink.schema import ANSWER, GIVEN, Pair, Schema, Side

SIEVE_SIZE = 1 << 16
HUB = 16  # In a draw, a query is a hub if it has this many times the answers that are wanted.


@dataclass(frozen=True)
class Packing:
    """Writes (given entity, relation, answer) as one int64 key that sorts in the same order."""

    relations: int
    answers: int

    def pack(self, given: np.ndarray, relations: np.ndarray, answers: np.ndarray | int) -> np.ndarray:
        return (np.asarray(given, np.int64) * self.relations + relations) * self.answers + answers

    def pack_side(self, triples: np.ndarray, side: Side) -> np.ndarray:
        """triples [n, 3] -> keys [n], whose answers are on `side`."""
        return self.pack(triples[:, GIVEN[side]], triples[:, 1], triples[:, ANSWER[side]])

    def unpack(self, keys: np.ndarray) -> np.ndarray:
        """keys [n] -> [n, 3] given entity, relation, answer."""
        queries, answers = np.divmod(keys, self.answers)
        return np.stack([*np.divmod(queries, self.relations), answers], axis=1)


@dataclass(frozen=True)
class KnownAnswers:
    """The answers on one side of one pair, as sorted keys: those of a query are one run of them.

    A query is an entity in `given` [m] and a relation in `relations` [m]. Results are int64, and `rows`
    index the queries. Entities that were added after the keys were packed have no answers and answer nothing.
    """

    keys: np.ndarray
    packing: Packing

    @classmethod
    def in_triples(cls, schema: Schema, pair: Pair, side: Side, triples: np.ndarray) -> "KnownAnswers":
        """Those of a few triples [n, 3], which the store has no index of."""
        packing = cls.packing_of(schema, pair, side)
        return cls(distinct(packing.pack_side(pair.both_ways(triples), side)), packing)

    @staticmethod
    def packing_of(schema: Schema, pair: Pair, side: Side) -> Packing:
        return Packing(len(pair.relations), schema.entities[pair.answer_type(side)])

    def __len__(self) -> int:
        return len(self.keys)

    def __or__(self, other: "KnownAnswers") -> "KnownAnswers":
        """The answers of both. Those of the smaller are inserted, so the larger is never sorted again."""
        larger, smaller = (self, other) if len(self) >= len(other) else (other, self)
        if not len(smaller):
            return larger
        packing = max(self.packing, other.packing, key=lambda packing: packing.answers)
        keys, new = larger._repacked(packing), smaller._repacked(packing)
        new = new[~is_among(new, keys)]
        return KnownAnswers(np.insert(keys, np.searchsorted(keys, new), new), packing)

    def _repacked(self, packing: Packing) -> np.ndarray:
        gained = packing.answers - self.packing.answers
        return self.keys + self.keys // self.packing.answers * gained if gained else self.keys

    def of(self, given: np.ndarray, relations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every known answer: rows [k], answers [k], sorted by row and then answer."""
        return self.between(given, relations, 0, self.packing.answers)

    def counts(self, given: np.ndarray, relations: np.ndarray) -> np.ndarray:
        """The number [m] of each query's known answers."""
        return self._runs(self.packing.pack(given, relations, 0), 0, self.packing.answers)[1]

    def between(
        self, given: np.ndarray, relations: np.ndarray, start: int, stop: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The known answers in `range(start, stop)`: rows [k], answers [k], sorted by row and then answer."""
        bases = self.packing.pack(given, relations, 0)
        return self._expand(bases, *self._runs(bases, start, stop))

    def among(
        self, given: np.ndarray, relations: np.ndarray, candidates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Where sorted, distinct `candidates` [n] answer the queries: rows [k], columns [k], in any order.

        A query costs the smaller of its number of answers and the number of candidates.
        """
        candidates = np.asarray(candidates, np.int64)
        candidates = candidates[: np.searchsorted(candidates, self.packing.answers)]
        if not len(candidates):
            return np.empty(0, np.int64), np.empty(0, np.int64)
        bases = self.packing.pack(given, relations, 0)
        order = bases.argsort()  # Searches for rising keys go through the same cached pages.
        bases = bases[order]
        firsts, counts = self._runs(bases, candidates[0], candidates[-1] + 1)
        is_hub = counts > len(candidates)

        # Most queries have few answers, which are looked up among the candidates. A sieve on the low bits
        # rejects nearly all the others before the binary search, whatever the number of entities.
        rows, answers = self._expand(bases, firsts, np.where(is_hub, 0, counts))
        sieve = np.zeros(SIEVE_SIZE, bool)
        sieve[candidates & (SIEVE_SIZE - 1)] = True
        passed = np.flatnonzero(sieve[answers & (SIEVE_SIZE - 1)])
        rows, answers = rows[passed], answers[passed]
        columns = np.searchsorted(candidates, answers)
        found = candidates[columns] == answers

        # For the rest, the candidates are looked up among the answers.
        hubs = np.flatnonzero(is_hub)
        hub_rows, hub_columns = np.nonzero(is_among(bases[hubs, None] + candidates, self.keys))
        rows = np.concatenate([rows[found], hubs[hub_rows]])
        return order[rows], np.concatenate([columns[found], hub_columns])

    def draw(
        self, given: np.ndarray, relations: np.ndarray, count: int, random: np.random.Generator
    ) -> np.ndarray:
        """At most `count` of each query's answers at random, in one flat array. A hub's may repeat."""
        bases = self.packing.pack(given, relations, 0)
        firsts, counts = self._runs(bases, 0, self.packing.answers)
        hubs = counts > HUB * count
        # Most queries have few answers, which are shuffled. A hub's are too many to list.
        rows, answers = self._expand(bases, firsts, np.where(hubs, 0, counts))
        shuffled = answers[np.lexsort((random.random(len(rows)), rows))]
        places = firsts[hubs] + random.integers(counts[hubs], size=(count, hubs.sum()))
        return np.append(shuffled[places_in_runs(rows) < count], self.keys[places] - bases[hubs])

    def contains(self, given: np.ndarray, relations: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """Whether each of `answers` [m] is a known answer of its query: bool [m]."""
        answers = np.asarray(answers, np.int64)
        in_range = (answers >= 0) & (answers < self.packing.answers)
        return is_among(self.packing.pack(given, relations, answers), self.keys) & in_range

    def _runs(self, bases: np.ndarray, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """The first position [m] and the length [m] of each query's keys with answers in the range."""
        stop = min(max(stop, 0), self.packing.answers)
        firsts = np.searchsorted(self.keys, bases + min(max(start, 0), stop))
        return firsts, np.searchsorted(self.keys, bases + stop) - firsts

    def _expand(
        self, bases: np.ndarray, firsts: np.ndarray, counts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        rows = np.repeat(np.arange(len(bases)), counts)
        return rows, self.keys[ranges(firsts, counts)] - bases[rows]
