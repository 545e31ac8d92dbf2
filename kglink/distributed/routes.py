"""Fetching rows from the processes that hold them, and sending rows back."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from kglink.distributed.world import World


@dataclass(frozen=True)
class Route:
    """This process asks for rows, of which, taken in `order`, process p holds the next `asked[p]`.

    `wanted` are the slots that are asked of this process: the next `served[p]` by process p. A slot may be
    asked for more than once; where it is known beforehand, `wanted` is `distinct[places]`.
    """

    wanted: Tensor
    order: Tensor
    asked: Sequence[int] = ()
    served: Sequence[int] = ()
    distinct: Tensor | None = None
    places: Tensor | None = None

    @classmethod
    def between(cls, world: World, owners: Tensor, slots: Tensor) -> "Route":
        """Row i is in slot `slots[i]` of process `owners[i]`. Collective."""
        if world.size == 1:
            return cls(slots, slots[:0])
        ones, order = [1] * world.size, owners.argsort(stable=True)
        counts = owners.new_zeros(world.size).index_add_(0, owners, torch.ones_like(owners))
        asked, served = torch.stack([counts, world.all_to_all(counts, ones, ones)]).tolist()
        return cls(world.all_to_all(slots[order], asked, served), order, asked, served)

    @classmethod
    def to(cls, world: World, ids: Tensor) -> "Route":
        """The route to rows that are dealt out in turn, as tables and catalogues are. Collective."""
        return cls.between(world, ids % world.size, ids // world.size)

    @classmethod
    def planned(cls, own: np.ndarray, ids: np.ndarray, askers: np.ndarray, rank: int, size: int) -> "Route":
        """The same as `to` for the sorted, distinct ids `own`, without a word between the processes.

        Process `askers[i]` asks for `ids[i]`. These hold all requests of all processes, maybe repeated.
        """
        here = ids % size == rank
        distinct, places = np.unique(ids[here] // size, return_inverse=True)
        requests = np.zeros((size, len(distinct)), bool)
        requests[askers[here], places] = True
        places, owners = requests.nonzero()[1].copy(), (own % size).astype(np.uint16)
        wanted, order = torch.from_numpy(distinct[places]), torch.from_numpy(owners.argsort(kind="stable"))
        asked, served = np.bincount(owners, minlength=size).tolist(), requests.sum(1).tolist()
        return cls(wanted, order, asked, served, torch.from_numpy(distinct), torch.from_numpy(places))

    def fetch(self, world: World, held: Tensor) -> Tensor:
        """All rows of this process [slots, ...] -> the rows that it asked for [n, ...]. Collective."""
        rows = held.index_select(0, self.wanted)
        if world.size == 1:
            return rows
        rows = world.all_to_all(rows, self.served, self.asked)
        return torch.empty_like(rows).index_copy_(0, self.order, rows)

    def send_back(self, world: World, rows: Tensor) -> Tensor:
        """A row for each that this process asked for [n, ...] -> a row for each of `wanted`. Collective."""
        if world.size == 1:
            return rows
        return world.all_to_all(rows.index_select(0, self.order), self.asked, self.served)
