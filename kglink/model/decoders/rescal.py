"""RESCAL (Nickel et al., 2011)."""

import math

import torch
from torch import Tensor, nn

from kglink.distributed.devices import is_gpu
from kglink.model.decoders.base import Decoder


class Rescal(Decoder):
    """h M t, with a matrix M for each relation."""

    kind = "rescal"

    def build(self, relations: int, dim: int) -> None:
        self.relation_matrices = nn.Parameter(torch.randn(relations, dim, dim).div_(dim**0.5))

    def start_as_identity(self) -> None:
        self.relation_matrices.data[:] = torch.eye(self.relation_matrices.shape[1])

    def queries(self, given: Tensor, relations: Tensor) -> Tensor:
        # One product for each relation. A matrix for each query would be [m, dim, dim].
        order = relations.argsort(stable=True)
        if is_gpu(given.device):
            return _in_blocks(given[order], relations[order], self.relation_matrices)[order.argsort()]
        present, counts = relations[order].unique_consecutive(return_counts=True)
        groups = zip(given[order].split(counts.tolist()), self.relation_matrices[present], strict=True)
        return torch.cat([given[:0], *(rows @ matrix for rows, matrix in groups)])[order.argsort()]


def _in_blocks(given: Tensor, relations: Tensor, matrices: Tensor) -> Tensor:
    """given [m, dim], sorted relations [m] -> [m, dim], without waiting for a GPU to count the relations.

    Each relation's rows fill blocks of one length, and one batched product takes all blocks.
    """
    most_present = max(min(len(matrices), len(given)), 1)
    length = max(math.ceil(len(given) / most_present), 1)
    count = len(given) // length + most_present  # Only a relation's last block can have room left.
    places = (
        torch.arange(len(given), device=given.device) - torch.searchsorted(relations, relations)
    ) % length
    blocks = (places == 0).cumsum(0) - 1
    rows = given.new_zeros(count, length, given.shape[1]).index_put((blocks, places), given)
    of_blocks = relations.new_zeros(count).index_put((blocks,), relations)
    return (rows @ matrices.index_select(0, of_blocks))[blocks, places]
