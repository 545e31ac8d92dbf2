"""100,000 mixed requests to the bundled example. Every answer is compared with that of the Python API.

Between its ten rounds links are added, and during one the model is saved again.
"""

import json
import random
import shutil
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path
from threading import Timer
from typing import Any
from urllib.parse import urlencode

import psutil
import pyarrow as pa

import kglink
from benchmarks.deployed.clients import request, send_all, server
from benchmarks.running import CORES, train
from kglink.example import write_example
from kglink.support.console import silenced

ROUNDS, REQUESTS, DISTINCT, CLIENTS = 10, 10_000, 300, 32
FIRST_OF_ITS_KIND = 0.015  # The share of requests with a new entity that no other has.
Case = tuple[bytes, Callable[[int, Any], bool]]  # A request, and whether a status and an answer are right.
BAD = [
    (400, request("/predict", b'{"head": ')),
    (400, request("/predict", b"\xff\xfe")),
    (400, request("/predict", b"[" * 5000)),
    (400, request("/predict", b'{"head": "\\ud800"}')),
    (400, request("/predict", {"head": "json.loads", "top_k": 10**9})),
    (400, request("/predict", {"head": "json.loads", "relation": "raise"})),
    (400, request("/predict", {"head": "json.loads", "relation": "raises", "candidates": "classes.csv"})),
    (400, request("/predict", {"head": "json.loads", "relation": "raises", "as_of": 3})),
    (400, request("/score", {"triples": [["json.loads"]]})),
    (400, request("/links", {"triples": [["a", "calls", "b"], ["a", "nothing", "b"]]})),
    (403, request("/predict", {}, "content-type: application/json\r\norigin: https://other.example\r\n")),
    (404, request("/nowhere")),
    (405, request("/predict")),
    (415, request("/predict", {}, "content-type: text/plain\r\n")),
]


def measure(folder: Path, wn18rr: Path) -> dict[str, Any]:
    write_example(folder)
    train(CORES, folder / "config.yaml", f"output={folder / 'run'}", "train.epochs=3", "wandb.mode=disabled")
    return endure(folder / "run")


def endure(run: Path) -> dict[str, Any]:
    shutil.copytree(
        run / "model", run / "copy"
    )  # A loaded model reads its folder, and the run's is replaced.
    model, saved = (kglink.LinkPredictor.from_pretrained(run / "copy") for _ in range(2))
    maker, statuses, wrong, memory = Cases(model), Counter(), 0, []
    with server(run, "--allow-links") as (port, pid):
        for round in range(ROUNDS):
            links = [
                (maker.function(), "calls", maker.function()),
                (f"added {round}", "calls", maker.function()),
            ]
            assert send_all(port, [request("/links", {"triples": links})], 1)[0].status == 200
            model.add_triples(links)
            usual = [maker.usual() for _ in range(DISTINCT)]
            cases = [
                maker.with_new_entity()
                if maker.random.random() < FIRST_OF_ITS_KIND
                else maker.random.choice(usual)
                for _ in range(REQUESTS)
            ]
            if round == 2:
                Timer(1, saved.save_pretrained, [run / "model"]).start()
            replies = send_all(port, [sent for sent, _ in cases], CLIENTS)
            statuses.update(reply.status for reply in replies)
            for (sent, is_right), reply in zip(cases, replies, strict=True):
                if not is_right(reply.status, json.loads(reply.body)):
                    wrong += 1
                    print(sent, reply)
            memory.append(psutil.Process(pid).memory_full_info().uss >> 20)
            print(f"round {round + 1} of {ROUNDS}: {wrong} wrong, {memory[-1]} MB", flush=True)
        health = json.loads(send_all(port, [request("/health")], 1)[0].body)
    return {"statuses": statuses, "wrong": wrong, "private_mb": memory, "models": health["models_loaded"]}


class Cases:
    def __init__(self, model: kglink.LinkPredictor) -> None:
        self.model, self.random = model, random.Random(0)
        self.functions = model.graph.entities["function"].ids.to_pylist()

    def function(self) -> str:
        return self.random.choice(self.functions)

    def usual(self) -> Case:
        model, head, tail, draw = self.model, self.function(), self.function(), self.random.random()
        if draw < 0.6:
            body = {"head": head, "relation": self.random.choice(["raises", "calls"])}
            body |= self.random.choice(
                [{}, {}, {"top_k": 3}, {"include_known": True}, {"min_probability": 0.1}]
            )
            body |= {"candidates": [tail, head]} if body["relation"] == "calls" and draw < 0.1 else {}
            return _case("/predict", body, lambda: model.predict(**body))
        if draw < 0.67:
            triples = [(head, "calls", tail)]
            return _case("/score", {"triples": triples}, lambda: model.score(triples))
        if draw < 0.7:
            body = {"head": head, "relation": "calls", "tail": tail}
            return _case("/explain", body, lambda: model.explain(**body))
        if draw < 0.75:
            body = {"entity": head, "type": "function"}
            return _case("/similar", body, lambda: model.similar(**body))
        if draw < 0.85:
            sent = request(f"/entities?{urlencode({'q': head, 'type': 'function'})}")
            return sent, lambda status, found: status == 200 and found[0]["id"] == head
        unknown = 400, request("/predict", {"head": f"{head}?", "relation": "calls"})
        expected, sent = unknown if draw < 0.89 else self.random.choice(BAD)
        return sent, lambda status, found: status == expected and isinstance(found["detail"], str)

    def with_new_entity(self) -> Case:
        model, id, text = self.model, f"new {self.random.random()}", f"{self.function()} {self.function()}"
        cells = [{model.graph.entities["function"].id_column: id, "doc": text}]
        links = [(id, "calls", self.function())]
        if (draw := self.random.random()) < 0.33:
            body = {"text": text, "relation": "raises"}
            return _case("/predict", body, lambda: model.predict_text(**body))

        def expected() -> Any:
            with model.undoing_additions(), silenced():
                model.add_triples(links) if draw < 0.66 else model.add_entities(
                    "function", pa.Table.from_pylist(cells)
                )
                return model.predict(id, "raises")

        more = {"links": links} if draw < 0.66 else {"entities": {"function": cells}}
        return _case("/predict", {"head": id, "relation": "raises"} | more, expected)


def _case(path: str, body: dict[str, Any], expected: Callable[[], Any]) -> Case:
    once = cache(expected)
    return request(path, body), lambda status, found: status == 200 and found == once()
