"""A tensor whose rows are dealt out to the processes."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from kglink.distributed.routes import Route
from kglink.distributed.world import World
from kglink.errors import KglinkError
from kglink.support.files import sync, writing

BLOCK_NUMBERS = 1 << 24


@dataclass(frozen=True)
class Sharded:
    """Row i of `total` is row `i // size` of `local` on process `i % size`. Every method is collective.

    Dealing rows in turn spreads the popular ones, which tables often list first, over all processes.
    """

    local: Tensor
    total: int
    world: World

    @classmethod
    def zeros(cls, total: int, shape: tuple[int, ...], world: World) -> "Sharded":
        return cls(torch.zeros(world.split(total)[world.rank], *shape, device=world.device), total, world)

    @property
    def ids(self) -> Tensor:
        """The global numbers of this process's rows."""
        return torch.arange(len(self.local), device=self.local.device) * self.world.size + self.world.rank

    def fetch(self, ids: Tensor) -> Tensor:
        """Any global row numbers [n] -> those rows [n, ...]."""
        return Route.to(self.world, ids.to(self.local.device)).fetch(self.world, self.local)

    def blocks(self) -> Iterator[tuple[int, Tensor]]:
        """All rows in order, a block at a time and on every process: its first row's number and its rows."""
        for rows in self._ranges():
            yield rows.start, self.fetch(torch.arange(rows.start, rows.stop))

    def keep(self, start: int, rows: Tensor) -> None:
        """Of consecutive `rows` from number `start` on, store those that are this process's."""
        first = (self.world.rank - start) % self.world.size
        own, slot = rows[first :: self.world.size], (start + first) // self.world.size
        self.local[slot : slot + len(own)] = own

    def save(self, folder: Path, name: str) -> None:
        """Write blocks of consecutive rows, so that the files do not depend on the number of processes."""
        self.world.barrier()  # The main process may still be writing other files.
        for number, rows in enumerate(self._ranges()):
            writes = number % self.world.size == self.world.rank
            block = self.fetch(torch.arange(rows.start, rows.stop if writes else rows.start))
            if writes:
                save_tensors({name: block}, folder / f"{name}.{rows.start}.safetensors")

    def load(self, folder: Path, name: str) -> None:
        start = 0
        while start < self.total:
            path = folder / f"{name}.{start}.safetensors"
            if (block := load_tensors(path).get(name)) is None or not block.dim():
                raise KglinkError(f"{path} is damaged: it has no rows named {name!r}")
            if not 0 < len(block) <= self.total - start or block.shape[1:] != self.local.shape[1:]:
                raise KglinkError(f"{path}: its shape {tuple(block.shape)} does not fit the model")
            self.keep(start, block)
            start += len(block)

    def _ranges(self) -> list[range]:
        length = max(BLOCK_NUMBERS // self.local.shape[1:].numel(), 1)
        return [range(start, min(start + length, self.total)) for start in range(0, self.total, length)]


def save_tensors(tensors: dict[str, Tensor], path: Path) -> None:
    with writing(path):
        try:
            save_file({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, path)
        except SafetensorError as error:
            raise OSError(str(error)) from error
        path.chmod(path.parent.stat().st_mode & 0o666)  # safetensors lets only the owner read
        sync(path)


def load_tensors(path: Path) -> dict[str, Tensor]:
    try:
        with safe_open(path, "pt") as file:
            return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except (OSError, SafetensorError) as error:
        raise KglinkError(f"{path} is missing or damaged: {error}") from error
