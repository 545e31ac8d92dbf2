"""The built-in layer of message passing."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class RelationalLayer(nn.Module):
    """h + m + f(h, m), where m is the mean of an entity's messages, and f a network that starts at 0.

    A message is the neighbour's vector, scaled and shifted by the link's relation and direction. That takes
    two vectors for each, where a matrix for each would be slow and would overfit rare relations.
    """

    def __init__(self, dim: int, labels: int) -> None:
        super().__init__()
        self.relation_scales = nn.Parameter(torch.ones(labels, dim))
        self.relation_shifts = nn.Parameter(torch.zeros(labels, dim))
        self.inner, self.outer = nn.Linear(2 * dim, dim), nn.Linear(dim, dim, bias=False)
        nn.init.zeros_(self.outer.weight)

    def forward(self, vectors: tuple[Tensor, Tensor], edges: Tensor, labels: Tensor) -> Tensor:
        """(sources [s, dim], targets [n, dim]), edges [2, k], labels [k] -> [n, dim]."""
        sources, targets = vectors
        scales, shifts = (own.index_select(0, labels) for own in (self.relation_scales, self.relation_shifts))
        messages = shifts.addcmul(sources.index_select(0, edges[0]), scales)
        counts = targets.new_zeros(len(targets)).index_add_(0, edges[1], targets.new_ones(len(labels)))
        mean = torch.zeros_like(targets).index_add_(0, edges[1], messages) / counts.clamp(min=1)[:, None]
        return targets + mean + self.outer(F.relu(self.inner(torch.cat([targets, mean], 1))))
