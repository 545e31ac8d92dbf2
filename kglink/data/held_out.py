"""A graph as it would be without some of its training triples."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from kglink.data.graph import Graph
from kglink.data.known import KnownAnswers
from kglink.data.store import Which
from kglink.schema import Side, Split
from kglink.support.hashing import digest, seed_of


class HeldOut(Graph):
    """`graph` without the `rows` of one pair's training triples. The rest of that pair is held in memory."""

    def __init__(self, graph: Graph, pair: str, rows: np.ndarray) -> None:
        super().__init__(graph.folder, graph._streams, graph._new_entities, graph._added)
        self.fingerprint = digest(graph.fingerprint, pair, rows.tolist())
        self._pair, self._kept = pair, np.delete(graph.triples(pair, "train"), rows, axis=0)
        self._known: dict[Side, KnownAnswers] = {}

    def triples(self, pair: str, split: Split) -> np.ndarray:
        return self._kept if (pair, split) == (self._pair, "train") else super().triples(pair, split)

    def known(self, pair: str, side: Side, which: Which) -> KnownAnswers:
        if (pair, which) != (self._pair, "train"):
            return super().known(pair, side, which)
        if side not in self._known:
            self._known[side] = KnownAnswers.in_triples(
                self.schema, self.schema.pairs[pair], side, self._kept
            )
        return self._known[side]


class Rehearsal(Graph):
    """`graph` with other splits, on which answering can be tried out. It has no test triples.

    `held_out` has rows of some pairs' training triples, which take the place of their validation triples.
    The other pairs keep theirs only if `keeps_valid`.
    """

    def __init__(self, graph: Graph, held_out: Mapping[str, np.ndarray], keeps_valid: bool = False) -> None:
        super().__init__(graph.folder, graph._streams, graph._new_entities, graph._added)
        self.fingerprint = digest(graph.fingerprint, {pair: rows.tolist() for pair, rows in held_out.items()})
        self._graph, self._held_out, self._keeps_valid = graph, held_out, keeps_valid
        self._triples = {pair: self._split(pair, graph.triples) for pair in self.schema.pairs}
        timed = [name for name, pair in self.schema.pairs.items() if pair.time]
        self._times = {pair: self._split(pair, graph.times) for pair in timed}
        self._known: dict[tuple[str, Side, Which], KnownAnswers] = {}

    def triples(self, pair: str, split: Split) -> np.ndarray:
        return self._triples[pair][split]

    def times(self, pair: str, split: Split) -> np.ndarray | None:
        return self._times[pair][split] if pair in self._times else None

    def later(self, pair: str) -> tuple[np.ndarray, np.ndarray]:
        triples, times = super().later(pair)
        return triples[:0], times[:0]

    def false_triples(self, pair: str, split: Split) -> np.ndarray:
        false = super().false_triples(pair, split)
        return false if self._keeps_valid and split == "valid" and pair not in self._held_out else false[:0]

    def known(self, pair: str, side: Side, which: Which) -> KnownAnswers:
        if which == "false" or (which == "train" and pair not in self._held_out):
            return self._graph.known(pair, side, which)
        if (pair, side, which) not in self._known:
            train, valid, _ = self._triples[pair].values()
            triples = train if which == "train" else np.concatenate([train, valid])
            known = KnownAnswers.in_triples(self.schema, self.schema.pairs[pair], side, triples)
            self._known[pair, side, which] = known
        return self._known[pair, side, which]

    def _split(self, pair: str, column: Callable[[str, Split], Any]) -> dict[Split, np.ndarray]:
        train, valid = column(pair, "train"), column(pair, "valid")
        if pair in self._held_out:
            train, valid = np.delete(train, self._held_out[pair], axis=0), train[self._held_out[pair]]
        elif not self._keeps_valid:
            valid = valid[:0]
        return {"train": train, "valid": valid, "test": valid[:0]}


class WithoutTest(Graph):
    """`graph` with no test triples, not even as a filter of ranks. It shares what `graph` keeps on disk."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph.folder, graph._streams, graph._new_entities, graph._added)
        self._known: dict[tuple[str, Side], KnownAnswers] = {}

    def triples(self, pair: str, split: Split) -> np.ndarray:
        return _unless_test(super().triples(pair, split), split)

    def false_triples(self, pair: str, split: Split) -> np.ndarray:
        return _unless_test(super().false_triples(pair, split), split)

    def times(self, pair: str, split: Split) -> np.ndarray | None:
        times = super().times(pair, split)
        return None if times is None else _unless_test(times, split)

    def known(self, pair: str, side: Side, which: Which) -> KnownAnswers:
        if which != "all":
            return super().known(pair, side, which)
        if (pair, side) not in self._known:
            valid = self.triples(pair, "valid")
            of_valid = KnownAnswers.in_triples(self.schema, self.schema.pairs[pair], side, valid)
            self._known[pair, side] = self.known(pair, side, "train") | of_valid
        return self._known[pair, side]


def _unless_test(rows: np.ndarray, split: Split) -> np.ndarray:
    return rows[:0] if split == "test" else rows


def rows_to_hold_out(graph: Graph, pair: str, share: float, draw: int = 0) -> np.ndarray:
    """Sorted rows of about that share of a pair's training triples: the latest if they have times."""
    count, times = len(graph.triples(pair, "train")), graph.times(pair, "train")
    if times is not None and count:
        return np.flatnonzero(times > np.quantile(times, 1 - share, method="lower"))
    random = np.random.default_rng(seed_of("rehearsal", draw))
    return np.sort(random.choice(count, int(share * count), replace=False))
