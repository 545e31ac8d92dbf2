"""Scores of queries against all candidates of a type, in bounded memory. Candidates stay with their process.

A score is defined as its float64 value rounded to fp32, so it is the same in any batch, and equal vectors
tie. Computing every score that way is slow. So an fp32 matrix product screens the candidates, and only those
that it leaves in doubt are scored exactly.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from kglink.distributed.patched import PatchedRows
from kglink.errors import Diverged
from kglink.ranking.catalogue import Catalogue, Hide
from kglink.ranking.dot_products import dot_products
from kglink.ranking.evidence.base import Evidence, Queries
from kglink.ranking.function_decoder import FunctionDecoder
from kglink.schema import ANSWER, GIVEN, Pair, Side

QUERY_CHUNK = 512
BLOCK_SCORES = {"cpu": 1 << 20, "cuda": 1 << 26}
LONGEST_BLOCK = 1 << 24  # So many can be counted in fp32.
EXACT_CHUNK = 4096
PATCHED_BLOCK = 1 << 14  # A block that has a patched row is copied.
DOT_TOLERANCE = 4e-6  # Of the product of the two lengths. fp32 sums err by some 1e-7 of that.
Allowed = np.ndarray | None  # The sorted numbers of the only candidates, or None for all.


@dataclass(frozen=True)
class QueryVectors:
    """`given [m]` entities and `relations [m]`, with each scorer's float64 `vectors [m, width]`.

    A score is a sum of terms, times `weights [m, terms]`. `proposals` has each result of `Evidence.propose`.
    """

    given: np.ndarray
    relations: np.ndarray
    weights: Tensor
    vectors: list[Tensor]
    proposals: dict[Evidence, list[Tensor]]

    def __len__(self) -> int:
        return len(self.given)

    def __getitem__(self, rows: np.ndarray) -> "QueryVectors":
        vectors = [vectors[rows] for vectors in self.vectors]
        proposals = {source: [part[rows] for part in parts] for source, parts in self.proposals.items()}
        return QueryVectors(self.given[rows], self.relations[rows], self.weights[rows], vectors, proposals)


class ExactScores:
    """For queries that ask for one `side` of a pair. Their known answers in `hide` are no candidates.

    Methods that take or give tensors must run under `exact_arithmetic`.
    """

    def __init__(
        self, catalogue: Catalogue, pair: Pair, side: Side, hide: Hide, allowed: Allowed = None
    ) -> None:
        self.catalogue, self.world, self.pair, self.side = catalogue, catalogue.world, pair, side
        self.known = catalogue.hidden(pair, side, hide)
        self.weights, self.evidence = catalogue.weights_of(pair)
        self.asked = partial(Queries, catalogue.graph, pair, side)
        self.scorers, answer = catalogue.scorers[pair.name], pair.answer_type(side)
        self.has_float64 = not isinstance(self.scorers[0].decoder, FunctionDecoder)
        self.precise = [catalogue.in_float64(scorer) for scorer in self.scorers]
        with exact_arithmetic(self.world.device):
            self.answers = [catalogue.vectors(scorer.views[answer]) for scorer in self.scorers]
            self.candidates = [catalogue.candidates(scorer, answer) for scorer in self.scorers]
        numbers = BLOCK_SCORES.get(self.world.device.type, 1 << 22) // 8
        self.pairs_at_once = min(max(numbers // self.answers[0].local.shape[1], 64), EXACT_CHUNK)
        self.allowed = allowed

    @cached_property
    def ids(self) -> np.ndarray:
        """This process's candidates, by global number. A search through an index never lists them all."""
        world, allowed = self.world, self.allowed
        if allowed is None:
            return np.arange(world.rank, self.answers[0].total, world.size)
        return allowed[allowed % world.size == world.rank].astype(np.int64)

    @cached_property
    def slots(self) -> Tensor:
        """The same by slot in its shard."""
        return self._moved(self.ids // self.world.size)

    def encode(self, given: np.ndarray, relations: np.ndarray) -> QueryVectors:
        """All processes name the same m queries. Each works on a part, and gets all of them. Collective."""
        world, part, counts = self.world, self.world.part(len(given)), self.world.split(len(given))
        own, numbers = self.asked(given[part], relations[part]), self._moved(relations[part].astype(np.int64))
        vectors, proposals = [], {}
        for scorer, precise in zip(self.scorers, self.precise, strict=True):
            rows = self.catalogue.given(scorer, self.pair, self.side, own.given, own.relations)
            vectors.append(world.gather_rows(precise.queries(rows.double(), numbers, self.side), counts))
        for source in (source for source in self.evidence if not source.is_prior):
            proposals[source] = [world.gather_rows(self._moved(rows), counts) for rows in source.propose(own)]
        weights = self._moved(self.weights[self.pair.directed(relations, self.side)])
        return QueryVectors(given, relations, weights, vectors, proposals)

    def score_triples(self, triples: np.ndarray) -> np.ndarray:
        """triples [m, 3], with m >= 1 -> the score [m] of each as the answer to its query. Collective."""
        parts = []
        with exact_arithmetic(self.world.device):
            for chunk in chunks(len(triples), EXACT_CHUNK):
                given, relations, answers = triples[chunk, [GIVEN[self.side], 1, ANSWER[self.side]]].T
                parts.append(self.score_answers(self.encode(given, relations), answers).cpu().numpy())
        return np.concatenate(parts)

    def score_answers(self, queries: QueryVectors, answers: np.ndarray) -> Tensor:
        """The exact score [m] of each query's answer, which may be on any process. Collective."""
        terms = self.terms_of_lists(queries, answers[:, None])[:, 0]
        return self._check((terms * queries.weights).sum(1).float())

    def score_own(self, queries: QueryVectors, rows: Tensor, columns: Tensor) -> Tensor:
        """The exact scores [p] of the queries in `rows [p]` against own candidates `columns [p]`."""
        terms = self._terms(queries, rows, self.slots[columns])
        return self._check((terms * queries.weights[rows]).sum(1).float())

    def terms_of_lists(self, queries: QueryVectors, lists: np.ndarray) -> Tensor:
        """Each query's candidates [m, k] -> their terms [m, k, terms], 0 for -1. Collective."""
        ids = self._moved(lists.astype(np.int64))
        own = (ids >= 0) & (ids % self.world.size == self.world.rank)
        terms = queries.weights.new_zeros(*ids.shape, queries.weights.shape[1])
        terms[own] = self._terms(queries, own.nonzero()[:, 0], ids[own] // self.world.size)
        return self.world.sum(terms)

    def score_pairs(self, queries: QueryVectors, rows: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """The exact scores [p] of the queries in `rows [p]` against any candidates `ids [p]`. Collective."""
        own = self._moved(np.flatnonzero(ids % self.world.size == self.world.rank))
        asking, scores = self._moved(rows)[own], queries.weights.new_zeros(len(ids))
        terms = self._terms(queries, asking, self._moved(ids)[own] // self.world.size)
        scores[own] = (terms * queries.weights[asking]).sum(1)
        return self._check(self.world.sum(scores).float()).cpu().numpy()

    def reverse_scores(self, queries: QueryVectors, lists: Tensor) -> Tensor:
        """Each scorer's score [m, k, scorers] if a candidate in `lists [m, k]` asks for the query's entity.

        It is 0 if that side was not trained, or if a transformer would have to read each query. Collective.
        """
        world, other = self.world, cast(Side, "head" if self.side == "tail" else "tail")
        own = ((lists >= 0) & (lists % world.size == world.rank)).nonzero()
        found = queries.weights.new_zeros(*lists.shape, len(self.scorers))
        given, relations = (torch.tensor(part).long() for part in (queries.given, queries.relations))
        relations = relations.to(world.device)
        for term, (scorer, precise) in enumerate(zip(self.scorers, self.precise, strict=True)):
            if other in self.pair.trained_sides and scorer.query is None:
                vectors = self.catalogue.vectors(scorer.views[self.pair.given_type(self.side)]).fetch(given)
                answers = precise.candidates(vectors.double())
                for rows, columns in (cells.T for cells in own.split(self.pairs_at_once)):
                    vectors = self.answers[term].local[lists[rows, columns] // world.size].double()
                    asking = precise.queries(vectors, relations[rows], other)
                    found[rows, columns, term] = precise.score_each(asking, answers[rows])
        return world.sum(found)

    def blocks(self, queries: QueryVectors) -> list[slice]:
        """This process's candidates, in runs whose scores fit in a cache."""
        length = max(BLOCK_SCORES.get(self.world.device.type, 1 << 22) // max(len(queries), 1), 1)
        if any(isinstance(shard.local, PatchedRows) for shard in self.answers):
            length = min(length, PATCHED_BLOCK)
        return chunks(len(self.ids), min(length, LONGEST_BLOCK if self.has_float64 else EXACT_CHUNK))

    def screen(self, queries: QueryVectors, block: slice) -> tuple[Tensor, Tensor]:
        """fp32 scores [m, n], -inf for known answers, and how far [m] each query's may be from exact."""
        total, error = None, torch.zeros(len(queries), device=self.world.device)
        terms = zip(self.scorers, queries.vectors, queries.weights.T, self.candidates, strict=False)
        for scorer, precise, weights, (candidates, longest) in terms:
            vectors, factors = precise.float(), scorer.tempered(weights.float())[:, None]
            candidates = candidates[block if self.allowed is None else self.slots[block]]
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
        error += DOT_TOLERANCE * self._add_evidence(total, queries, block)
        return self._mask(total, queries, block), self._check(error)  # It is finite only if all scores are.

    def score_block(self, queries: QueryVectors, block: slice) -> Tensor:
        """Exact scores [m, n], -inf for known answers: for where the screen leaves too much in doubt."""
        parts = []
        for term, (precise, shard) in enumerate(zip(self.precise, self.answers, strict=True)):
            candidates = precise.candidates(shard.local[self.slots[block]].double())
            parts.append(queries.weights[:, term, None] * precise.score(queries.vectors[term], candidates))
        total = sum(parts[1:], parts[0])
        self._add_evidence(total, queries, block)
        return self._mask(self._check(total.float()), queries, block)

    def _add_evidence(self, scores: Tensor, queries: QueryVectors, block: slice) -> Tensor:
        """Add to scores [m, n]. Returns a bound [m] on the size of what is added."""
        bound, widths = torch.zeros_like(scores[:, 0]), [len(source.names) for source in self.evidence]
        _, *parts = queries.weights[..., None].split([len(self.scorers), *widths], 1)
        for source, weights in zip(self.evidence, parts, strict=True):
            if source.is_prior:  # One row serves all queries of a relation.
                _, firsts, copies = np.unique(queries.relations, return_index=True, return_inverse=True)
                priors = self._priors(source, queries, firsts, self.ids[None, block])
                gains = (priors @ weights[firsts])[..., 0].to(scores)
                scores += gains[copies]
                bound += gains.abs().amax(1)[copies]
            else:
                (proposed, features), ids = queries.proposals[source], self._moved(self.ids[block])
                columns = torch.searchsorted(ids, proposed).clamp(max=len(ids) - 1)
                gains = (features @ weights)[..., 0].to(scores)
                scores.scatter_add_(1, columns, gains * (ids[columns] == proposed))
                bound += gains.abs().amax(1)
        return bound

    def _terms(self, queries: QueryVectors, all_rows: Tensor, all_slots: Tensor) -> Tensor:
        """The float64 terms [p, terms] of p queries, each with one of this process's candidates."""
        parts = []
        length = EXACT_CHUNK if self.evidence else self.pairs_at_once
        for rows, slots in zip(all_rows.split(length), all_slots.split(length), strict=True):
            ids, terms = (slots * self.world.size + self.world.rank)[:, None], []
            for precise, vectors, shard in zip(self.precise, queries.vectors, self.answers, strict=True):
                candidates = precise.candidates(shard.local[slots].double())
                terms.append(precise.score_each(vectors[rows], candidates)[:, None])
            for source in self.evidence:
                if source.is_prior:
                    terms.append(self._priors(source, queries, rows.cpu().numpy(), ids.cpu().numpy())[:, 0])
                else:
                    proposed, features = queries.proposals[source]
                    found, places = (proposed[rows] == ids).max(1)
                    terms.append(features[rows, places] * found[:, None])
            parts.append(torch.cat(terms, 1))
        return torch.cat(parts)

    def _priors(self, source: Evidence, queries: QueryVectors, rows: np.ndarray, ids: np.ndarray) -> Tensor:
        return self._moved(source.features(self.asked(queries.given[rows], queries.relations[rows]), ids))

    def _mask(self, scores: Tensor, queries: QueryVectors, block: slice) -> Tensor:
        if self.known is not None:
            rows, columns = self.known.among(queries.given, queries.relations, self.ids[block])
            scores[self._moved(rows), self._moved(columns)] = -torch.inf
        return scores

    def _check(self, values: Tensor) -> Tensor:
        if not values.isfinite().all():
            asked = f"a {self.side} of {self.pair.name}"
            raise Diverged(f"the model gives a score that is not finite, for {asked}")
        return values

    def _moved(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.world.device)


def chunks(count: int, length: int) -> list[slice]:
    return [slice(start, min(start + length, count)) for start in range(0, count, length)]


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
