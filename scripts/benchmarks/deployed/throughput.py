"""The service beside the Python calls on WN18RR. No query is asked twice of either, so none is remembered."""

import json
import time
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import kglink
from benchmarks.deployed.clients import request, send_all, server
from benchmarks.running import CORES, train, wn18rr_config, write_config
from kglink.cli.process import keep_freed_memory

CLIENTS, MANY, ALONE, TURNS = 32, 4000, 300, 3


def measure(folder: Path, wn18rr: Path) -> dict[str, Any]:
    config = write_config(folder, wn18rr_config(wn18rr))
    train(CORES, config, "train.rerank=true")
    return compare(folder / "run", wn18rr)


def compare(run: Path, wn18rr: Path) -> dict[str, Any]:
    keep_freed_memory()  # As the server does.
    model = kglink.LinkPredictor.from_pretrained(run)
    for entities in model.graph.entities.values():
        entities.keep_directory()  # The same.
    distinct = sorted(
        {tuple(line.split("\t")[:2]) for line in (wn18rr / "train.tsv").read_text().splitlines()}
    )
    drawn = (distinct[number] for number in np.random.default_rng(0).permutation(len(distinct)))
    queries, found = ({"head": head, "relation": relation} for head, relation in drawn), {}
    with server(run) as (port, _):
        for name, options in {"first stage": {"first_stage": True}, "second stage": {}}.items():
            _turn(model, port, list(islice(queries, 64)), list(islice(queries, 8)), options)
            turns = [
                _turn(model, port, list(islice(queries, MANY)), list(islice(queries, ALONE)), options)
                for _ in range(TURNS)
            ]
            found[name] = {key: sorted(round(turn[key], 2) for turn in turns) for key in turns[0]}
    return found


def _turn(model: Any, port: int, many: list[dict], alone: list[dict], options: dict) -> dict[str, float]:
    start = time.perf_counter()
    rows = list(model.predict_many(many, **options))
    in_python = len(many) / (time.perf_counter() - start)
    requests = [request("/predict", query | options) for query in many]
    start = time.perf_counter()
    replies = send_all(port, requests, CLIENTS)
    served = len(many) / (time.perf_counter() - start)
    assert [row for reply in replies for row in json.loads(reply.body)] == [
        row | {"query": 0} for row in rows
    ]

    calls = []
    for query in alone:
        start = time.perf_counter()
        model.predict(**query, **options)
        calls.append(time.perf_counter() - start)
    replies = send_all(port, [request("/predict", query | options) for query in alone], 1)
    assert {reply.status for reply in replies} == {200}
    call, one = (
        1000 * float(np.percentile(own, 95)) for own in (calls, [reply.seconds for reply in replies])
    )
    return {
        "predict_many, queries/s": in_python,
        "32 clients, requests/s": served,
        "share": served / in_python,
        "predict, median ms": 1000 * float(np.median(calls)),
        "predict, 95th percentile ms": call,
        "one client, 95th percentile ms": one,
        "times": one / call,
    }
