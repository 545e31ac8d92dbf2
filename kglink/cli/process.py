"""What the command line changes about its own process. The library leaves its caller's as it finds it."""

import atexit
import ctypes
import gc
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kglink.distributed.world import World

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.
LARGEST_KEPT_BLOCK, MOST_KEPT = 32 << 20, 2**31 - 1  # The most that glibc allows.
OBJECTS_BETWEEN_COLLECTIONS = 50_000


def set_up() -> None:
    sys.path.append("")  # A user's module in the working directory may import its neighbours at any time.
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")  # Each process would draw its own.
    # torch's import makes a million objects. Searching them for garbage costs seconds, then and at exit.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def join() -> "World":
    """The launched processes, tuned for work on CPUs if there is no GPU."""
    import torch

    from kglink.distributed.world import World

    if torch.cuda.is_available():
        return World.launched()
    keep_freed_memory()
    with patient_threads():
        return World.launched()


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
