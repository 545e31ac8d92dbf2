"""A tensor whose rows are dealt out to the processes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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

    def fill(self, ranges: Sequence[range], make: Callable[[range], Tensor]) -> None:
        """Set all rows, which `ranges` cover in order. One process makes a range's rows, and deals them."""
        world = self.world
        for turn in self._turns(ranges):
            own = turn[world.rank]
            rows = make(own).to(self.local) if own else self.local[:0]
            parts = [rows[(rank - own.start) % world.size :: world.size] for rank in range(world.size)]
            received = [len(other[(world.rank - other.start) % world.size :: world.size]) for other in turn]
            rows = world.all_to_all(torch.cat(parts), [*map(len, parts)], received)
            first_slot = world.split(turn[0].start)[world.rank]
            self.local[first_slot : first_slot + len(rows)] = rows

    def save(self, folder: Path, name: str) -> None:
        """Write blocks of consecutive rows, so that the files do not depend on the number of processes."""
        self.world.barrier()  # The main process may still be writing other files.
        for turn in self._turns(self._ranges()):
            own = turn[self.world.rank]
            block = self.fetch(torch.arange(own.start, own.stop))
            if own:
                save_tensors({name: block}, _file(folder, name, own.start))

    def load(self, folder: Path, name: str) -> None:
        """Every process reads the header of each file, so that all of them refuse a damaged one."""
        ranges, start = [], 0
        while start < self.total:
            with _opened(path := _file(folder, name, start)) as file:
                names = file.keys()
                shape = tuple(file.get_slice(name).get_shape()) if name in names else ()
            if not shape:
                raise KglinkError(f"{path} is damaged: it has no rows named {name!r}")
            if not 0 < shape[0] <= self.total - start or shape[1:] != self.local.shape[1:]:
                raise KglinkError(f"{path}: its shape {shape} does not fit the model")
            ranges.append(range(start, start + shape[0]))
            start += shape[0]
        self.fill(ranges, lambda rows: load_tensors(_file(folder, name, rows.start))[name])

    def _turns(self, ranges: Sequence[range]) -> Iterator[list[range]]:
        """In each turn all processes work at once, each on one of the ranges or on an empty one."""
        for first in range(0, len(ranges), self.world.size):
            turn = [*ranges[first : first + self.world.size]]
            yield turn + [range(0)] * (self.world.size - len(turn))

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
    with _opened(path) as file:
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "pt") as file:
            yield file
    except (OSError, SafetensorError) as error:
        raise KglinkError(f"{path} is missing or damaged: {error}") from error


def _file(folder: Path, name: str, start: int) -> Path:
    return folder / f"{name}.{start}.safetensors"
