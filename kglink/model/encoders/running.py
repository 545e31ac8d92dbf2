"""Calling an encoder, and holding it to its contract."""

import torch
from torch import Tensor

from kglink.distributed.routes import Route
from kglink.distributed.world import World
from kglink.errors import KglinkError
from kglink.model.encoders.base import Encoded, Encoder, TableEncoder


def fetch_rows(
    encoder: TableEncoder, inputs: dict[str, Tensor], world: World, route: Route | None = None
) -> tuple[Route, dict[str, Tensor]]:
    """Add the table rows that the inputs need, by a planned `route` if there is one. Collective."""
    row_ids = encoder.rows_for(inputs)
    route = route or Route.to(world, row_ids)
    return route, inputs | {"row_ids": row_ids, "rows": route.fetch(world, encoder.table.rows.local)}


def run_encoder(encoder: Encoder, inputs: dict[str, Tensor], dim: int) -> Encoded:
    """Inputs for n entities -> their fp32 vectors [n, dim] and any states.

    For none it is not called, unless it runs in lockstep.
    """
    first = next(iter(inputs.values()))
    if not len(first) and not encoder.lockstep:
        return Encoded(torch.zeros(0, dim, device=first.device))
    output = encoder(inputs)
    encoded = output if isinstance(output, Encoded) else Encoded(output)
    if encoded.vectors.shape != (len(first), dim):
        raise KglinkError(
            f"{type(encoder).__name__}.forward gave vectors of shape {list(encoded.vectors.shape)} "
            f"for {len(first)} entities and dim {dim}"
        )
    return encoded._replace(vectors=encoded.vectors.float())
