"""The catalogue pass: encode all entities of a type, each process its part and each distinct input once."""

from collections.abc import Callable

import numpy as np
import torch
from accelerate.utils import send_to_device
from torch import Tensor

from kglink.batching.collate import Inputs, take
from kglink.data.ragged import Ragged
from kglink.distributed.devices import is_gpu
from kglink.distributed.routes import Route
from kglink.distributed.sharded import Sharded
from kglink.distributed.world import World
from kglink.support.hashing import scramble

CPU_TOKENS, GPU_TOKENS = 4096, 32_768
BLOCK_ROWS, FEWEST_BLOCKS = 4096, 16
HASHED_ROWS, FETCHED_ROWS = 1024, 65_536


def tokens_at_once(device: torch.device) -> int:
    """A CPU is fastest on what fits its cache. A GPU needs more, or it stands idle between calls."""
    return GPU_TOKENS if is_gpu(device) else CPU_TOKENS


@torch.no_grad()
def encode_catalogue(
    encode: Callable[[dict[str, Tensor]], Tensor],
    inputs: Inputs,
    world: World | None = None,
    *,
    costs: np.ndarray | None = None,
    collective: bool = False,
) -> Sharded:
    """The vectors of all rows of `inputs`, in order. `encode` takes some rows, as the collate attaches them.

    Equal inputs get the very same vector. Inputs are sorted by `costs`, by default their lengths, and cut
    into blocks that do not depend on the number of processes, so neither do the vectors. If `encode` is
    `collective`, every process calls it equally often, if need be on no rows.
    """
    world = world or World.launched()
    _, firsts, copies = np.unique(_row_hashes(inputs), return_index=True, return_inverse=True)
    if costs is None:
        lengths = [column.lengths for column in inputs.values() if isinstance(column, Ragged)]
        costs = np.maximum.reduce([np.ones(len(copies), np.int64), *lengths])
    order = np.lexsort((firsts, costs[firsts]))
    blocks = _cut(order, costs[firsts[order]], tokens_at_once(world.device))

    # Block b goes to process b % size, which keeps its vectors one after another.
    owners, slots = np.empty((2, len(firsts)), np.int64)
    for rank in range(world.size):
        own = np.concatenate([order[:0], *blocks[rank :: world.size]])
        owners[own], slots[own] = rank, np.arange(len(own))
    parts = []
    for turn, first in enumerate(range(0, len(blocks), world.size)):
        if turn % 16 == 15:
            world.check_stop()
        block = blocks[first + world.rank] if first + world.rank < len(blocks) else order[:0]
        if len(block) or collective:
            parts.append(encode(send_to_device(take(inputs, firsts[block]), world.device)).float())
    width = max(world.gather_objects(parts[0].shape[1] if parts else 0))
    held = torch.cat([torch.empty(0, width, device=world.device), *parts])
    del parts

    result = Sharded.zeros(len(copies), (width,), world)
    mine = copies[world.rank :: world.size]
    for start in range(0, world.split(len(copies))[0], FETCHED_ROWS):
        rows = slice(start, start + FETCHED_ROWS)
        places = (torch.from_numpy(array[mine[rows]]).to(world.device) for array in (owners, slots))
        result.local[rows] = Route.between(world, *places).fetch(world, held)
    return result


def _cut(order: np.ndarray, costs: np.ndarray, most_tokens: int) -> list[np.ndarray]:
    costs = np.maximum(costs, most_tokens // BLOCK_ROWS)  # A row without tokens may be large, as an image is.
    size = min(most_tokens, costs.sum() / FEWEST_BLOCKS)
    numbers = (np.cumsum(costs) - costs) // size
    return np.split(order, np.flatnonzero(np.diff(numbers)) + 1)


def _row_hashes(inputs: Inputs) -> np.ndarray:
    """64 bits [n] for each row, equal where all of its inputs are."""
    count = len(next(iter(inputs.values())))
    hashes = np.zeros(count, np.uint64)
    for start in range(0, count, HASHED_ROWS):
        rows = np.arange(start, min(start + HASHED_ROWS, count))
        for number, column in enumerate(inputs.values()):
            values, mask = column.padded(rows) if isinstance(column, Ragged) else (column[rows], None)
            bits = np.ascontiguousarray(values).view(f"u{values.itemsize}").reshape(len(rows), -1)
            mixed = scramble(scramble(bits, number) + np.arange(bits.shape[1], dtype=np.uint64), 0)
            hashes[rows] += (mixed if mask is None else mixed * mask).sum(axis=1)
    return hashes
