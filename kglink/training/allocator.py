"""Keeping the memory of one step's tensors for the next step's."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.
LARGEST_KEPT_BLOCK, MOST_KEPT = 32 << 20, 256 << 20  # The first is the most that glibc allows.


def keep_freed_memory() -> None:
    """torch has no caching allocator for CPUs, and glibc gives large blocks back to the system at once.

    Every step would then fault its pages in anew, which can take longer than its matrix products.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, LARGEST_KEPT_BLOCK)
        mallopt(M_TRIM_THRESHOLD, MOST_KEPT)
