"""The outputs of a frozen transformer, computed once by all processes together and kept in the cache."""

import shutil
import tempfile
import zlib
from itertools import chain
from pathlib import Path
from typing import Any

from kglink.batching.collate import Inputs
from kglink.data.entities import Entities
from kglink.data.graph import Graph
from kglink.distributed.world import World
from kglink.model.encoders.catalogue_pass import encode_catalogue
from kglink.model.encoders.inputs import inputs_key, prepare_inputs, read_inputs, write_inputs
from kglink.model.precision import Precision, autocast
from kglink.support.console import note
from kglink.support.files import cache_root, writing
from kglink.support.hashing import digest


class _NotCached(Exception):
    pass


def frozen_outputs(
    encoder: Any, entities: Entities, graph: Graph, world: World, precision: Precision
) -> Inputs:
    """`pooled [n, width]` for all of the entities, memory-mapped."""
    encoder.backbone.eval()
    pretrained = chain(encoder.backbone.parameters(), encoder.head.parameters())
    weights = [zlib.crc32(weight.detach().cpu().numpy()) for weight in pretrained]
    key = "frozen-" + digest(inputs_key(encoder, entities), weights, encoder.pooling, precision)
    if world.any(not _is_cached(graph, key)):
        note(f"encoding {len(entities):,} {entities.type} texts once with the frozen {encoder.model}")
        tokens = prepare_inputs(encoder, entities, graph)
        with autocast(world.device, precision):
            pooled = encode_catalogue(lambda rows: encoder.read(rows).vectors, tokens, world)
        blocks = ({"pooled": block.cpu().numpy()} for _, block in pooled.blocks())
        if world.is_main_on_machine:
            # Staged, because fetching blocks is collective and must not wait inside the cache's lock.
            with writing(cache_root()), tempfile.TemporaryDirectory(dir=cache_root()) as staged:
                write_inputs(Path(staged), blocks)
                graph.cached(key, lambda folder: _move(Path(staged), folder))
        for _ in blocks:
            pass
        world.barrier()
    return read_inputs(graph.cached(key, _refuse))


def _is_cached(graph: Graph, key: str) -> bool:
    try:
        graph.cached(key, _refuse)
    except _NotCached:
        return False
    return True


def _refuse(folder: Path) -> None:
    raise _NotCached(folder)


def _move(source: Path, target: Path) -> None:
    for path in source.iterdir():
        shutil.move(path, target)
