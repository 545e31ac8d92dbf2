"""How fast kglink is, beside the device's rate of matrix products and beside plain PyTorch."""

import os
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import torch

import kglink
from gpu_checks import plain
from gpu_checks.made_up import (
    DIM,
    IN_BATCH,
    MAX_TOKENS,
    UNIFORM,
    random_bert,
    random_catalogue,
    random_graph,
    random_triples,
    sizes,
)
from kglink.distributed.devices import is_gpu, tf32
from kglink.model.precision import DTYPES, Precision, fastest, is_fast

WARM_UP_STEPS = 5
TRAINING_FLOPS = 6  # For each weight that a row meets: a multiplication and an addition, in three products.


def device(folder: Path) -> dict[str, Any]:
    found = {"type": _device().type, "cores": _cores(), "precision": fastest(_device())}
    if is_gpu(_device()):
        card = torch.cuda.get_device_properties(_device())
        found |= {"name": card.name, "memory_gb": card.total_memory >> 30, "gpus": torch.cuda.device_count()}
        found["cuda"] = torch.version.cuda
    return found | {"sizes": sizes()._asdict()}


def products(folder: Path) -> dict[str, Any]:
    rates = {precision: _flops(precision) for precision in DTYPES if is_fast(_device(), precision)}
    if is_gpu(_device()):
        with tf32(_device()):
            rates["tf32"] = _flops.__wrapped__("fp32")
    return {"tflops": {name: rate / 1e12 for name, rate in rates.items()}}


def ids(folder: Path) -> dict[str, Any]:
    size, precision = sizes(), fastest(_device())
    graph, workers = random_graph(size.entities, train=size.triples), _workers()
    triples = torch.from_numpy(random_triples(size.entities, size.triples)).to(_device())
    settings = {"workers": workers, "negatives": {"uniform": UNIFORM, "in_batch": IN_BATCH}}
    by_batch = {}
    for batch in size.batches:
        model = kglink.LinkPredictor(graph.schema, dim=DIM)
        found = _train(model, graph, output=folder / str(batch), batch_size=batch, **settings)
        flops = found["triples_per_second"] * 2 * (UNIFORM + IN_BATCH) * DIM * TRAINING_FLOPS
        found["share_of_products"] = flops / _flops(precision)
        found["plain_triples_per_second"] = batch * _rate(plain.ids(triples, size.entities, batch, precision))
        by_batch[str(batch)] = found
    return {"precision": precision, "workers": workers, "by_batch_size": by_batch}


def text(folder: Path) -> dict[str, Any]:
    """Only the layers' products with real tokens count as work: neither padding nor attention does."""
    size, precision = sizes(), fastest(_device())
    bert, tokenizer, texts = random_bert(folder / "bert")
    graph = random_graph(size.texts, texts, train=10 * size.texts)
    encoder = kglink.Transformer(folder / "bert", max_tokens=MAX_TOKENS)
    model = kglink.LinkPredictor(graph.schema, {"entity": encoder}, {"links": kglink.Dot()})
    found = _train(model, graph, output=folder / "run", batch_size=size.text_batch, negatives={"uniform": 0})
    weights = sum(weight.numel() for weight in bert.encoder.parameters())
    found["share_of_products"] = found["tokens_per_second"] * weights * TRAINING_FLOPS / _flops(precision)
    inputs = tokenizer(texts, padding=True, return_tensors="pt").to(_device())
    steps = _rate(plain.text(bert, inputs, size.text_batch, precision))
    return {"precision": precision, **found, "plain_triples_per_second": size.text_batch * steps}


def ranking(folder: Path) -> dict[str, Any]:
    size = sizes()
    graph = random_graph(size.entities, train=size.entities, test=size.queries // 2)
    catalogue, vectors, decoder = random_catalogue(graph, kglink.World.launched())
    queries = kglink.evaluate(catalogue).metrics["queries"]
    rate = queries * _rate(lambda: kglink.evaluate(catalogue), warm_up=0)
    triples = torch.from_numpy(random_triples(size.entities, queries)).to(_device())
    plain_rate = queries * _rate(plain.ranking(vectors.local, decoder.to(_device()), triples), warm_up=1)
    share = rate * 2 * size.entities * DIM / _flops("fp32")
    return {"queries_per_second": rate, "share_of_products": share, "plain_queries_per_second": plain_rate}


class Measured(Exception):
    pass


class Clock(kglink.Callback):
    """Measures the steps after the first few, and then ends the run without saving or evaluating."""

    def on_step(self, trainer: Any) -> None:
        progress, encoders = trainer._state.progress, [encoder for _, encoder in trainer.model.each_encoder()]
        if trainer.step <= WARM_UP_STEPS:
            self.began, self.triples_before, self.tokens, self.loading = _now(), progress.triples, 0, []
            return
        self.tokens += sum(encoder.tokens_read - encoder.tokens_padded for encoder in encoders)
        if time.perf_counter() - self.began > sizes().seconds and self.loading:
            seconds = _now() - self.began
            self.found = {"triples_per_second": (progress.triples - self.triples_before) / seconds}
            self.found |= {"tokens_per_second": self.tokens / seconds} if self.tokens else {}
            self.found["loading"] = sum(self.loading) / len(self.loading)
            raise Measured

    def on_log(self, trainer: Any, record: dict[str, Any]) -> None:
        self.loading.append(record["loading"])


def _train(model: kglink.LinkPredictor, graph: kglink.Graph, **settings: Any) -> dict[str, float]:
    never, clock = 10**9, Clock()
    endless = {"max_steps": never, "checkpoint_every": never, "log_every": WARM_UP_STEPS, "report_to": "none"}
    arguments = kglink.TrainingArguments(precision=fastest(_device()), **endless, **settings)
    with suppress(Measured):
        kglink.Trainer(model, graph, arguments, callbacks=[clock]).train()
    return clock.found


@cache
def _flops(precision: Precision) -> float:
    side = sizes().matrix
    left, right = torch.randn(2, side, side, dtype=DTYPES[precision], device=_device())
    return 2 * side**3 * _rate(lambda: left @ right.T, seconds=sizes().seconds / 4)


def _rate(step: plain.Step, warm_up: int = WARM_UP_STEPS, seconds: float | None = None) -> float:
    """Steps a second. The clock is read ever more rarely, as that waits for the device."""
    for _ in range(warm_up):
        step()
    began, done = _now(), 0
    while True:
        for _ in range(count := done // 2 + 1):
            step()
        done += count
        if (taken := _now() - began) > (seconds or sizes().seconds):
            return done / taken


def _now() -> float:
    if is_gpu(_device()):
        torch.cuda.synchronize()
    return time.perf_counter()


def _device() -> torch.device:
    return kglink.World.launched().device


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _workers() -> int:
    """Planning is what limits id vectors on a GPU, so it gets the cores that the training process leaves."""
    return min(max(_cores() - 2, 1), 12) if is_gpu(_device()) else 0
