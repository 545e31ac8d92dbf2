"""An encoder that passes messages along sampled links."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from kglink.batching.neighbours.hops import Hop
from kglink.batching.neighbours.surroundings import Neighbourhood
from kglink.errors import InputError, KglinkError
from kglink.model.encoders.base import Abilities, Encoder
from kglink.model.encoders.links.relational_layer import RelationalLayer

MASKS = 127  # How many dropout masks a step draws. Each entity takes one of them.


class Neighbours(Encoder):
    """Encodes an entity from its own vector and those of its neighbours, over the links of all pairs.

    The first layer reads the sum of each type's other encoders. A type that has no other gets an `Embedding`.
    For a layer of your own, override `make_layer`.

    Args:
        layers: How many links away an entity hears of others. By default 2, or the length of `fanout`.
        fanout: The most links that are drawn for an entity, then for each of those neighbours, and so on. One
            number stands for all layers. By default 15, and then 5.
        dropout: The share of the numbers that each layer reads which training sets to 0.
    """

    kind = "neighbours"
    labels: int  # The model sets this: twice the number of relations of all pairs.

    def __init__(
        self,
        layers: PositiveInt | None = None,
        fanout: PositiveInt | Sequence[PositiveInt] | None = None,
        *,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.2,
        share: str | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(share=share, name=name)
        if layers is not None and layers < 1:
            raise InputError(f"layers: must be at least 1 (got {layers})")
        if fanout is None:
            fanout = [15] + [5] * ((layers or 2) - 1)
        self.fanout = (fanout,) * (layers or 2) if isinstance(fanout, int) else tuple(fanout)
        self.layers, self.dropout = layers or len(self.fanout), dropout
        if len(self.fanout) != self.layers or min(self.fanout, default=0) < 1:
            raise InputError(f"fanout: needs a number of at least 1 for each of the layers (got {fanout})")
        if not 0 <= dropout < 1:
            raise InputError(f"dropout: must be at least 0 and below 1 (got {dropout})")

    @property
    def answer_fanout(self) -> tuple[int, ...]:
        """Outside of training twice as many links are drawn, which ranks better. More than that does not."""
        return tuple(2 * most for most in self.fanout)

    @property
    def abilities(self) -> Abilities:
        return Abilities(reads_links=True, takes_text=False, states=False)

    def make_layer(self, dim: int, labels: int) -> nn.Module:
        """One layer, which is called as PyG calls a convolution on a graph of two parts.

        That is `layer((sources [s, dim], targets [n, dim]), edges [2, k], labels [k]) -> [n, dim]`, where
        `edges` has each link's source and target, and its label says its relation and direction. It is below
        the number of `labels`. A warm start reorders the rows of a weight that is named `relation...`.
        """
        return RelationalLayer(dim, labels)

    def build(self, dim: int) -> None:
        self.stack = nn.ModuleList(self.make_layer(dim, self.labels) for _ in range(self.layers))

    def count_weights(self, dim: int) -> tuple[int, int]:
        if hasattr(self, "stack"):
            return super().count_weights(dim)
        return self.layers * dim * (3 * dim // 2 + 2 * self.labels), 0  # Those of the built-in layer.

    def match(self, leader: Encoder) -> None:
        super().match(leader)
        if self.layers != (layers := vars(leader)["layers"]):
            raise InputError(f"layers: must be {layers} in all that share {self.share!r} (got {self.layers})")

    def of_step(self, vectors: Tensor, neighbourhood: Neighbourhood, pieces: int = 1) -> Tensor:
        """The attached entities' vectors [sources, dim] -> those of the neighbourhood's targets [n, dim].

        With several `pieces`, a layer takes that share of its targets at a time, and keeps only its result
        for the backward pass.
        """
        if not len(neighbourhood.targets):
            return vectors[:0]
        masks = self._masks(neighbourhood.seed, vectors) if self.dropout and self.training else None
        for layer, hop in neighbourhood.hops.items():
            if masks is not None:
                vectors = vectors * masks.index_select(0, neighbourhood.draws[layer] % MASKS)
            if pieces == 1:
                vectors = self.through(layer, vectors, hop)
            else:
                bounds = np.unique(np.arange(pieces + 1) * len(hop.own) // pieces).tolist()
                parts = [hop.part(start, stop) for start, stop in pairwise(bounds)]
                vectors = torch.cat(
                    [checkpoint(self.through, layer, vectors, p, use_reentrant=False) for p in parts]
                )
        return vectors

    def through(self, layer: int, sources: Tensor, hop: Hop) -> Tensor:
        """sources [s, dim] -> the fp32 vectors [n, dim] of the hop's targets, with n >= 1."""
        targets = sources.index_select(0, hop.own)
        vectors = self.stack[layer]((sources, targets), hop.edges, hop.labels)
        if vectors.shape != targets.shape:
            raise KglinkError(
                f"the layer of {type(self).__name__}.make_layer gave vectors of shape {list(vectors.shape)} "
                f"for {len(targets)} targets and dim {targets.shape[1]}"
            )
        return vectors.float()

    def _masks(self, seed: int, like: Tensor) -> Tensor:
        """[MASKS, dim]. Torch's dropout goes by an entity's place, which depends on the processes."""
        generator = torch.Generator(like.device).manual_seed(seed)
        draws = torch.rand(MASKS, like.shape[1], generator=generator, device=like.device)
        return (draws >= self.dropout) / (1 - self.dropout)
