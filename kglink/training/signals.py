"""SIGTERM and Ctrl-C ask a run to save and stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from kglink.distributed import World

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def stopping_on_signals(world: World) -> Iterator[None]:
    """A signal only sets a flag, so that all processes stop together, between steps."""

    def request_stop(number: int, frame: FrameType | None) -> None:
        if world.stop_requested and number == signal.SIGINT and world.size == 1:
            raise KeyboardInterrupt  # A second Ctrl-C does not wait. A launcher repeats signals by itself.
        world.stop_requested = True

    numbers = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, request_stop) for number in numbers}
    try:
        yield
    finally:
        world.stop_requested = False
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)


def ignore_signals(worker: int) -> None:
    """For DataLoader workers, which get their process group's signals and must outlive the last step."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
