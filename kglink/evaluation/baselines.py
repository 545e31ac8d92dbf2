"""The baseline that ignores a query's entity: candidates rank by how often they answer its relation."""

import numpy as np

from kglink.data.graph import Graph
from kglink.data.known import KnownAnswers
from kglink.ranking.exact_scores import chunks
from kglink.schema import Side

CHUNK = 1 << 18


class Popularity:
    """Filtered ranks under that baseline, with the same rule for ties as a model's."""

    def __init__(self, graph: Graph, pair: str, side: Side, allowed: np.ndarray | None = None) -> None:
        schema = graph.schema.pairs[pair]
        self.known, self.allowed = graph.known(pair, side, "all"), allowed
        self.reverse = graph.known(pair, "head" if side == "tail" else "tail", "train")
        self.candidates = graph.schema.entities[schema.answer_type(side)] if allowed is None else len(allowed)
        codes, counts = _count(self.reverse)
        answers, relations = np.divmod(codes, len(schema.relations))
        self.span = int(counts.max(initial=0)) + 1
        self.standing = np.sort((relations * self.span + counts)[self._is_allowed(answers)])

    def ranks(self, given: np.ndarray, relations: np.ndarray, answers: np.ndarray) -> np.ndarray:
        own, base = self.reverse.counts(answers, relations), relations.astype(np.int64) * self.span
        end = np.searchsorted(self.standing, base + self.span)
        better = end - np.searchsorted(self.standing, base + own, side="right")
        at_least = np.where(own > 0, end - np.searchsorted(self.standing, base + own), self.candidates)
        halves = (better + at_least).astype(np.float64)
        # Known answers, the query's own among them, are no rivals. In runs, as a query may have millions.
        for run in chunks(self.known.packing.answers, max(16 * CHUNK // max(len(given), 1), 1)):
            rows, known = self.known.between(given, relations, run.start, run.stop)
            rows, known = rows[self._is_allowed(known)], known[self._is_allowed(known)]
            signs = np.sign(self.reverse.counts(known, relations[rows]) - own[rows])
            halves -= np.bincount(rows, signs + 1, len(given))
        return 1 + halves / 2

    def _is_allowed(self, ids: np.ndarray) -> np.ndarray:
        return np.ones(len(ids), bool) if self.allowed is None else np.isin(ids, self.allowed)


def _count(reverse: KnownAnswers) -> tuple[np.ndarray, np.ndarray]:
    """Each (answer, relation) of training as one code [k], and how many triples have it [k].

    The other side's sorted keys begin with (answer, relation), so each count is the length of a run.
    """
    starts, last = [np.empty(0, np.int64)], -1
    for start in range(0, len(reverse), CHUNK):
        codes = reverse.keys[start : start + CHUNK] // reverse.packing.answers
        starts.append(start + np.flatnonzero(np.diff(codes, prepend=last)))
        last = codes[-1]
    firsts = np.concatenate(starts)
    return reverse.keys[firsts] // reverse.packing.answers, np.diff(firsts, append=len(reverse))
