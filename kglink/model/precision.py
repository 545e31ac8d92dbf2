"""Mixed precision. Weights, gradients and ranks are always fp32; only products use fewer bits."""

from contextlib import AbstractContextManager
from typing import Any, Literal

import torch

from kglink.errors import InputError

Precision = Literal["fp32", "bf16", "fp16"]


def is_fast(device: torch.device, precision: Precision) -> bool:
    """Whether the hardware has it. Emulated, it would be slower than fp32."""
    if precision == "fp32":
        return True
    if device.type == "cuda":
        return precision == "fp16" or torch.cuda.is_bf16_supported(including_emulation=False)
    return precision == "bf16" and bool(torch.cpu._is_avx512_bf16_supported())


def choose_precision(device: torch.device, wanted: Precision | Literal["auto"]) -> Precision:
    if wanted == "fp16" and device.type != "cuda":
        raise InputError("train.precision: fp16 needs a GPU; use auto, bf16 or fp32")
    choices: tuple[Precision, ...] = ("bf16", "fp16", "fp32")
    return next(choice for choice in choices if is_fast(device, choice)) if wanted == "auto" else wanted


def autocast(device: torch.device, precision: Precision) -> AbstractContextManager[Any]:
    dtype = torch.float16 if precision == "fp16" else torch.bfloat16
    return torch.autocast(device.type, dtype, enabled=precision != "fp32")
