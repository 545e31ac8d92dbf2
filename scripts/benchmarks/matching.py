"""The time, the memory and the F1 of matching two made-up product tables that overlap in part."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from benchmarks.running import CORES, environment, write_config

ROWS, OVERLAP, LABELLED = 100_000, 0.8, 0.1
LETTERS = np.array(list("abcdefghijklmnopqrstuvwxyz"))


def measure(folder: Path, wn18rr: Path, rows: int = ROWS) -> dict[str, Any]:
    matches, found = write_tables(folder, rows), {}
    labelled = matches[: int(LABELLED * len(matches))]
    write(folder / "matches.parquet", [{"head": id, "tail": id} for id in labelled])
    for name, settings in {"no labels": {}, "labels": {"file": "matches.parquet"}}.items():
        pair = {"head": "offer", "tail": "product", "one_to_one": True, **settings}
        types = {type: {"file": f"{type}.parquet"} for type in ("offer", "product")}
        config, output = (
            write_config(folder, {"entities": types, "pairs": {"same": pair}}),
            folder / "out.parquet",
        )
        found[name] = {
            "train": timed("train", config, "--overwrite"),
            "assign": timed("predict", folder / "run", "--assign", "--output", output),
        }
        assigned = pyarrow.parquet.read_table(output).to_pylist()
        right = sum(row["head"] == row["tail"] for row in assigned)
        sought = len(matches) - len(labelled) * bool(settings)
        found[name] |= {"precision": round(right / len(assigned), 4), "recall": round(right / sought, 4)}
    return found


def timed(*arguments: object) -> dict[str, float]:
    """The seconds and the peak resident memory of one command, in one process."""
    start, command = time.perf_counter(), [sys.executable, "-m", "kglink", *map(str, arguments)]
    process = subprocess.Popen(command, env=environment(threads=CORES), stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"kglink {arguments[0]} failed")
    seconds = {"seconds": time.perf_counter() - start, "cpu_seconds": usage.ru_utime + usage.ru_stime}
    return {name: round(value) for name, value in seconds.items()} | {"peak_mb": usage.ru_maxrss // 1024}


def write_tables(folder: Path, rows: int) -> list[str]:
    """Returns the ids that both tables have. A third of the products are variants of the one before."""
    random, count = np.random.default_rng(0), round(rows * (2 - OVERLAP))
    words = ["".join(random.choice(LETTERS, size)) for size in random.integers(3, 10, 20_000)]

    def some(size: int, among: int) -> list[str]:
        return [words[int(among * draw**3)] for draw in random.random(size)]

    def with_typo(text: str) -> str:
        place = random.integers(len(text))
        return text[:place] + text[place + 1 :] if random.random() < 0.3 else text

    offers, products = [], []
    for number in range(count):
        if number == 0 or random.random() > 1 / 3:
            title, text, series = (
                some(1, 500) + some(3, 5000),
                some(24, len(words)),
                "".join(random.choice(LETTERS, 2)),
            )
        code, price = random.integers(100, 10_000), round(float(np.exp(random.normal(4, 1))), 2)
        name = " ".join([*title, f"{series}-{code}"])
        offers.append({"id": f"p{number}", "name": name, "description": " ".join(text), "price": price})
        products.append(
            {
                "id": f"p{number}",
                "title": with_typo(
                    " ".join([title[0], f"{series}{code}", *title[1 : random.integers(2, 5)]])
                ),
                "about": " ".join(word for word in text if random.random() < 0.3),
                "cost": round(price * random.uniform(0.8, 1.2), 2) if random.random() < 0.6 else None,
            }
        )
    order = random.permutation(count)
    write(folder / "offer.parquet", [offers[row] for row in order[:rows]])
    write(folder / "product.parquet", [products[row] for row in random.permutation(order[-rows:])])
    return [f"p{number}" for number in order[count - rows : rows]]


def write(path: Path, rows: list[dict[str, Any]]) -> None:
    pyarrow.parquet.write_table(pa.Table.from_pylist(rows), path)
