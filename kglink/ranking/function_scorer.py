"""A plain function that scores triples, in the place of a decoder."""

from collections.abc import Callable

import torch
from torch import Tensor

from kglink.errors import InputError
from kglink.model.decoders.base import Decoder
from kglink.model.scorer import Scorer
from kglink.schema import Side

TripleFunction = Callable[[Tensor, Tensor, Tensor], Tensor]
ROWS = 1024  # Every call has this many triples, as kernels of other sizes round differently.


class FunctionScorer(Scorer):
    """The function knows no inverse relations, so a candidate takes its own place in the triple."""

    def __init__(self, function: TripleFunction) -> None:
        super().__init__(Decoder(), normalize=False)
        self.function = lambda *triples: function(*triples)  # Hidden from `double()`: it always runs in fp32.

    def queries(self, given: Tensor, relations: Tensor, side: Side) -> Tensor:
        """[m, dim + 2]: the given vector, its relation, and whether the head is asked for."""
        return torch.column_stack([given, relations, torch.full_like(relations, side == "head")])

    def score(self, queries: Tensor, candidates: Tensor) -> Tensor:
        rows, columns = (torch.arange(len(part), device=part.device) for part in (queries, candidates))
        return self._run(queries, candidates, torch.cartesian_prod(rows, columns)).view(
            len(rows), len(columns)
        )

    def score_each(self, queries: Tensor, candidates: Tensor) -> Tensor:
        return self._run(
            queries, candidates, torch.arange(len(queries), device=queries.device).expand(2, -1).T
        )

    def _run(self, queries: Tensor, candidates: Tensor, places: Tensor) -> Tensor:
        """The scores [p] of the query and the candidate in each of `places [p, 2]`."""
        scores, offsets = queries.new_empty(len(places)), torch.arange(ROWS, device=queries.device)
        for start in range(0, len(places), ROWS):
            rows, columns = places[(start + offsets).clamp(max=len(places) - 1)].T
            given, answers = queries[rows, :-2].float(), candidates[columns].float()
            heads, tails = (answers, given) if queries[0, -1] else (given, answers)
            found = self.function(heads, queries[rows, -2].long(), tails)
            if (got := list(found.shape) if isinstance(found, Tensor) else type(found).__name__) != [ROWS]:
                raise InputError(f"the function must give a tensor [{ROWS}] for {ROWS} triples (got {got})")
            scores[start : start + ROWS] = found[: len(places) - start]
        return scores
