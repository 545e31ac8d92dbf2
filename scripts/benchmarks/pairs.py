"""A step with 200 pairs against a step with 2, at equal triples and over the same 3,000 entities."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import kglink
from benchmarks.ours import Clock, Finish, Finished
from benchmarks.running import CORES, call, serve
from benchmarks.turns import in_turn
from kglink.cli.process import join

ENTITIES, TRIPLES, STEPS, WARM_UP = 3000, 50_000, 60, 10
TYPES = {2: 2, 200: 30}  # For each number of pairs.


def measure(folder: Path, wn18rr: Path) -> dict[str, Any]:
    job = partial(call, "pairs", "steps", threads=CORES)
    return in_turn(
        "steps_per_second", {"kglink": partial(job, pairs=2), "200 pairs": partial(job, pairs=200)}
    )


def steps(folder: str, pairs: int) -> dict[str, Any]:
    random, types, sources = np.random.default_rng(0), TYPES[pairs], {}
    for code in random.choice(types**2, pairs, replace=False):
        heads, tails = random.integers(0, ENTITIES // types, (2, TRIPLES // pairs))
        table, (head, tail) = pa.table({"head": heads, "tail": tails}), divmod(code, types)
        sources[f"p{code}"] = {"head": f"t{head}", "tail": f"t{tail}", "train": table, "split": "none"}
    used = sorted({source[end] for source in sources.values() for end in ("head", "tail")})
    graph = kglink.Graph.from_tables(dict.fromkeys(used), sources)
    args = kglink.TrainingArguments(output=f"{folder}/run", report_to=[])
    with suppress(Finished):
        callbacks = [clock := Clock(), Finish(STEPS)]
        kglink.Trainer(kglink.LinkPredictor(graph.schema), graph, args, callbacks=callbacks).train()
    return {"rate": (STEPS - WARM_UP) / (clock.times[-1] - clock.times[WARM_UP - 1])}


if __name__ == "__main__":
    join()  # As the command line does.
    serve(steps)
