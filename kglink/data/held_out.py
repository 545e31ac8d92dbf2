"""A graph as it would be without some of its training triples."""

import numpy as np

from kglink.data.graph import Graph
from kglink.data.known import KnownAnswers
from kglink.data.store import Which
from kglink.schema import Side, Split
from kglink.support.hashing import digest


class HeldOut(Graph):
    """`graph` without the `rows` of one pair's training triples. The rest of that pair is held in memory."""

    def __init__(self, graph: Graph, pair: str, rows: np.ndarray) -> None:
        super().__init__(graph.folder, graph._streams, graph._new_entities)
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
