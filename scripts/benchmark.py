"""Measure the figures in docs/performance.md. Run nothing else on the machine meanwhile.

python scripts/benchmark.py [NAME ...] [--wn18rr FOLDER] [--baseline CHECKOUT] [--pyg PYTHON] [--rows N]
"""

import argparse
import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import (
    balance,
    baseline,
    catalogue,
    changes,
    latency,
    matching,
    memory,
    messages,
    neighbourhood,
    pairs,
    scale,
    second_stage,
    speed,
    text,
    traffic,
)
from benchmarks.deployed import endurance, million, throughput

BENCHMARKS = {
    "ids": speed.measure_ids,
    "scaling": speed.measure_scaling,
    "pairs": pairs.measure,
    "ranking": speed.measure_ranking,
    "transformer": text.measure,
    "transformer-scaling": text.measure_scaling,
    "race": speed.measure_race,
    "pykeen-settings": speed.measure_keen,
    "scale": scale.measure,
    "traffic": traffic.measure,
    "catalogue": catalogue.measure,
    "balance": balance.measure,
    "neighbourhood": neighbourhood.measure,
    "triples": memory.measure_triples,
    "text": memory.measure_text,
    "latency": latency.measure,
    "second-stage": second_stage.measure,
    "second-stage-latency": latency.measure_second_stage,
    "messages": messages.measure_speed,
    "cora": messages.measure_cora,
    "new-users": changes.measure_new_users,
    "adding": changes.measure_adding,
    "matching": matching.measure,
    "serving": throughput.measure,
    "endurance": endurance.measure,
    "index": million.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARKS)}; default: all")
    parser.add_argument("--wn18rr", type=Path, default=Path("data/wn18rr"), help="with the others beside it")
    parser.add_argument("--baseline", type=Path, help="an earlier checkout; adds `baseline` and `whole`")
    parser.add_argument("--pyg", default=sys.executable, help="for `messages`: a Python that has pyg-lib")
    parser.add_argument("--rows", type=int, default=matching.ROWS, help="for `matching`: in each table")
    options = parser.parse_args()
    BENCHMARKS["messages"] = partial(messages.measure_speed, pyg=options.pyg)
    BENCHMARKS["matching"] = partial(matching.measure, rows=options.rows)
    if options.baseline:
        BENCHMARKS["baseline"] = partial(baseline.measure, baseline=options.baseline.absolute())
        BENCHMARKS["whole"] = partial(baseline.measure_whole, baseline=options.baseline.absolute())
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"no benchmark is named {unknown.pop()}")
    for name in options.names or BENCHMARKS:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["KGLINK_CACHE"] = str(Path(folder) / "cache")
            print(json.dumps({name: BENCHMARKS[name](Path(folder), options.wn18rr.absolute())}), flush=True)


if __name__ == "__main__":
    main()
