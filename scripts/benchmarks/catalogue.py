"""The catalogue pass with MiniLM, on one one-thread process and on two."""

import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks.running import MINILM, launch

TEXTS, REPEATS = 4000, 3


def measure(folder: Path, wn18rr: Path) -> dict[str, Any]:
    found = [json.loads(launch(processes, "-m", "benchmarks.catalogue", wn18rr)) for processes in (1, 2)]
    assert [run["processes"] for run in found] == [1, 2]
    one, two = (statistics.median(run["texts_per_second"]) for run in found)
    return {"runs": found, "speed_up": round(two / one, 2)}


def time_passes(wn18rr: Path) -> None:
    import numpy as np
    import pyarrow as pa

    import kglink
    from kglink.model.precision import autocast, choose_precision

    world, lines = kglink.World.launched(), (wn18rr / "entity2text.tsv").read_text().splitlines()[:TEXTS]
    table = pa.table(list(zip(*(line.split("\t") for line in lines), strict=True)), names=["id", "text"])
    entities, encoder = (
        kglink.Entities("entity", table, "id", np.ones(TEXTS)),
        kglink.Transformer(MINILM, ["text"]),
    )
    encoder.fit([entities])
    encoder.build(encoder.width)
    inputs, precision, rates = encoder.prepare(entities), choose_precision(world.device, "auto"), []
    encoder.eval().to(world.device)
    for _ in range(REPEATS):
        world.barrier()
        start = time.perf_counter()
        with autocast(world.device, precision):
            kglink.encode_catalogue(lambda rows: encoder(rows).vectors, inputs, world)
        world.barrier()
        rates.append(round(TEXTS / (time.perf_counter() - start)))
    if world.is_main:
        print(json.dumps({"processes": world.size, "precision": precision, "texts_per_second": rates}))


if __name__ == "__main__":
    time_passes(Path(sys.argv[1]))
