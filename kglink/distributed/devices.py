"""What is done otherwise on a GPU than on a CPU."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

CPU = torch.device("cpu")


def is_gpu(device: torch.device) -> bool:
    return device != CPU


@contextmanager
def tf32(device: torch.device, allowed: bool = True) -> Iterator[None]:
    """Within, a GPU may or may not round the factors of fp32 products to TF32, which has 11 bits."""
    matmul = torch.backends.cuda.matmul
    before = matmul.fp32_precision
    if not is_gpu(device) or allowed == (before == "tf32"):
        yield
        return
    # Torch has an old switch and a new one, and refuses to read them while they differ. The old sets both.
    matmul.allow_tf32 = allowed
    try:
        yield
    finally:
        matmul.allow_tf32 = not allowed
        matmul.fp32_precision = before


class Stopwatch:
    """Adds up the time of some calls. A GPU does their work after they return, so its own clock is read."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.laps: list[tuple[Any, Any]] | None = None

    def start(self) -> None:
        self.laps = []

    @contextmanager
    def lap(self) -> Iterator[None]:
        if (laps := self.laps) is None:
            yield
            return
        began = self._now()
        yield
        laps.append((began, self._now()))

    def stop(self) -> float:
        """The seconds of the laps since `start`."""
        laps, self.laps = self.laps or [], None
        if self.device.type != "cuda":
            return float(sum(ended - began for began, ended in laps))
        for _, ended in laps:
            ended.synchronize()  # A step has waited for its last collective, so this returns at once.
        return sum(began.elapsed_time(ended) for began, ended in laps) / 1000

    def _now(self) -> Any:
        if self.device.type != "cuda":
            return time.perf_counter()
        event = torch.cuda.Event(enable_timing=True)
        event.record(torch.cuda.current_stream(self.device))
        return event
