"""Planning, collating and copying the next step's batch while this step computes."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch

from kglink.batching.batch import Batch, each_tensor
from kglink.distributed.devices import CPU


def prefetched(batches: Iterator[Any], device: torch.device) -> Generator[tuple[Any, Any], None, None]:
    """Each batch on the host and on `device`, made on a thread while the one before is in use.

    Table rows are not fetched early, as the step before changes them.
    """
    is_gpu = device.type == "cuda"
    streams = (torch.cuda.Stream(device), torch.cuda.current_stream(device)) if is_gpu else None

    def make() -> tuple[Batch, Batch] | None:
        if (host := next(batches, None)) is None:
            return None
        return host, _copied(host, device, *streams) if streams else host

    # A new thread starts on GPU 0, where each process of the machine would then open a context.
    on_start = partial(torch.cuda.set_device, device) if is_gpu else None
    with ThreadPoolExecutor(1, "kglink-prefetch", on_start) as thread:
        coming = thread.submit(make)
        while both := coming.result():
            coming = thread.submit(make)
            yield both if streams or device == CPU else (both[0], both[0].to(device))


def _copied(host: Batch, device: torch.device, copies: torch.cuda.Stream, steps: torch.cuda.Stream) -> Batch:
    with torch.cuda.stream(copies):
        batch = host.to(device)
    copies.synchronize()
    each_tensor(batch, lambda tensor: tensor.record_stream(steps))  # Or its memory could be reused too soon.
    return batch
