"""How the processes find each other, and how long one waits for another."""

import math
import os
import re
from datetime import timedelta

import torch.distributed as dist

from kglink.errors import InputError, KglinkError

DEFAULT_SECONDS = 1800
PATIENCE = timedelta(days=1)  # For work that one process does alone, such as an import or an upload.
LAUNCH_VARIABLES = ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")


def timeout() -> timedelta:
    """After this long in an exchange of tensors, a process takes another to be stuck."""
    text = os.environ.get("KGLINK_TIMEOUT") or str(DEFAULT_SECONDS)
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 1 <= seconds <= PATIENCE.total_seconds():
        raise InputError(f"KGLINK_TIMEOUT: must be a number of seconds, from 1 up to a day's (got {text!r})")
    return timedelta(seconds=seconds)


def join(backend: str) -> None:
    """Make torch's default group, if a launcher has started several processes and nobody has made it yet."""
    is_launched = all(name in os.environ for name in LAUNCH_VARIABLES) and int(os.environ["WORLD_SIZE"]) > 1
    if dist.is_initialized() or not is_launched:
        return
    limit = timeout()
    store, rank, size = next(dist.rendezvous("env://", timeout=PATIENCE))
    # After a restart, the launcher's store still has the addresses of the processes that died.
    store = dist.PrefixStore(f"attempt-{os.environ.get('TORCHELASTIC_RESTART_COUNT', '0')}", store)
    store.set(f"arrived-{rank}", "yes")
    store.wait([f"arrived-{other}" for other in range(size)], PATIENCE)  # One may still be importing.
    dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=limit)


def explained(error: RuntimeError) -> KglinkError | None:
    """The failure of an exchange, in the backend's words. None if the error is about something else."""
    cause = str(error).partition("Exception raised from")[0].strip()  # NCCL's reason is in its last lines.
    if re.search("timed out|timeout", cause, re.IGNORECASE):
        return KglinkError(f"another process did not answer in time, which KGLINK_TIMEOUT sets: {cause}")
    if isinstance(error, dist.DistError):
        return KglinkError(f"an exchange between the processes failed: {cause}")
    if re.search("gloo|by peer", cause):  # gloo's errors have no class of their own.
        return KglinkError(f"lost contact with another process: {cause}")
    return None
