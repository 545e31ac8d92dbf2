"""Mixed precision. Weights, gradients and ranks are always fp32; only products use fewer bits."""

from contextlib import AbstractContextManager
from typing import Any, Literal

import torch

Precision = Literal["fp32", "bf16", "fp16"]
DTYPES = {"fp32": None, "bf16": torch.bfloat16, "fp16": torch.float16}


def is_fast(device: torch.device, precision: Precision) -> bool:
    """Whether the hardware has it. Emulated, it would be slower than fp32."""
    if precision == "fp32":
        return True
    if device.type == "cuda":
        return precision == "fp16" or torch.cuda.is_bf16_supported(including_emulation=False)
    return precision == "bf16" and bool(torch.cpu._is_avx512_bf16_supported())


def fastest(device: torch.device) -> Precision:
    choices: tuple[Precision, ...] = ("bf16", "fp16", "fp32")
    return next(choice for choice in choices if is_fast(device, choice))


def autocast(device: torch.device, precision: Precision) -> AbstractContextManager[Any]:
    """Outside of a training step, where there may be no Accelerator, or one with another precision."""
    return torch.autocast(device.type, DTYPES[precision], enabled=precision != "fp32")
