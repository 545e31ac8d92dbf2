"""Vectors from links outside of training: for all entities of a type, or for just a few. Both draw alike."""

import math
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor

from kglink.batching.batch import each_tensor
from kglink.batching.neighbours.hops import Hop, by_type, sample_hops, types_within
from kglink.batching.neighbours.link_sampler import LinkSampler
from kglink.data.graph import Graph
from kglink.distributed.devices import is_gpu
from kglink.distributed.sharded import Sharded
from kglink.model.encoders.links.neighbours import Neighbours
from kglink.model.link_model import LinkModel
from kglink.model.scorer import View

SEED = 0  # A saved model has no run, and must draw the same links as the one that was evaluated.
CPU_NUMBERS, GPU_NUMBERS = 1 << 22, 1 << 26  # In the vectors of all the links that are read at once.

Fetch = Callable[[np.ndarray], Tensor]  # Entities [n] of one type -> their vectors [n, dim]. Collective.
VectorsOf = Callable[[View], Sharded]


@torch.no_grad()
def encode_all_linked(model: LinkModel, graph: Graph, type: str, name: str, vectors_of: VectorsOf) -> Sharded:
    """The vectors of all entities of a type from its encoder `name`, which reads links. Collective.

    It goes layer by layer, so the work grows with the number of layers and not with its power. Beside a block
    of links, it holds only two layers' vectors, which are sharded over the processes.
    """
    encoder, links = model.link_readers()[type, name], LinkSampler(graph, SEED)
    fetches = _inputs(model, graph, types_within(graph.schema, type, encoder.layers), vectors_of)
    for layer in range(encoder.layers):
        types = types_within(graph.schema, type, encoder.layers - 1 - layer)
        vectors = {own: _layer_of_type(model, encoder, layer, links, fetches, own) for own in types}
        fetches = {own: partial(_fetch, rows, None) for own, rows in vectors.items()}
    return vectors[type]


@torch.no_grad()
def encode_linked(
    model: LinkModel, graph: Graph, type: str, name: str, ids: np.ndarray, vectors_of: VectorsOf
) -> Tensor:
    """The same vectors [n, dim] for just the entities `ids [n]`, from their neighbourhoods in `graph`.

    Collective: all processes name the same ids, and all get the result. `vectors_of` gives the vectors of
    each nearby type's `model.inputs_view(type)`, of which only some rows are fetched.
    """
    encoder, links = model.link_readers()[type, name], LinkSampler(graph, SEED)
    fetches = _inputs(model, graph, types_within(graph.schema, type, encoder.layers), vectors_of)
    nodes = np.asarray(ids, np.int64) + links.nodes.starts[type]
    size = _at_once(model, math.prod(most + 1 for most in encoder.answer_fanout))
    parts = [torch.zeros(0, model.dim, device=model.world.device)]
    for start in range(0, len(nodes), size):
        hops, sources = sample_hops(links, nodes[start : start + size], encoder.answer_fanout)
        vectors = _gathered(links, fetches, sources[0])
        for layer, hop in enumerate(hops):
            vectors = encoder.through(layer, vectors, _moved(hop, vectors.device))
        parts.append(vectors)
    return torch.cat(parts)


def _layer_of_type(
    model: LinkModel,
    encoder: Neighbours,
    layer: int,
    links: LinkSampler,
    fetches: Mapping[str, Fetch],
    type: str,
) -> Sharded:
    """The processes take blocks in turn. Those do not depend on their number, so neither do the vectors."""
    world, most, every = model.world, encoder.answer_fanout[-1 - layer], range(links.sizes[type])
    result, size = Sharded.zeros(len(every), (model.dim,), world), _at_once(model, most + 1)
    blocks = [every[start : start + size] for start in every[::size]]
    for number, first in enumerate(range(0, len(blocks), world.size)):
        if number % 16 == 15:
            world.check_stop()
        turn = blocks[first : first + world.size]
        own = turn[world.rank] if world.rank < len(turn) else range(0)
        (hop,), (sources,) = sample_hops(
            links, np.arange(own.start, own.stop) + links.nodes.starts[type], [most]
        )
        vectors = _gathered(links, fetches, sources)
        if own:
            vectors = encoder.through(layer, vectors, _moved(hop, world.device))
        result.fill(turn, {own: vectors}.__getitem__)
    return result


def _inputs(model: LinkModel, graph: Graph, types: list[str], vectors_of: VectorsOf) -> dict[str, Fetch]:
    fetches: dict[str, Fetch] = {}
    for type in types:
        _, names = view = model.inputs_view(type)
        # An entity without training triples does without its id vector. In a sum, the catalogue sees to that.
        is_id_alone = len(names) == 1 and model.encoders[type][names[0]].abilities.by_id
        fetches[type] = partial(
            _fetch, vectors_of(view), graph.entities[type].degree if is_id_alone else None
        )
    return fetches


def _fetch(vectors: Sharded, degrees: np.ndarray | None, ids: np.ndarray) -> Tensor:
    rows = vectors.fetch(torch.from_numpy(ids))
    return rows if degrees is None else rows * torch.from_numpy(degrees[ids, None] > 0).to(rows.device)


def _gathered(links: LinkSampler, fetches: Mapping[str, Fetch], nodes: np.ndarray) -> Tensor:
    """Sorted nodes [n] -> their vectors [n, dim]. Collective."""
    ids = by_type(links, nodes)
    return torch.cat([fetch(ids[type]) for type, fetch in fetches.items()])


def _moved(hop: Hop, device: torch.device) -> Hop:
    return each_tensor(hop, lambda tensor: tensor.to(device, non_blocking=True))


def _at_once(model: LinkModel, rows_each: int) -> int:
    numbers = GPU_NUMBERS if is_gpu(model.world.device) else CPU_NUMBERS
    return max(int(numbers // (model.dim * rows_each)), 1)
