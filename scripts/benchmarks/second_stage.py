"""The time and the memory of a second stage on large graphs, on two processes."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

import kglink
from benchmarks.ours import Finish, Finished, trainer_for
from benchmarks.running import CORES, call, serve
from benchmarks.scale import DIM, RELATIONS, SIZES, Peaks
from kglink.cli.process import join
from kglink.ranking.evidence.kinds import KINDS, chosen_sources
from kglink.ranking.second_stage.learning import fit_second_stage

TRIPLES_AN_ENTITY, VALID, MIRRORED, STEPS, SHORTLIST = 4, 500, 20, 10, 200


def measure(folder: Path, wn18rr: Path) -> dict[str, Any]:
    found = {}
    for entities in SIZES:
        (own := folder / str(entities)).mkdir()
        write_graph(own, entities)
        found[f"{entities:,} entities"] = call("second_stage", "fit", CORES, folder=own)
    return found


def write_graph(folder: Path, entities: int) -> None:
    """Random triples with long-tailed tails. Some relations have an inverse, so there is a rule to learn."""
    random, count = np.random.default_rng(0), TRIPLES_AN_ENTITY * entities
    tails = (entities * random.random(count) ** 3).astype(np.int64)
    triples = np.stack([random.integers(entities, size=count), random.integers(RELATIONS, size=count), tails])
    inverses = triples[::-1, triples[1] < MIRRORED] + [[0], [RELATIONS], [0]]
    splits = {"train": np.hstack([triples, inverses[:, VALID:]]), "valid": inverses[:, :VALID]}
    pyarrow.parquet.write_table(pa.table({"id": np.arange(entities)}), folder / "entities.parquet")
    for split, columns in splits.items():
        table = pa.table(list(columns), names=["head", "relation", "tail"])
        pyarrow.parquet.write_table(table, folder / f"{split}.parquet")


def fit(folder: str) -> dict[str, Any]:
    files = {split: f"{split}.parquet" for split in ("train", "valid")}
    config = {
        "entities": {"e": {"file": "entities.parquet"}},
        "pairs": {"links": {"head": "e", "tail": "e", **files}},
        "dim": DIM,
        "train": {"max_steps": 2 * STEPS, "monitor": "by_side.tail.mrr", "eval_sample": 2},
    }
    trainer, peaks, seconds = trainer_for(folder, config, Finish(STEPS)), Peaks(), {}
    with suppress(Finished):
        trainer.train()
    pair, sources = trainer.graph.schema.pairs["links"], chosen_sources(KINDS, trainer.graph)
    with trainer.model.eval().catalogue() as catalogue:
        phases = {
            "ranking by the first stage": lambda: kglink.evaluate(catalogue, "valid").metrics["mrr"],
            "fitting": lambda: fit_second_stage(catalogue, pair, sources, SHORTLIST, None)["kept"],
            "ranking by both": lambda: kglink.evaluate(catalogue, "valid").metrics["mrr"],
        }
        for phase, work in phases.items():
            catalogue.shortlists.clear()
            start = time.perf_counter()
            with peaks.of(phase):
                result = work()
            seconds[phase] = [round(time.perf_counter() - start, 1), result]
    return {"seconds_and_result": seconds, "peak_mb": peaks.found}


if __name__ == "__main__":
    join()  # As the command line does.
    serve(fit)
