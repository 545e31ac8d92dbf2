"""The figures of a line of `history.jsonl`. Losses are of its step; the rest, of the steps since the last."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import psutil
import torch

from kglink.batching.batch import Batch
from kglink.batching.sampler import Sampler
from kglink.model.link_model import LinkModel
from kglink.training.objective import QueryLosses

SUMMED = ("triples", "entities", "cost", "tokens", "padded")  # Over the processes.


class Meter:
    def __init__(self, model: LinkModel, sampler: Sampler) -> None:
        self.model, self.world, self.sampler = model, model.world, sampler
        self.counts: dict[str, float] = defaultdict(float)
        self.encoders = [encoder for _, encoder in model.each_encoder()]

    def batches(self, loader: Iterable[tuple[Batch, Batch]]) -> Iterator[Batch]:
        """Counts each batch on the host, and yields it on the device. A step begins when one is asked for."""
        self._begin()
        for host, batch in loader:
            self.counts["loading"] += time.perf_counter() - self.began
            self.counts["triples"] += sum(len(rows) for rows in host.pairs.values())
            for type, attached in host.entities.items():
                self.counts["entities"] += len(attached.ids)
                nodes = attached.ids.numpy() + self.sampler.nodes.starts[type]
                self.counts["cost"] += int(self.sampler.costs[nodes].sum())
            yield batch
            self._begin()
        self.world.waiting.stop()

    def _begin(self) -> None:
        self.began = time.perf_counter()
        self.world.waiting.start()
        for encoder in self.encoders:
            encoder.tokens_read = encoder.tokens_padded = 0

    def end_step(self) -> float:
        """Returns the step's seconds."""
        self.counts["waiting"] += self.world.waiting.stop()
        seconds = time.perf_counter() - self.began
        self.counts["seconds"] += seconds
        self.counts["tokens"] += sum(encoder.tokens_read for encoder in self.encoders)
        self.counts["padded"] += sum(encoder.tokens_padded for encoder in self.encoders)
        return seconds

    def record(self, losses: list[QueryLosses]) -> dict[str, Any]:
        """Collective."""
        self.counts["memory"] = self._memory()
        gathered = self.world.gather_objects((self.counts, self._loss_sums(losses)))
        each, self.counts = [counts for counts, _ in gathered], defaultdict(float)
        total = {key: sum(counts[key] for counts in each) for key in SUMMED}
        sums: dict[tuple[str, str], list[float]] = {}
        for key, loss, queries in (row for _, rows in gathered for row in rows):
            sums[key] = [a + b for a, b in zip(sums.get(key, [0, 0]), (loss, queries), strict=True)]
        record: dict[str, Any] = {"loss_by_pair": {}, "loss_by_side": {}, "loss_by_relation": {}}
        for (group, name), (loss, queries) in sorted(sums.items()):
            record[f"loss_by_{group}"][name] = loss / queries
        return record | {
            "triples_per_second": total["triples"] / max(counts["seconds"] for counts in each),
            "entities_per_triple": total["entities"] / total["triples"],
            "padding": total["padded"] / max(total["tokens"], 1),
            "loading": max(counts["loading"] / counts["seconds"] for counts in each),
            "share": [counts["cost"] / total["cost"] for counts in each],
            "waiting": [counts["waiting"] / counts["seconds"] for counts in each],
            "memory_mb": [counts["memory"] / 2**20 for counts in each],
        }

    def _loss_sums(self, losses: list[QueryLosses]) -> list[tuple[tuple[str, str], float, int]]:
        rows = []
        for stack, values in losses:
            parts = stack.triples[:, 1].cpu().split(stack.sizes), values.cpu().split(stack.sizes, 1)
            for (pair, number, _), relations, by_side in zip(stack.members, *parts, strict=True):
                counts = relations.bincount().tolist()
                for side, own in zip(stack.sides, by_side, strict=True):
                    sums = relations.bincount(own).tolist()
                    for name, loss, queries in zip(pair.relations, sums, counts, strict=False):
                        keys = [("pair", pair.name), ("side", side), ("relation", name)]
                        # A query's loss is the sum over the pair's scorers, so only the first counts it.
                        rows += [(key, loss, queries * (number == 0)) for key in keys if queries]
        return rows

    def _memory(self) -> int:
        if self.world.device.type == "cuda":
            return torch.cuda.max_memory_allocated(self.world.device)
        return psutil.Process().memory_info().rss
