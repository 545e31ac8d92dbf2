"""The contract of a decoder."""

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from kglink.distributed.devices import is_gpu
from kglink.model.component import Component
from kglink.model.encoders.base import Encoded

CHUNK_NUMBERS = 1 << 22
GPU_CHUNK_NUMBERS = 1 << 26  # A GPU would finish a smaller chunk before the next is started.


class Decoder(Component):
    """Makes queries, makes candidates, and scores the one against the other: by default, a dot product.

    Most decoders define only `build` and `queries`. One that is no dot product defines `score`, `score_each`
    or both; the missing one is derived. Ranking settles near-ties on a float64 copy, so no method should
    name a dtype. A parameter whose name begins with `relation` has a row for each relation.
    """

    # How far rounding can move `score` from `score_each`, as a share of a query's largest score.
    tolerance = 3e-5

    def build(self, relations: int, dim: int) -> None:
        """Make the weights. `relations` counts the pair's own and then an inverse of each, for heads."""

    def start_as_identity(self) -> None:
        """Set the weights so that a query is its entity's vector. A scorer that normalises asks for this.

        Its encoders may be pretrained, and should start as they are. Id vectors learn faster from random
        relations, as the identity makes each entity its own best answer.
        """

    def queries(self, given: Tensor, relations: Tensor) -> Tensor:
        """given [m, dim], relations [m] -> [m, width]."""
        raise NotImplementedError(f"{type(self).__name__} must define queries(given, relations)")

    def candidates(self, vectors: Tensor) -> Tensor:
        """vectors [n, dim] -> [n, width]."""
        return vectors

    def score(self, queries: Tensor, candidates: Tensor) -> Tensor:
        """queries [m, width], candidates [n, width] -> [m, n]."""
        if self._defines("score_each"):
            return self.score_in_chunks(queries, candidates)
        return queries @ candidates.T

    def score_each(self, queries: Tensor, candidates: Tensor) -> Tensor:
        """queries [m, width], candidates [m, width] -> [m]: each query against its own candidate."""
        if self._defines("score"):
            blocks = zip(queries.split(64), candidates.split(64), strict=True)
            return torch.cat([self.score(*block).diagonal() for block in blocks])
        return (queries * candidates).sum(-1)

    def factors(self, vectors: Tensor) -> Tensor:
        """vectors [m, dim] -> [m, parts, any]: what N3 and L2 penalise. A complex number has 2 parts."""
        return vectors[:, None]

    def relation_factors(self) -> Tensor | None:
        """The same [relations, parts, any] of the relations, if they are penalised."""
        return None

    def adagrad_weights(self) -> list[Tensor]:
        """The weights that Adagrad trains, as it does id vectors: by default the matrix `relations`."""
        matrices = {name: weight for name, weight in self.named_parameters() if weight.dim() == 2}
        is_only = len(matrices) == 1 and hasattr(self, "relations")  # It is that, under another name.
        return [w for name, w in matrices.items() if is_only or name in ("relations", "relations.weight")]

    def outputs(self, heads: Encoded, relations: Tensor, tails: Encoded) -> Tensor | None:
        """Anything else [m, ...] to say of m triples, such as a logit for each token of the head.

        It goes to `Loss.of_outputs` and `Metric.of_outputs`, and `LinkPredictor.outputs` returns it.
        """
        return None

    @property
    def has_outputs(self) -> bool:
        return self._defines("outputs")

    @property
    def is_dot_product(self) -> bool:
        return not (self._defines("score") or self._defines("score_each"))

    def score_in_chunks(self, queries: Tensor, candidates: Tensor) -> Tensor:
        """`score` by way of `score_each`. The backward pass recomputes each chunk, so none is kept."""

        def every_pair(chunk: Tensor) -> Tensor:
            pairs = chunk.repeat_interleave(len(candidates), 0), candidates.repeat(len(chunk), 1)
            return self.score_each(*pairs).view(len(chunk), len(candidates))

        numbers = GPU_CHUNK_NUMBERS if is_gpu(queries.device) else CHUNK_NUMBERS
        chunks = queries.split(max(numbers // max(candidates.numel(), 1), 1))
        return torch.cat([checkpoint(every_pair, chunk, use_reentrant=False) for chunk in chunks])

    def _defines(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Decoder, method)
