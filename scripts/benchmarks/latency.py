"""One query against WN18RR's 40,943 entities on a loaded model, and `kglink --help`."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import kglink
from benchmarks.running import train, wn18rr_config, write_config


def measure(folder: Path, wn18rr: Path) -> dict[str, Any]:
    train(1, write_config(folder, wn18rr_config(wn18rr)), "train.epochs=1")
    model = kglink.LinkPredictor.from_pretrained(folder / "run")
    queries = [line.split("\t")[:2] for line in (wn18rr / "valid.tsv").read_text().splitlines()[:201]]
    first, *rest = [_milliseconds(model.predict, head=head, relation=relation) for head, relation in queries]
    help = [sys.executable, "-m", "kglink", "--help"]
    return {
        "query_ms": {
            "first": first,
            "median": np.median(rest),
            "95th_percentile": np.percentile(rest, 95).round(1),
        },
        "help_ms": np.median([_milliseconds(subprocess.check_output, args=help) for _ in range(5)]),
    }


def _milliseconds(function: Callable[..., Any], **arguments: Any) -> float:
    start = time.perf_counter()
    function(**arguments)
    return round(1000 * (time.perf_counter() - start), 1)
