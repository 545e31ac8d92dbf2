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

from kglink.data.known import KnownAnswers
from kglink.errors import KglinkError
from kglink.ranking.catalogue import Catalogue
from kglink.ranking.evidence.paths import OF_WALKS, Evidence
from kglink.schema import Side
from kglink.support.cpu import dot_products

QUERY_CHUNK = 512
BLOCK_SCORES = {"cpu": 1 << 20, "cuda": 1 << 26}
LONGEST_BLOCK = 1 << 24  # So many can be counted in fp32.
EXACT_CHUNK = 4096
DOT_TOLERANCE = 4e-6  # Of the product of the two lengths. fp32 sums err by some 1e-7 of that.


@dataclass(frozen=True)
class Queries:
    """`given [m]` entities and `relations [m]`, with each scorer's float64 `vectors [m, width]`.

    A score is a sum of terms, times `weights [m, terms]`. `walked` is from `Evidence.of_walks`, or empty.
    """

    given: np.ndarray
    relations: np.ndarray
    weights: Tensor
    vectors: list[Tensor]
    walked: list[Tensor]

    def __len__(self) -> int:
        return len(self.given)

    def __getitem__(self, rows: np.ndarray) -> "Queries":
        tensors = ([tensor[rows] for tensor in part] for part in (self.vectors, self.walked))
        return Queries(self.given[rows], self.relations[rows], self.weights[rows], *tensors)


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
        self.catalogue, self.world, self.side, self.known = catalogue, catalogue.world, side, known
        self.pair = catalogue.graph.schema.pairs[pair]
        answer, mix = self.pair.answer_type(side), catalogue.mix(self.pair)
        self.weights = self._moved(mix.weights[self.pair.directed(np.arange(len(self.pair.relations)), side)])
        self.evidence = mix.rules and Evidence(catalogue.graph, self.pair, side, mix.rules)
        self.scorers = catalogue.scorers[pair]
        self.exact = [catalogue.exact(scorer) for scorer in self.scorers]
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
        numbers, vectors = self._tensor(relations), []
        for scorer, exact in zip(self.scorers, self.exact, strict=True):
            rows = self.catalogue.given(scorer, self.pair, self.side, given, relations)
            vectors.append(exact.queries(rows.double(), numbers, self.side))
        walked = self.evidence.of_walks(given, relations) if self.evidence else ()
        return Queries(given, relations, self.weights[numbers], vectors, [*map(self._moved, walked)])

    def shared(self, given: np.ndarray, relations: np.ndarray) -> tuple[Queries, Queries]:
        """Of queries that all processes name, make a part and swap: this process's own, and all of them."""
        part, counts = self.world.part(len(given)), self.world.split(len(given))
        own = self.queries(given[part], relations[part])
        tensors = ([self.world.gather_rows(rows, counts) for rows in t] for t in (own.vectors, own.walked))
        return own, Queries(given, relations, self.weights[self._tensor(relations)], *tensors)

    def score_answers(self, queries: Queries, answers: np.ndarray) -> Tensor:
        """The exact score [m] of each query's answer, which may be on any process. Collective."""
        ids, rows = self._tensor(answers), self._tensor(np.arange(len(answers)))
        terms = self._terms(queries, rows, ids, [shard.fetch(ids) for shard in self.answers])
        return self._check((terms * queries.weights).sum(1).float())

    def score_own(self, queries: Queries, rows: Tensor, columns: Tensor) -> Tensor:
        """The exact scores [p] of the queries in `rows [p]` against own candidates `columns [p]`."""
        terms = self._own_terms(queries, rows, self.slots[columns])
        return self._check((terms * queries.weights[rows]).sum(1).float())

    def terms_of_lists(self, queries: Queries, ids: Tensor) -> Tensor:
        """Shared queries and their candidates [m, k] -> the terms [m, k, terms], 0 for -1. Collective."""
        own = (ids >= 0) & (ids % self.world.size == self.world.rank)
        terms = queries.weights.new_zeros(*ids.shape, queries.weights.shape[1])
        terms[own] = self._own_terms(queries, own.nonzero()[:, 0], ids[own] // self.world.size)
        return self.world.sum(terms)

    def blocks(self, queries: Queries) -> Iterator[slice]:
        """This process's candidates, in runs whose scores fit in a cache."""
        length = max(BLOCK_SCORES.get(self.world.device.type, 1 << 22) // max(len(queries), 1), 1)
        length = min(length, LONGEST_BLOCK)
        return (slice(start, start + length) for start in range(0, len(self.ids), length))

    def screen(self, queries: Queries, block: slice) -> tuple[Tensor, Tensor]:
        """fp32 scores [m, n], -inf for known answers, and how far [m] each query's may be from exact."""
        total, error = None, torch.zeros(len(queries), device=self.world.device)
        for scorer, exact, weights, (candidates, longest) in zip(
            self.scorers, queries.vectors, queries.weights.T, self.candidates, strict=False
        ):
            vectors, factors = exact.float(), scorer.tempered(weights.float())[:, None]
            candidates = candidates[self.slots[block] if self.restricted else block]
            lengths = vectors.norm(dim=-1) * factors[:, 0].abs()
            if scorer.decoder.is_dot_product:
                scores = dot_products(vectors * factors, candidates)
                error += DOT_TOLERANCE * longest * lengths
            else:
                scores = scorer.decoder.score(vectors, candidates) * factors
                # The length is a floor, for a block in which every score is small.
                error += scorer.decoder.tolerance * torch.maximum(scores.abs().amax(1), lengths)
            total = scores if total is None else total.add_(scores)
        assert total is not None
        if self.evidence:
            error += DOT_TOLERANCE * self._add_evidence(self.evidence, total, queries, block)
        self._check(error)  # It is finite only if all of the scores are.
        return self._mask(total, queries, block), error

    def score_block(self, queries: Queries, block: slice) -> Tensor:
        """Exact scores [m, n], -inf for known answers: for where the screen leaves too much in doubt."""
        parts = [
            weights[:, None] * exact.score(vectors, exact.candidates(shard.local[self.slots[block]].double()))
            for exact, vectors, weights, shard in zip(
                self.exact, queries.vectors, queries.weights.T, self.answers, strict=False
            )
        ]
        total = sum(parts[1:], parts[0])
        if self.evidence:
            self._add_evidence(self.evidence, total, queries, block)
        return self._mask(self._check(total.float()), queries, block)

    def _add_evidence(self, evidence: Evidence, scores: Tensor, queries: Queries, block: slice) -> Tensor:
        """Add to scores [m, n]. Returns a bound [m] on the size of what is added."""
        (reached, terms), ids = queries.walked, self._tensor(self.ids[block])
        of_walks, of_candidates = queries.weights[:, len(self.scorers) :].split(len(OF_WALKS), 1)
        columns, gains = torch.searchsorted(ids, reached).clamp(max=len(ids) - 1), terms @ of_walks[..., None]
        scores.scatter_add_(1, columns, (gains[..., 0] * (ids[columns] == reached)).to(scores))
        relations, firsts, copies = np.unique(queries.relations, return_index=True, return_inverse=True)
        priors = self._moved(evidence.of_candidates(relations[:, None], self.ids[block]))
        priors = (priors @ of_candidates[firsts, :, None])[..., 0].to(scores)
        scores += priors[copies]
        return gains.abs().amax((1, 2)).float() + priors.abs().amax(1)[copies]

    def _own_terms(self, queries: Queries, rows: Tensor, slots: Tensor) -> Tensor:
        size, rank = self.world.size, self.world.rank
        parts = [
            self._terms(queries, some, own * size + rank, [shard.local[own] for shard in self.answers])
            for some, own in zip(rows.split(EXACT_CHUNK), slots.split(EXACT_CHUNK), strict=True)
        ]
        return torch.cat(parts)

    def _terms(self, queries: Queries, rows: Tensor, ids: Tensor, answers: list[Tensor]) -> Tensor:
        """The float64 terms [p, terms] of the queries in `rows [p]` with candidates `ids [p]`."""
        terms = [
            exact.score_each(vectors[rows], exact.candidates(candidates.double()))[:, None]
            for exact, vectors, candidates in zip(self.exact, queries.vectors, answers, strict=True)
        ]
        if self.evidence:
            reached, of_walks = queries.walked
            found, places = (reached[rows] == ids[:, None]).max(1)
            priors = self.evidence.of_candidates(queries.relations[rows.cpu().numpy()], ids.cpu().numpy())
            terms += [of_walks[rows, places] * found[:, None], self._moved(priors)]
        return torch.cat(terms, 1)

    def _mask(self, scores: Tensor, queries: Queries, block: slice) -> Tensor:
        if self.known is not None:
            rows, columns = self.known.among(queries.given, queries.relations, self.ids[block])
            scores[self._tensor(rows), self._tensor(columns)] = -torch.inf
        return scores

    def _check(self, values: Tensor) -> Tensor:
        if not values.isfinite().all():
            raise KglinkError(
                f"the model gives a score that is not finite, for a {self.side} of {self.pair.name}"
            )
        return values

    def _moved(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.world.device)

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
