"""Some rows laid over a sharded tensor, or after its end. The tensor is neither changed nor copied."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from kglink.distributed.sharded import Sharded


class Patch(NamedTuple):
    """Sorted, distinct row numbers `ids [n]`, and their `rows [n, ...]`. Every process has all of them."""

    ids: np.ndarray
    rows: Tensor

    def over(self, other: "Patch | None") -> "Patch":
        if other is None:
            return self
        ids, firsts = np.unique(np.concatenate([self.ids, other.ids]), return_index=True)
        return Patch(ids, torch.cat([self.rows, other.rows])[torch.from_numpy(firsts)])


@dataclass(frozen=True)
class PatchedRows:
    """Reads like a tensor of `length` rows: the `rows` in their sorted `slots`, and `base` in all others."""

    base: Tensor
    slots: Tensor
    rows: Tensor
    length: int

    def __len__(self) -> int:
        return self.length

    @property
    def shape(self) -> torch.Size:
        return torch.Size([self.length, *self.base.shape[1:]])

    @property
    def device(self) -> torch.device:
        return self.base.device

    def __getitem__(self, index: slice | Tensor) -> Tensor:
        if isinstance(index, Tensor):
            return self.index_select(0, index)
        start, stop, _ = index.indices(self.length)
        first, last = torch.searchsorted(self.slots, self.slots.new_tensor([start, stop])).tolist()
        if first == last:
            return self.base[index]
        old, found = self.base[index], self.base.new_empty(stop - start, *self.base.shape[1:])
        found[: len(old)] = old
        return found.index_copy_(0, self.slots[first:last] - start, self.rows[first:last])

    def index_select(self, dim: int, slots: Tensor) -> Tensor:
        is_patched = torch.isin(slots, self.slots)
        found = self.base.new_empty(len(slots), *self.base.shape[1:])
        found[~is_patched] = self.base[slots[~is_patched]]
        found[is_patched] = self.rows[torch.searchsorted(self.slots, slots[is_patched])]
        return found


def patched(base: Sharded, total: int, patch: Patch | None = None) -> Sharded:
    """`base` with this patch, and `total` rows, of which further ones are zeros. It cannot be written to."""
    world, local = base.world, base.local
    if patch is None and total == base.total:
        return base
    zeros = torch.zeros(total - base.total, *local.shape[1:], device=local.device)
    further = Patch(np.arange(base.total, total), zeros)
    ids, rows = patch.over(further) if patch else further
    own = ids % world.size == world.rank
    mine = Patch(ids[own] // world.size, rows[torch.from_numpy(own)])
    if isinstance(local, PatchedRows):
        mine, local = mine.over(Patch(local.slots.cpu().numpy(), local.rows)), local.base
    slots = torch.from_numpy(mine.ids).to(local.device)
    stand_in: Any = PatchedRows(local, slots, mine.rows, world.split(total)[world.rank])
    return Sharded(stand_in, total, world)
