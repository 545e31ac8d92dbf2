"""One query against WN18RR's 40,943 entities on a loaded model, and `kglink --help`."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import kglink
from benchmarks.running import CORES, train, wn18rr_config, write_config


def measure(folder: Path, wn18rr: Path) -> dict[str, Any]:
    train(1, write_config(folder, wn18rr_config(wn18rr)), "train.epochs=1")
    help = [sys.executable, "-m", "kglink", "--help"]
    return {
        "query_ms": query_times(folder / "run", wn18rr),
        "help_ms": np.median([_milliseconds(subprocess.check_output, args=help) for _ in range(5)]),
    }


def measure_second_stage(folder: Path, wn18rr: Path) -> dict[str, Any]:
    """Fully trained, as the number of trees depends on the first stage."""
    train(CORES, write_config(folder, wn18rr_config(wn18rr)), "train.rerank=true")
    return query_times(folder / "run", wn18rr)


def query_times(run: Path, wn18rr: Path) -> dict[str, float]:
    """Of distinct test queries, so that none is remembered, or is one that a second stage has learned."""
    model, lines = kglink.LinkPredictor.from_pretrained(run), (wn18rr / "test.tsv").read_text().splitlines()
    queries = list(dict.fromkeys(tuple(line.split("\t")[:2]) for line in lines))[:201]
    first, *rest = [_milliseconds(model.predict, head=head, relation=relation) for head, relation in queries]
    return {"first": first, "median": np.median(rest), "95th_percentile": np.percentile(rest, 95).round(1)}


def _milliseconds(function: Callable[..., Any], **arguments: Any) -> float:
    start = time.perf_counter()
    function(**arguments)
    return round(1000 * (time.perf_counter() - start), 1)
