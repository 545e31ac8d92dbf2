"""A plain function that scores triples, as a decoder."""

from collections.abc import Callable
from functools import partial
from typing import Self

import torch
from torch import Tensor

from kglink.errors import InputError
from kglink.model.decoders.base import Decoder

TripleFunction = Callable[[Tensor, Tensor, Tensor], Tensor]
ROWS = 1024  # Every call has this many triples, as kernels of other sizes round differently.


class FunctionDecoder(Decoder):
    """The function has `count` relations and no inverses, so under an inverse the candidate is the head."""

    def __init__(self, function: TripleFunction, count: int) -> None:
        super().__init__()
        self.function, self.count = partial(function), count  # No submodule, so `double()` leaves it alone.

    def __deepcopy__(self, memo: dict) -> Self:
        return self  # The weights that a function closes over are out of reach. It always runs in fp32.

    def queries(self, given: Tensor, relations: Tensor) -> Tensor:
        return torch.column_stack([given, relations])

    def score_each(self, queries: Tensor, candidates: Tensor) -> Tensor:
        scores = queries.new_empty(len(queries))
        for start in range(0, len(scores), ROWS):
            rows = torch.arange(start, start + ROWS, device=scores.device).clamp(max=len(scores) - 1)
            ends, relations = (queries[rows, :-1].float(), candidates[rows].float()), queries[rows, -1].long()
            heads, tails = ends if relations[0] < self.count else ends[::-1]  # All ask for the same side.
            found = self.function(heads, relations % self.count, tails)
            if (got := list(found.shape) if isinstance(found, Tensor) else type(found).__name__) != [ROWS]:
                raise InputError(f"the function must give a tensor [{ROWS}] for {ROWS} triples (got {got})")
            scores[start : start + ROWS] = found[: len(scores) - start]
        return scores
