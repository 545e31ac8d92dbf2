"""The processes of a job, and every collective that they run.

A method here that talks to other processes must be called by all of them, in the same order. Each takes
empty tensors, so a process with nothing to do makes the same calls as the rest.

An exchange of tensors fails after `joining.timeout`. But `barrier`, `any` and `gather_objects` wait for a
day, so one of them must come first after any long work that not all processes do.
"""

import atexit
import copy
import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.nn  # Imported after joining, it would hold the group in default arguments.
from accelerate import Accelerator, PartialState
from accelerate.state import GradientState
from accelerate.utils import broadcast, parse_flag_from_env
from torch import Tensor

from kglink.distributed import joining
from kglink.distributed.devices import Stopwatch
from kglink.distributed.launch_checks import check_device, check_launch, uses_fsdp
from kglink.errors import InputError, Interrupted, KglinkError


class World:
    """The processes of an `accelerator`. Without one, this process alone."""

    def __init__(self, accelerator: Accelerator | None = None, device: str | torch.device = "cpu") -> None:
        self.accelerator: Any = accelerator
        self.rank: int = accelerator.process_index if accelerator else 0
        self.size: int = accelerator.num_processes if accelerator else 1
        self.device = torch.device(accelerator.device if accelerator else device)
        check_device(self.device)
        if self.device.type == "cpu":
            self.device = torch.device("cpu")  # Accelerate's "cpu:0" is refused by safetensors.
        elif self.device == torch.device("cuda"):  # It would not compare equal to the same GPU by number.
            self.device = torch.device("cuda", torch.cuda.current_device())
        self.stop_requested = False
        self.waiting = Stopwatch(self.device)
        self.group: Any = None  # None is torch's default process group.
        self.patient_group: Any = None
        if self.size > 1 and self.device.type == "cpu":
            atexit.register(leave, accelerator)

    @staticmethod
    @cache
    def launched() -> "World":
        """The processes that `accelerate launch` or `torchrun` started; one, under plain Python."""
        check_launch()
        gpus, wanted = torch.cuda.device_count(), int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
        if 0 < gpus < wanted:
            raise InputError(f"{wanted} processes were launched on {gpus} GPUs; set --num_processes {gpus}")
        if not PartialState._shared_state:
            joining.join("nccl" if gpus and not parse_flag_from_env("ACCELERATE_USE_CPU") else "gloo")
        accumulation = GradientState().plugin_kwargs  # The caller's, which a new Accelerator would replace.
        # Without `cpu`, processes launched for GPUs that are not there would each train on their own.
        world = World(Accelerator(cpu=not torch.cuda.is_available()))
        GradientState().plugin_kwargs = accumulation
        if world.size != (started := int(os.environ.get("WORLD_SIZE", world.size))):
            raise KglinkError(
                f"{started} processes were launched but Accelerate joined {world.size}. "
                "Make no Accelerator or PartialState before kglink's, or make it with cpu=True on CPUs."
            )
        if world.size > 1:
            world.patient_group = dist.new_group(timeout=joining.PATIENCE)
            world.barrier()  # NCCL connects a group at its first use, and would not wait long for that.
        return world

    @property
    def is_main(self) -> bool:
        """Whether this is the first process, which is the one to print and to write shared files."""
        return self.rank == 0

    @property
    def is_main_on_machine(self) -> bool:
        return self.size == 1 or self.accelerator.is_local_main_process

    @property
    def size_on_machine(self) -> int:
        return min(int(os.environ.get("LOCAL_WORLD_SIZE", self.size)), self.size)

    @property
    def is_restart(self) -> bool:
        """Whether the launcher has started this job again, under `--max_restarts`."""
        return int(os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")) > 0

    @property
    def uses_fsdp(self) -> bool:
        return self.size > 1 and uses_fsdp()

    @cached_property
    def apart(self) -> "World":
        """The same processes in a group of their own, where `all_to_all` cannot collide with DDP."""
        other = copy.copy(self)
        other.group = dist.new_group(timeout=joining.timeout()) if self.size > 1 else None
        return other

    def split(self, count: int) -> list[int]:
        """How many of `count` consecutive items each process takes."""
        return [len(range(rank, count, self.size)) for rank in range(self.size)]

    def part(self, count: int) -> slice:
        """This process's items under `split`."""
        counts = self.split(count)
        return slice(sum(counts[: self.rank]), sum(counts[: self.rank + 1]))

    def all_to_all(self, rows: Tensor, sent: Sequence[int], received: Sequence[int]) -> Tensor:
        """Send the next `sent[p]` rows to each process p; get `received[p]` from it, in process order."""
        if self.size == 1:
            return rows
        result = rows.new_empty((sum(received), *rows.shape[1:]))
        with self.contact():
            dist.all_to_all_single(result, rows.contiguous(), list(received), list(sent), self.group)
        return result

    def gather_rows(self, rows: Tensor, counts: Sequence[int]) -> Tensor:
        """rows [counts[rank], ...] -> every process's rows [sum(counts), ...], in process order."""
        if self.size == 1:
            return rows
        return self.all_to_all(torch.cat([rows] * self.size), [len(rows)] * self.size, counts)

    def return_rows(self, rows: Tensor, counts: Sequence[int]) -> Tensor:
        """The way back: rows [sum(counts), ...] -> [size, counts[rank], ...], from each process."""
        own = counts[self.rank]
        return self.all_to_all(rows, counts, [own] * self.size).view(self.size, own, *rows.shape[1:])

    def sum(self, tensor: Tensor) -> Tensor:
        """The sum over the processes."""
        if self.size == 1:
            return tensor
        with self.contact():
            return self.accelerator.reduce(tensor, "sum")

    def sum_in_place(self, tensor: Tensor) -> None:
        """For a tensor as large as a model, which `sum` would copy."""
        if self.size > 1:
            with self.contact():
                dist.all_reduce(tensor)

    def most(self, count: int) -> int:
        """The greatest of the processes' counts."""
        counts = torch.zeros(self.size, dtype=torch.int64, device=self.device)
        counts[self.rank].fill_(count)
        return int(self.sum(counts).max())

    def any(self, flag: bool) -> bool:
        if self.size == 1:
            return bool(flag)
        count = torch.full((1,), int(flag), device=self.device)
        with self.contact():
            dist.all_reduce(count, group=self.patient_group)
        return bool(count)

    def barrier(self) -> None:
        self.any(False)

    def check_stop(self) -> None:
        """Raise `Interrupted` on every process if any has been asked to stop. Long passes call this."""
        if self.any(self.stop_requested):
            raise Interrupted("stopped by a signal")

    def copy_from_main(self, tensor: Tensor) -> None:
        if self.size > 1:
            with self.contact():
                broadcast(tensor)

    def gather_objects(self, value: Any) -> list[Any]:
        """Each process's small value, in process order."""
        if self.size == 1:
            return [value]
        values: list[Any] = [None] * self.size
        with self.contact():
            dist.all_gather_object(values, value, self.patient_group)
        return values

    @contextmanager
    def contact(self) -> Iterator[None]:
        try:
            with self.waiting.lap():
                yield
        except RuntimeError as error:
            if failure := joining.explained(error):
                raise failure from error
            raise


def leave(accelerator: Accelerator | None = None) -> None:
    """End the process group after a job that went well. NCCL can hang at exit if it is left open.

    A thread of gloo's takes the GIL to free the tensors of its last collective. If Python is shutting down
    by then, the process aborts. These threads end only once nothing refers to their group, so the references
    of prepared models, of FSDP and of `World.apart` are dropped here.
    """
    if not dist.is_initialized():
        return
    dist.destroy_process_group()
    for holder in gc.get_objects():
        if type(holder).__name__ in ("DeviceMesh", "FSDPMeshInfo"):
            vars(holder).clear()
        elif type(holder) is World:
            holder.group = holder.patient_group = None
    if accelerator:
        accelerator.free_memory()
