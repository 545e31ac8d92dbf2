"""Peak private memory of `kglink train`, import and DataLoader workers included, as the data grows tenfold.

Private memory is the anonymous memory of the whole process tree (Linux's Pss_Anon). Pages of mapped files are
not counted: the processes share them, and the kernel drops them when it needs the room.
"""

import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv

from benchmarks.running import MASKED, environment, write_config

ENTITIES, CHUNK = 100_000, 500_000
TRAIN = {"max_steps": 200, "workers": 2, "order": "by_head", "negatives": MASKED}


def measure_triples(folder: Path, wn18rr: Path) -> dict[str, Any]:
    found = {}
    for count in (4_000_000, 40_000_000):
        _write_triples(folder / "links.csv", count)
        found[f"{count:,} triples"] = _run(folder, {})
    return found


def measure_text(folder: Path, wn18rr: Path) -> dict[str, Any]:
    found, random = {}, np.random.default_rng(0)
    words = np.array([f"w{number:04d}" for number in range(5000)])
    _write_triples(folder / "links.csv", 200_000)
    for length in (40, 400):
        with (folder / "texts.csv").open("w") as file:
            file.write("id,text\n")
            file.writelines(
                f"{id},{' '.join(random.choice(words, length).tolist())}\n" for id in range(ENTITIES)
            )
        encoder = {"kind": "ngrams", "sizes": [], "max_tokens": length}
        megabytes = (folder / "texts.csv").stat().st_size // 10**6
        found[f"{megabytes} MB of text"] = _run(folder, {"file": "texts.csv", "encoders": [encoder]})
    return found


def _write_triples(path: Path, count: int) -> None:
    random, schema = (
        np.random.default_rng(0),
        pa.schema(dict.fromkeys(("head", "relation", "tail"), pa.int64())),
    )
    with pyarrow.csv.CSVWriter(path, schema) as writer:
        for start in range(0, count, CHUNK):
            size = min(CHUNK, count - start)
            writer.write(
                pa.table([random.integers(0, n, size) for n in (ENTITIES, 20, ENTITIES)], schema=schema)
            )


def _run(folder: Path, entity: dict[str, Any]) -> dict[str, Any]:
    pair = {"head": "e", "tail": "e", "file": "links.csv", "split": {"valid": 1000, "test": 1000}}
    config = write_config(
        folder, {"entities": {"e": entity}, "pairs": {"links": pair}, "dim": 64, "train": TRAIN}
    )
    command, peak = [sys.executable, "-m", "benchmarks.memory", str(config)], 0
    with (folder / "log").open("w+") as log:
        process = psutil.Popen(command, env=environment(), stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with suppress(psutil.Error, OSError):
                peak = max(peak, sum(map(private_kb, [process, *process.children(recursive=True)])))
            time.sleep(0.05)
    output = (folder / "log").read_text()
    if process.returncode:
        sys.exit(output)
    return {
        "peak_private_mb": peak // 1024,
        "import_seconds": float(re.findall(r"imported in (\S+)", output)[0]),
    }


def private_kb(process: psutil.Process) -> int:
    return sum(
        map(int, re.findall(r"Pss_Anon:\s+(\d+)", Path(f"/proc/{process.pid}/smaps_rollup").read_text()))
    )


if __name__ == "__main__":
    from kglink.build import build_graph
    from kglink.cli.commands.train import train
    from kglink.config import load_config

    began = time.perf_counter()
    build_graph(load_config(sys.argv[1]))
    print(f"imported in {time.perf_counter() - began:.1f} s")
    train(sys.argv[1], overwrite=True)
