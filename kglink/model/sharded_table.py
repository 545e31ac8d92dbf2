"""A table of learned rows that is sharded over the processes, and of which a step touches only a few."""

import torch
from torch import Tensor

from kglink.distributed.routes import Route
from kglink.distributed.sharded import Sharded
from kglink.distributed.world import World
from kglink.support.hashing import seed_of

INITIAL_BLOCK = 4096


class Table:
    """`count` rows of `dim` numbers. It is no `nn.Module`, so no dense reduction or optimiser sees it."""

    rows: Sharded

    def __init__(self, count: int, dim: int, scale: float) -> None:
        self.count, self.dim, self.scale = count, dim, scale
        self.fetched: list[tuple[Route, Tensor]] = []

    def allocate(self, world: World, seed: int | None) -> None:
        """Make the rows, whose first values depend on the seed and their global numbers alone. Collective."""

        def drawn(rows: range) -> Tensor:
            generator = torch.Generator().manual_seed(seed_of(seed, rows.start))
            return self.scale * torch.randn(INITIAL_BLOCK, self.dim, generator=generator)[: len(rows)]

        self.rows, every = Sharded.zeros(self.count, (self.dim,), world), range(self.count)
        if seed is not None:
            self.rows.fill([every[start : start + INITIAL_BLOCK] for start in every[::INITIAL_BLOCK]], drawn)

    def fetch(self, ids: Tensor, route: Route | None = None) -> Tensor:
        """Distinct ids [n] -> their rows [n, dim], in which gradients collect. Collective."""
        route = route or Route.to(self.rows.world, ids)
        rows = route.fetch(self.rows.world, self.rows.local)
        if torch.is_grad_enabled():
            self.fetched.append((route, rows.requires_grad_()))
        return rows

    def take_gradient(self) -> tuple[Tensor, Tensor]:
        """Send the fetched rows' gradients to their owners. Collective.

        Returns this process's touched slots [k], each once, and their summed gradients [k, dim].
        """
        received = []
        for route, rows in self.fetched:
            gradients = torch.zeros_like(rows) if rows.grad is None else rows.grad
            received.append((route, route.send_back(self.rows.world, gradients)))
        self.fetched = []
        if not received:  # No scorer uses this table, on any process.
            return self.rows.local.new_zeros(0, dtype=torch.int64), self.rows.local.new_zeros(0, self.dim)
        (route, gradients), wanted = received[0], [route.wanted for route, _ in received]
        if len(received) == 1 and self.rows.world.size == 1:
            return route.wanted, gradients
        slots, places = route.distinct, route.places
        if len(received) > 1 or slots is None or places is None:
            slots, places = torch.cat(wanted).unique(return_inverse=True)
        total = self.rows.local.new_zeros(len(slots), self.dim)
        for (_, gradients), own in zip(received, places.split([*map(len, wanted)]), strict=True):
            total.index_add_(0, own, gradients)
        return slots, total
