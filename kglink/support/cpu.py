"""What it takes for work on CPUs to run at full speed."""

import ctypes
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch
import torch.nn.functional as F
from torch import Tensor

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.
LARGEST_KEPT_BLOCK, MOST_KEPT = 32 << 20, 2**31 - 1  # The most that glibc allows.
FEWEST_ONEDNN_ROWS = 64  # For fewer, converting the other matrix costs more than it saves.


def keep_freed_memory() -> None:
    """torch has no caching allocator for CPUs, and glibc gives large blocks back to the system at once.

    Every step would then fault its pages in anew, which can take longer than its matrix products.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, LARGEST_KEPT_BLOCK)
        mallopt(M_TRIM_THRESHOLD, MOST_KEPT)


@contextmanager
def patient_threads() -> Iterator[None]:
    """Threads started within do not push aside the thread that wakes them.

    With a process on every core, one of gloo's threads otherwise takes the core from the thread whose lock it
    needs, and spins on that lock for milliseconds.
    """
    if sys.platform != "linux" or os.sched_getscheduler(0) != os.SCHED_OTHER:
        yield
        return
    _schedule(os.SCHED_BATCH)
    try:
        yield
    finally:
        _schedule(os.SCHED_OTHER)


def _schedule(policy: int) -> None:
    with suppress(OSError):  # Some sandboxes refuse.
        os.sched_setscheduler(0, policy, os.sched_param(0))


def dot_products(left: Tensor, right: Tensor) -> Tensor:
    """fp32 [m, width], [n, width] -> [m, n], without gradients, on any device.

    torch gives fp32 products to MKL, which on AMD's CPUs is up to three times slower than oneDNN.
    """
    is_large = left.is_cpu and min(len(left), len(right)) >= FEWEST_ONEDNN_ROWS
    if is_large and torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled:
        return F.linear(left.to_mkldnn(), right.to_mkldnn()).to_dense()
    return left @ right.T
