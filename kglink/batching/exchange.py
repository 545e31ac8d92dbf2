"""Sharing candidates among the processes, with their gradients going back to whoever encoded them."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from kglink.batching.batch import Batch, Pool
from kglink.distributed.world import World
from kglink.errors import InputError


def share_candidates(world: World, batch: Batch, vectors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Each type's vectors [n, dim] of `batch.entities` -> the vectors [c, dim] of its pool, on every process.

    The rows are in the order of `batch.pools[type].ids`, and their gradients go back to the process that
    encoded them. Both directions are collective. So every process must call this, and its loss must depend on
    the result: one without triples scores its empty tensors like any other.
    """
    for type, pool in batch.pools.items():
        if len(pool.counts) != world.size:
            raise InputError(f"the sampler has {len(pool.counts)} processes, and the world {world.size}")
        if type not in vectors or len(vectors[type]) != len(batch.entities[type].ids):
            raise InputError(f"vectors: needs a row for each of the batch's entities of the type {type!r}")
    return exchange(world.apart, {type: vectors[type] for type in batch.pools}, batch.pools)[1]


def exchange(world: World, tensors: Mapping[Any, Any], pools: Mapping[Any, Pool]) -> tuple[dict, dict]:
    """Returns the tensors again, and for each whose key has a pool, the candidates of all processes.

    All pass through one node of the autograd graph. So the backward pass returns the candidates' gradients
    before it reaches any encoder, and the collectives of DDP or FSDP come after these on every process.
    """
    leaf = torch.empty(0, requires_grad=True)  # Makes the node exist where no tensor needs a gradient.
    places = {place: pools[key] for place, key in enumerate(tensors) if key in pools}
    results = _Exchange.apply(world, places, leaf, *tensors.values())
    candidates = zip(filter(pools.__contains__, tensors), results[len(tensors) :], strict=True)
    return dict(zip(tensors, results, strict=False)), dict(candidates)


class _Exchange(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, world: World, pools: dict[int, Pool], leaf: Tensor, *tensors: Any) -> tuple:
        ctx.world, ctx.pools, ctx.count = world, pools, len(tensors)
        provided = [(tensors[place].index_select(0, pool.provided), pool) for place, pool in pools.items()]
        return *tensors, *(world.gather_rows(rows, pool.counts) for rows, pool in provided)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple:
        own = list(gradients[: ctx.count])
        for (place, pool), gradient in zip(ctx.pools.items(), gradients[ctx.count :], strict=True):
            returned = ctx.world.return_rows(gradient, pool.counts)
            own[place] = own[place].index_add(
                0, pool.provided, returned.sum(0) if len(returned) > 1 else gradient
            )
        return None, None, None, *own
