"""A matrix product that runs at full speed on any CPU."""

import torch
import torch.nn.functional as F
from torch import Tensor

FEWEST_ONEDNN_ROWS = 64  # For fewer, converting the other matrix costs more than it saves.


def dot_products(left: Tensor, right: Tensor) -> Tensor:
    """fp32 [m, width], [n, width] -> [m, n], without gradients, on any device.

    torch gives fp32 products to MKL, which on AMD's CPUs is up to three times slower than oneDNN.
    """
    is_large = left.is_cpu and min(len(left), len(right)) >= FEWEST_ONEDNN_ROWS
    if is_large and torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled:
        return F.linear(left.to_mkldnn(), right.to_mkldnn()).to_dense()
    return left @ right.T
