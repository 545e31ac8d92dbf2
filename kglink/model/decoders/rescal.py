"""RESCAL (Nickel et al., 2011)."""

import torch
from torch import Tensor, nn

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
        present, counts = relations[order].unique_consecutive(return_counts=True)
        groups = zip(given[order].split(counts.tolist()), self.relation_matrices[present], strict=True)
        return torch.cat([given[:0], *(rows @ matrix for rows, matrix in groups)])[order.argsort()]
