"""The fp32 matrix product that screens candidates, by whichever library is faster on this CPU.

torch gives such products to MKL. On AMD's CPUs oneDNN is up to three times faster, and on Intel's it is
slower. The winner can also be another for a few queries than for many. They round differently, which changes
no result, because close calls are settled in float64.
"""

from functools import cache, partial
from timeit import repeat

import torch
import torch.nn.functional as F
from torch import Tensor

FEWEST_ONEDNN_SCORES = 4096  # oneDNN compiles code for each shape, which fewer would not repay.
FEW = 128  # Queries. With fewer, reading the candidates weighs as much as multiplying them.


def dot_products(left: Tensor, right: Tensor) -> Tensor:
    """[m, width], [n, width] -> [m, n], without gradients, on any device."""
    is_large = left.is_cpu and len(left) * len(right) >= FEWEST_ONEDNN_SCORES
    has_onednn = torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled
    if is_large and has_onednn and _is_onednn_faster(len(left) < FEW):
        return _by_onednn(left, right)
    return F.linear(left, right)


def _by_onednn(left: Tensor, right: Tensor) -> Tensor:
    """As torch's compiler calls it. `to_mkldnn` would copy all candidates, even for one query."""
    return torch.ops.mkldnn._linear_pointwise(left, right.contiguous(), None, "none", [], "")


@cache
def _is_onednn_faster(for_few: bool) -> bool:
    counts = (16, 8192) if for_few else (512, 512)
    left, right = (torch.ones(count, 256, dtype=torch.float32, device="cpu") for count in counts)
    onednn, usual = (min(repeat(partial(f, left, right), number=1, repeat=5)) for f in (_by_onednn, F.linear))
    return onednn < usual
