"""When to run loops that Numba compiles for the CPU, and how to hand them tensors."""

from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kglink.distributed.devices import is_gpu
from kglink.support.console import warn

FEWEST_NUMBERS = 1 << 14  # Loading the kernels takes about a second, which smaller steps never win back.
MOST_THREADS = 8  # A kernel has one thread. With more than these, torch's own operations are as fast.
# Sums may be reordered, which lets them be vectorised. Infinities and NaNs keep their meaning.
OPTIONS: dict[str, Any] = {
    "cache": True,
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
}


def suited_kernels(module: str, rows: Tensor) -> ModuleType | None:
    """A module of kernels, if they can take these rows and would be faster."""
    is_suited = not is_gpu(rows.device) and rows.dtype == torch.float32 and rows.numel() >= FEWEST_NUMBERS
    return load_kernels(module) if is_suited and torch.get_num_threads() <= MOST_THREADS else None


@cache
def load_kernels(module: str) -> ModuleType | None:
    try:
        return import_module(module)
    except (ImportError, RuntimeError) as error:  # Numba may not fit numpy, or have no folder for its cache.
        warn(f"training is slower without Numba's kernels ({error})")
        return None


def arrays(*values: Tensor | float) -> list[Any]:
    """A kernel's arguments. A contiguous tensor shares its memory, so a kernel can write to it."""
    return [
        value.detach().contiguous().numpy() if isinstance(value, Tensor) else np.float32(value)
        for value in values
    ]
