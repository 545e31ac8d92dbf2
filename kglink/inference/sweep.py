"""Scores of queries against all candidates of a type, in bounded memory. Candidates stay with their process.

A score is defined as its float64 value rounded to fp32, so it is the same in any batch, and equal vectors
tie. Computing every score that way is slow. So an fp32 matrix product screens the candidates, and only those
that it leaves in doubt are scored exactly.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kglink.cpu import dot_products
from kglink.data.known import KnownAnswers
from kglink.errors import KglinkError
from kglink.inference.catalogue import Catalogue
from kglink.schema import Side

QUERY_CHUNK = 512
BLOCK_SCORES = {"cpu": 1 << 20, "cuda": 1 << 26}
LONGEST_BLOCK = 1 << 24  # So many can be counted in fp32.
EXACT_CHUNK = 4096
DOT_TOLERANCE = 4e-6  # Of the product of the two lengths. fp32 sums err by some 1e-7 of that.


@dataclass(frozen=True)
class Queries:
    """`given [m]` entities and `relations [m]`, with each scorer's float64 `vectors [m, width]`."""

    given: np.ndarray
    relations: np.ndarray
    vectors: list[Tensor]

    def __len__(self) -> int:
        return len(self.given)

    def __getitem__(self, rows: np.ndarray) -> "Queries":
        return Queries(self.given[rows], self.relations[rows], [vectors[rows] for vectors in self.vectors])


class Sweep:
    """Queries that ask for one `side` of a pair. Their `known` answers are no candidates.

    `allowed` restricts the candidates to these sorted entity numbers. Use it under `exact_arithmetic`.
    """

    def __init__(
        self,
        catalogue: Catalogue,
        pair: str,
        side: Side,
        known: KnownAnswers | None = None,
        allowed: np.ndarray | None = None,
    ) -> None:
        self.world, self.pair, self.side, self.known = catalogue.world, pair, side, known
        schema = catalogue.graph.schema.pairs[pair]
        given, answer = schema.given_type(side), schema.answer_type(side)
        self.scorers = catalogue.scorers[pair]
        self.exact = [catalogue.exact(scorer) for scorer in self.scorers]
        self.given = [catalogue.vectors(scorer.views[given]) for scorer in self.scorers]
        self.answers = [catalogue.vectors(scorer.views[answer]) for scorer in self.scorers]
        self.candidates = [catalogue.candidates(scorer, answer) for scorer in self.scorers]
        # This process's candidates, by global number and by slot in its shard.
        self.restricted = allowed is not None
        self.ids = np.arange(self.world.rank, self.answers[0].total, self.world.size)
        if allowed is not None:
            self.ids = allowed[allowed % self.world.size == self.world.rank].astype(np.int64)
        self.slots = torch.from_numpy(self.ids // self.world.size).to(self.world.device)

    def queries(self, given: np.ndarray, relations: np.ndarray) -> Queries:
        """Make this process's own queries. Collective, as their entities are fetched."""
        numbers = self._tensor(relations)
        vectors = [
            exact.queries(shard.fetch(self._tensor(given)).double(), numbers, self.side)
            for exact, shard in zip(self.exact, self.given, strict=True)
        ]
        return Queries(given, relations, vectors)

    def shared(self, given: np.ndarray, relations: np.ndarray) -> tuple[Queries, Queries]:
        """Of queries that all processes name, make a part and swap: this process's own, and all of them."""
        part, counts = self.world.part(len(given)), self.world.split(len(given))
        own = self.queries(given[part], relations[part])
        return own, Queries(given, relations, [self.world.gather_rows(rows, counts) for rows in own.vectors])

    def score_answers(self, queries: Queries, answers: np.ndarray) -> Tensor:
        """The exact score [m] of each query's answer, which may be on any process. Collective."""
        return self._each(queries.vectors, [shard.fetch(self._tensor(answers)) for shard in self.answers])

    def score_own(self, queries: Queries, rows: Tensor, columns: Tensor) -> Tensor:
        """The exact scores [p] of the queries in `rows [p]` against own candidates `columns [p]`."""
        parts = [
            self._each([v[some] for v in queries.vectors], [s.local[self.slots[own]] for s in self.answers])
            for some, own in zip(rows.split(EXACT_CHUNK), columns.split(EXACT_CHUNK), strict=True)
        ]
        return torch.cat(parts)

    def blocks(self, queries: Queries) -> Iterator[slice]:
        """This process's candidates, in runs whose scores fit in a cache."""
        length = max(BLOCK_SCORES.get(self.world.device.type, 1 << 22) // max(len(queries), 1), 1)
        length = min(length, LONGEST_BLOCK)
        return (slice(start, start + length) for start in range(0, len(self.ids), length))

    def screen(self, queries: Queries, block: slice) -> tuple[Tensor, Tensor]:
        """fp32 scores [m, n], -inf for known answers, and how far [m] each query's may be from exact."""
        total, error = None, torch.zeros(len(queries), device=self.world.device)
        for scorer, exact, (candidates, longest) in zip(
            self.scorers, queries.vectors, self.candidates, strict=True
        ):
            vectors, factor = exact.float(), scorer.weight / scorer.temperature
            candidates = candidates[self.slots[block] if self.restricted else block]
            if scorer.decoder.is_dot_product:
                scores = dot_products(vectors * factor, candidates)
                error += DOT_TOLERANCE * (vectors.norm(dim=-1) * (abs(factor) * longest))
            else:
                scores = scorer.decoder.score(vectors, candidates) * factor
                floor = vectors.norm(dim=-1) * abs(factor)  # For a block in which every score is small.
                error += scorer.decoder.tolerance * torch.maximum(scores.abs().amax(1), floor)
            total = scores if total is None else total.add_(scores)
        assert total is not None
        self._check(error)  # It is finite only if all of the scores are.
        return self._mask(total, queries, block), error

    def score_block(self, queries: Queries, block: slice) -> Tensor:
        """Exact scores [m, n], -inf for known answers: for where the screen leaves too much in doubt."""
        parts = [
            exact.weight * exact.score(vectors, exact.candidates(shard.local[self.slots[block]].double()))
            for exact, vectors, shard in zip(self.exact, queries.vectors, self.answers, strict=True)
        ]
        return self._mask(self._check(sum(parts[1:], parts[0]).float()), queries, block)

    def _each(self, queries: list[Tensor], answers: list[Tensor]) -> Tensor:
        parts = [
            exact.weight * exact.score_each(vectors, exact.candidates(rows.double()))
            for exact, vectors, rows in zip(self.exact, queries, answers, strict=True)
        ]
        return self._check(sum(parts[1:], parts[0]).float())

    def _mask(self, scores: Tensor, queries: Queries, block: slice) -> Tensor:
        if self.known is not None:
            rows, columns = self.known.among(queries.given, queries.relations, self.ids[block])
            scores[self._tensor(rows), self._tensor(columns)] = -torch.inf
        return scores

    def _check(self, values: Tensor) -> Tensor:
        if not values.isfinite().all():
            raise KglinkError(f"the model gives a score that is not finite, for a {self.side} of {self.pair}")
        return values

    def _tensor(self, numbers: np.ndarray) -> Tensor:
        return torch.tensor(numbers, dtype=torch.int64, device=self.world.device)


@contextmanager
def exact_arithmetic(device: torch.device) -> Iterator[None]:
    """No gradients, no autocast, and no TF32 or bf16 in place of fp32, whatever the caller switched on."""
    matmul: Any = (torch.backends.cuda if device.type == "cuda" else torch.backends.mkldnn).matmul
    before, matmul.fp32_precision = matmul.fp32_precision, "ieee"
    try:
        with torch.no_grad(), torch.autocast(device.type, enabled=False):
            yield
    finally:
        matmul.fp32_precision = before
