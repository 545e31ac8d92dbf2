"""SIGTERM and Ctrl-C ask a run to save and stop."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:  # The command line handles signals before it imports torch.
    from kglink.distributed.world import World

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

Item = TypeVar("Item")


@contextmanager
def handling_signals(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """Python lets only the main thread do this; on another, signals stay as they are."""
    numbers = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier or signal.SIG_DFL)


@contextmanager
def stopping_on_signals(world: "World") -> Iterator[None]:
    """A signal only sets a flag, so that all processes stop together, between steps."""
    received: set[int] = set()

    def request_stop(number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT and number in received and world.size == 1:
            raise KeyboardInterrupt  # A second Ctrl-C does not wait. A launcher repeats signals by itself.
        received.add(number)
        world.stop_requested = True

    try:
        with handling_signals(request_stop):
            yield
    finally:
        world.stop_requested = False


def started_safely(loader: Iterable[Item]) -> Iterator[Item]:
    """Iterate over a DataLoader. Its workers start with signals held back, until they can ignore them."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        return iter(loader)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def ignore_signals(worker: int) -> None:
    """For DataLoader workers, which get their job's signals and must outlive the last step.

    Their parent's own SIGTERM still ends them: as Python exits it sends one to each, and then waits.
    """
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    if (parent := multiprocessing.parent_process()) and hasattr(signal, "sigwaitinfo"):
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        threading.Thread(target=_exit_when_told, args=(parent.pid,), daemon=True).start()


def _exit_when_told(parent: int) -> None:
    while signal.sigwaitinfo({signal.SIGTERM}).si_pid != parent:
        pass
    os._exit(0)
