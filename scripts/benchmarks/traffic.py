"""What a step sends between processes, and how long its plan takes, as their number grows.

Each process keeps the same number of triples. The pool of candidates is capped for ids, and not for text.
"""

import time
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.nn.parallel import DistributedDataParallel

import kglink
from benchmarks.ours import IDS, Finish, Finished, text_config, trainer_for
from benchmarks.running import call, serve, wn18rr_config
from kglink.cli.process import join

TRIPLES_EACH = {"ids": 1024, "text": 32}
STEPS = 4


def measure(folder: Path, wn18rr: Path) -> dict[str, Any]:
    found = {
        f"{model} on {processes}": call("traffic", "sent", processes, data=wn18rr, model=model)
        for model, processes in (("ids", 2), ("ids", 4), ("ids", 8), ("text", 2), ("text", 4))
    }
    graph = kglink.Graph.from_path(wn18rr)
    return found | {"planning_ms": {processes: _planning_ms(graph, processes) for processes in (2, 8, 64)}}


def sent(folder: str, data: str, model: str) -> dict[str, Any]:
    """The busiest process's collectives and megabytes in a step. An all-reduce is counted as a ring."""
    world, counts = kglink.World.launched(), Counter()
    all_to_all, all_reduce, marks = dist.all_to_all_single, dist.all_reduce, []
    make_ddp = DistributedDataParallel.__init__

    def counted_all_to_all(result: Any, rows: Any, received: list[int], sent: list[int], group: Any) -> None:
        away = (sum(sent) - sent[world.rank]) * rows.shape[1:].numel() * rows.element_size()
        counts.update(collectives=1, all_to_all_mb=away / 1e6)
        all_to_all(result, rows, received, sent, group)

    def counted_all_reduce(tensor: Any, *arguments: Any, **keywords: Any) -> Any:
        counts.update(collectives=1, all_reduce_mb=2 * (1 - 1 / world.size) * tensor.nbytes / 1e6)
        return all_reduce(tensor, *arguments, **keywords)

    def counted_ddp(ddp: Any, *arguments: Any, **keywords: Any) -> None:
        """DDP reduces in C++, unless a hook does. It adds one all-reduce, to find unused weights."""
        make_ddp(ddp, *arguments, **keywords)
        ddp.register_comm_hook(None, allreduce_hook)
        ddp.register_forward_pre_hook(lambda *_: counts.update(collectives=1))

    class Mark(kglink.Callback):
        def on_step(self, trainer: Any) -> None:
            marks.append(counts.copy())

    config = wn18rr_config(Path(data)) | {"train": IDS} if model == "ids" else text_config(Path(data))
    config["pairs"]["links"] |= {"valid": None, "test": None}
    config["train"] = config["train"] | {"batch_size": TRIPLES_EACH[model] * world.size, "max_steps": STEPS}
    counted = patch.multiple(dist, all_to_all_single=counted_all_to_all, all_reduce=counted_all_reduce)
    with counted, patch.object(DistributedDataParallel, "__init__", counted_ddp), suppress(Finished):
        trainer_for(folder, config, Mark(), Finish(STEPS)).train()
    each = world.gather_objects({key: (marks[-1][key] - marks[0][key]) / (STEPS - 1) for key in counts})
    return {key: round(max(own[key] for own in each), 2) for key in counts}


def _planning_ms(graph: kglink.Graph, processes: int) -> float:
    """One process's sampler and collate, for one step of ids."""
    size, negatives = TRIPLES_EACH["ids"] * processes, kglink.Negatives(**IDS["negatives"])
    sampler = kglink.Sampler(graph, size, processes=processes, negatives=negatives)
    model = kglink.LinkPredictor(graph.schema)
    model.fit(graph)
    model.world = kglink.World()
    collate = model.collate()
    steps, start = len(graph.triples("links", "train")) // size, time.perf_counter()
    for epoch in range(5):
        sampler.set_epoch(epoch)
        list(map(collate, islice(sampler, steps)))
    return round(1000 * (time.perf_counter() - start) / (5 * steps), 1)


if __name__ == "__main__":
    join()  # As the command line does.
    serve(sent)
