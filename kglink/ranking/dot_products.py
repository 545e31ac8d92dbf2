"""The fp32 matrix product that screens candidates, by whichever library is faster on this CPU.

torch gives such products to MKL. On AMD's CPUs oneDNN is up to three times faster, and on Intel's it is
slower. They round differently, which changes no result, because close calls are settled in float64.
"""

from functools import cache, partial
from timeit import repeat

import torch
import torch.nn.functional as F
from torch import Tensor

FEWEST_ONEDNN_SCORES = 4096  # oneDNN compiles code for each shape, which fewer would not repay.


def dot_products(left: Tensor, right: Tensor) -> Tensor:
    """[m, width], [n, width] -> [m, n], without gradients, on any device."""
    is_large = left.is_cpu and len(left) * len(right) >= FEWEST_ONEDNN_SCORES
    has_onednn = torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled
    return (_by_onednn if is_large and has_onednn and _is_onednn_faster() else F.linear)(left, right)


def _by_onednn(left: Tensor, right: Tensor) -> Tensor:
    """As torch's compiler calls it. `to_mkldnn` would copy all candidates, even for one query."""
    return torch.ops.mkldnn._linear_pointwise(left, right.contiguous(), None, "none", [], "")


@cache
def _is_onednn_faster() -> bool:
    rows = torch.ones(512, 256, dtype=torch.float32, device="cpu")
    onednn, usual = (min(repeat(partial(f, rows, rows), number=1, repeat=5)) for f in (_by_onednn, F.linear))
    return onednn < usual
