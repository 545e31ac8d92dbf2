"""The built-in layer of message passing."""

from typing import Any

import torch
from torch import Tensor, nn

from kglink.model.kernel_loading import arrays, suited_kernels

KERNELS = "kglink.model.encoders.links.message_kernels"


class RelationalLayer(nn.Module):
    """h + m + f(h, m), where m is the mean of an entity's messages, and f a small network that starts at 0.

    A message is the neighbour's vector, scaled and shifted by the link's relation and direction. That takes
    two vectors for each, where a matrix for each would be slow and would overfit rare relations.
    """

    def __init__(self, dim: int, labels: int) -> None:
        super().__init__()
        hidden = (dim + 1) // 2
        self.relation_scales = nn.Parameter(torch.ones(labels, dim))
        self.relation_shifts = nn.Parameter(torch.zeros(labels, dim))
        self.of_own, self.of_mean = nn.Linear(dim, hidden), nn.Linear(dim, hidden, bias=False)
        self.outer = nn.Linear(hidden, dim, bias=False)
        nn.init.zeros_(self.outer.weight)

    def forward(self, vectors: tuple[Tensor, Tensor], edges: Tensor, labels: Tensor) -> Tensor:
        """(sources [s, dim], targets [n, dim]), edges [2, k], labels [k] -> [n, dim]."""
        sources, own = vectors
        counts = own.new_zeros(len(own)).index_add_(0, edges[1], own.new_ones(len(labels)))
        given = sources, self.relation_scales, self.relation_shifts, edges, labels, 1 / counts.clamp(min=1)
        kernels = suited_kernels(KERNELS, sources)  # Just faster.
        mean = MeanOfMessages.apply(kernels, *given) if kernels else mean_of_messages(*given)
        return (own + mean).add_(self.outer((self.of_own(own) + self.of_mean(mean)).relu_()))


def mean_of_messages(
    sources: Tensor, scales: Tensor, shifts: Tensor, edges: Tensor, labels: Tensor, shares: Tensor
) -> Tensor:
    """sources [s, dim], scales and shifts [labels, dim], one over each target's links [n] -> [n, dim]."""
    neighbours = sources.index_select(0, edges[0])
    messages = shifts.index_select(0, labels).addcmul(neighbours, scales.index_select(0, labels))
    sums = sources.new_zeros(len(shares), sources.shape[1]).index_add_(0, edges[1], messages)
    return sums * shares[:, None]


class MeanOfMessages(torch.autograd.Function):
    """`mean_of_messages` by the compiled `kernels`."""

    @staticmethod
    def forward(
        ctx: Any, kernels: Any, sources: Tensor, scales: Tensor, shifts: Tensor, *links: Tensor
    ) -> Tensor:
        means = sources.new_zeros(len(links[-1]), sources.shape[1])
        kernels.forward(*arrays(sources, scales, shifts, *links, means))
        ctx.kernels = kernels
        ctx.save_for_backward(sources, scales, *links)
        return means

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        sources, scales, *links = ctx.saved_tensors
        found = [own.new_zeros(own.shape) for own in (sources, scales, scales)]
        ctx.kernels.backward(*arrays(sources, scales, *links, gradient, *found))
        return None, *found, None, None, None
