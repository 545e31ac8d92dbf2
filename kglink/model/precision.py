"""Mixed precision. Weights, gradients and ranks are always fp32; only products use fewer bits."""

from contextlib import AbstractContextManager
from functools import cache, partial
from timeit import repeat
from typing import Any, Literal

import torch

Precision = Literal["fp32", "bf16", "fp16"]
DTYPES = {"fp32": None, "bf16": torch.bfloat16, "fp16": torch.float16}
LEAST_GAIN = 1.3  # A product in bf16 must be this much faster to pay for casting its factors.


def is_fast(device: torch.device, precision: Precision) -> bool:
    """Whether the hardware has it. Emulated, it would be slower than fp32."""
    if precision == "fp32":
        return True
    if device.type == "cuda":
        return precision == "fp16" or torch.cuda.is_bf16_supported(including_emulation=False)
    return precision == "bf16" and bool(torch.cpu._is_avx512_bf16_supported())


def fastest(device: torch.device) -> Precision:
    if device.type == "cuda":
        return "bf16" if is_fast(device, "bf16") else "fp16"
    return "bf16" if is_fast(device, "bf16") and _gain_of_bf16() >= LEAST_GAIN else "fp32"


@cache
def _gain_of_bf16() -> float:
    """Some CPUs have the instructions, and yet multiply faster in fp32. Only a trial tells."""
    matrices = [torch.ones(512, 512, dtype=dtype, device="cpu") for dtype in (torch.float32, torch.bfloat16)]
    fp32, bf16 = (min(repeat(partial(torch.mm, each, each), number=1, repeat=8)) for each in matrices)
    return fp32 / bf16


def autocast(device: torch.device, precision: Precision) -> AbstractContextManager[Any]:
    """Outside of a training step, where there may be no Accelerator, or one with another precision."""
    return torch.autocast(device.type, DTYPES[precision], enabled=precision != "fp32")
