"""A graph the size of Wikidata5M on two processes: the time of a step, and each process's peak memory.

Memory is private memory, as in `memory.py`, sampled 50 times a second by a thread of each process.
"""

import gc
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet

import kglink
from benchmarks.memory import private_kb
from benchmarks.ours import Clock, Finish, Finished, trainer_for
from benchmarks.running import CORES, MASKED, call, serve
from kglink.cli.process import join

TRIPLES, RELATIONS, DIM, CHUNK = 20_000_000, 800, 128, 1_000_000
SIZES, STEPS, WARM_UP = (500_000, 5_000_000), 300, 50


def measure(folder: Path, wn18rr: Path) -> dict[str, Any]:
    found = {}
    for entities in SIZES:
        (own := folder / str(entities)).mkdir()
        write_graph(own, entities)
        found[f"{entities:,} entities"] = call(
            "scale", "life", CORES, folder=own, whole=entities == SIZES[-1]
        )
    return found | call("scale", "use", CORES, folder=own) | {"table_mb": 4 * entities * DIM // 2**20}


def write_graph(folder: Path, entities: int) -> None:
    """Random triples. Tails are long-tailed, as a real graph's are."""
    random = np.random.default_rng(0)
    pyarrow.parquet.write_table(pa.table({"id": np.arange(entities)}), folder / "entities.parquet")
    schema = pa.schema(dict.fromkeys(("head", "relation", "tail"), pa.int64()))
    for split, count in (("train", TRIPLES), ("valid", 2048)):
        with pyarrow.parquet.ParquetWriter(folder / f"{split}.parquet", schema) as writer:
            for start in range(0, count, CHUNK):
                size = min(CHUNK, count - start)
                heads, relations = (
                    random.integers(0, entities, size),
                    random.integers(0, RELATIONS if split == "train" else 20, size),
                )
                tails = (entities * random.random(size) ** 3).astype(np.int64)
                writer.write(pa.table([heads, relations, tails], schema=schema))


def life(folder: str, whole: bool) -> dict[str, Any]:
    """Train. If `whole`, also validate, write a checkpoint and the model, and resume for one more step."""
    files = {split: f"{split}.parquet" for split in ("train", "valid")}
    config = {
        "entities": {"e": {"file": "entities.parquet"}},
        "pairs": {"links": {"head": "e", "tail": "e", **files}},
        "dim": DIM,
        "train": {"max_steps": STEPS, "eval_sample": 100, "negatives": MASKED},
    }
    peaks, clock = Peaks(), Clock()
    trainer = trainer_for(folder, config, clock, *([] if whole else [Finish(STEPS)]))
    with peaks.of("training, saving and validating"), suppress(Finished):
        trainer.train()
    del trainer
    gc.collect()
    if whole:
        config["train"]["max_steps"] += 100
        with peaks.of("resuming"), suppress(Finished):
            trainer_for(folder, config, Finish(STEPS + 10)).train()
    return {"step_ms": round(1000 * np.median(np.diff(clock.times[WARM_UP:])), 1), "peak_mb": peaks.found}


def use(folder: str) -> dict[str, Any]:
    peaks = Peaks()
    with peaks.of("loading"):
        model = kglink.LinkPredictor.from_pretrained(Path(folder) / "run", distributed=True)
    for queries in (1024, 4096):
        with peaks.of(f"ranking {queries} queries"), model.catalogue() as catalogue:
            kglink.evaluate(catalogue, "valid", sample=queries)
    with peaks.of("predicting"):
        model.predict(head="7", relation="7")
    return {"peak_mb_of_saved_model": peaks.found}


class Peaks:
    def __init__(self) -> None:
        self.found: dict[str, list[int]] = {}

    @contextmanager
    def of(self, phase: str) -> Iterator[None]:
        samples, done = [], threading.Event()

        def sample() -> None:
            while not done.is_set():
                samples.append(private_kb(psutil.Process()))
                time.sleep(0.02)

        (thread := threading.Thread(target=sample, daemon=True)).start()
        yield
        done.set()
        thread.join()
        self.found[phase] = kglink.World.launched().gather_objects(max(samples) // 1024)


if __name__ == "__main__":
    join()  # As the command line does.
    serve(life, use)
