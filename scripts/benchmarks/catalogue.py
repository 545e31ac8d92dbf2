"""The catalogue pass with MiniLM, on two one-thread processes and on one."""

import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import kglink
from benchmarks.running import CORES, MINILM, call, serve
from benchmarks.turns import in_turn
from kglink.cli.process import join
from kglink.model.precision import autocast, fastest

TEXTS = 3000


def measure(folder: Path, wn18rr: Path) -> dict[str, Any]:
    ours = partial(call, "catalogue", "encode", data=wn18rr)
    return in_turn("texts_per_second", {"kglink": partial(ours, processes=CORES), "kglink_one_process": ours})


def encode(folder: str, data: str) -> dict[str, Any]:
    world, lines = kglink.World.launched(), (Path(data) / "entity2text.tsv").read_text().splitlines()[:TEXTS]
    table = pa.table(list(zip(*(line.split("\t") for line in lines), strict=True)), names=["id", "text"])
    entities = kglink.Entities("entity", table, "id", np.ones(TEXTS))
    encoder = kglink.Transformer(MINILM, ["text"])
    encoder.fit([entities])
    encoder.build(encoder.width)
    encoder.eval().to(world.device)
    inputs = encoder.prepare(entities)
    world.barrier()
    start = time.perf_counter()
    with autocast(world.device, fastest(world.device)):
        kglink.encode_catalogue(lambda rows: encoder(rows).vectors, inputs, world)
    world.barrier()
    return {"rate": TEXTS / (time.perf_counter() - start)}


if __name__ == "__main__":
    join()  # As the command line does.
    serve(encode)
