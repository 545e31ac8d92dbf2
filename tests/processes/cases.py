"""Runs under `accelerate launch`: trains the toy graph in many ways, and writes down what each process saw.

cases.py CONFIG RESULTS [CASE ...]
"""

import json
import pickle
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from torch.utils.data import DataLoader

import kglink
from kglink.distributed import sharded
from kglink.distributed.sharded import Sharded
from kglink.evaluation.evaluator import gather_results
from kglink.model.sharded_table import Table
from kglink.training.gradients import Gradients
from kglink.training.mining import Miner
from kglink.training.objective import Objective
from tests.toy import toy_trainer

TEXT = ["entities.paper.encoders.0", "entities.topic.encoders.0"]
STREAM = [
    "pairs.wrote.train=wrote-part-*.csv",
    "pairs.wrote.streaming=true",
    "pairs.wrote.relations=[helped, led]",
]
CASES = {
    "plain": ["train.n3=0.05", "train.l2=0.01"],
    "pieces": ["train.n3=0.05", "train.l2=0.01", "train.accumulation=3"],
    "clipped": ["train.clip=0.05", "train.warmup=3", "train.decay=cosine", "train.negatives.in_batch=4"],
    "weighted": [
        "train.negatives={uniform: 5, in_batch: 4, mask: false, weighted: true}",
        "train.accumulation=2",
    ],
    "mined": ["train.negatives={uniform: 0, in_batch: false, hard: 2}", "train.mining={every: 5, skip: 1}"],
    "tokens": ["train.batch_tokens=200"],
    "rule": ["train.batch_tokens=200", "train.divide=tests.processes.cases:all_to_the_last"],
    "by_head": ["train.order=by_head"],
    "by_tail": ["train.order=by_tail"],
    "neighbourhood": ["train.order=neighbourhood"],
    "stream": [*STREAM, "train.workers=2"],
    "frozen": [f"{key}.frozen=true" for key in TEXT],
    "mixed": [
        "pairs.wrote.valid=[wrote-valid.csv, wrote-test.csv]",
        "pairs.wrote.scorers=[{decoder: complex}, {decoder: transe, learn_temperature: true}]",
        "pairs.related.query={encoder: text, neighbours: 2}",
        "train.negatives.own=true",
        "train.mix.paths=3",
        "train.accumulation=2",
    ],
    "together": [
        *STREAM,
        *(f"{key}.{setting}" for key in TEXT for setting in ("lora=2", "gradient_checkpointing=true")),
        "train.batch_tokens=200",
        "train.order=by_tail",
        "train.accumulation=2",
        "train.negatives.hard=1",
        "pairs.wrote.scorers=[{decoder: rotate, loss: adversarial}, {decoder: mlp, weight: 0.5}]",
    ],
}


def all_to_the_last(step, rank, processes):
    return np.arange(len(step) if rank == processes - 1 else 0)


def whole(rows):
    return torch.cat([block for _, block in rows.blocks()])


def all_weights(model):
    dense = {name: weight.detach().clone() for name, weight in model.weights().items()}
    return dense | {key: whole(table.rows) for key, table in model.tables().items()}


def train(config, output, overrides):
    trainer = toy_trainer(config, f"output={output}", *overrides)
    model, seen = trainer.model, {"steps": [], "mined": []}
    zero, exchange, reduce = Gradients.zero, Objective.exchange, Gradients.reduce
    mine, read, texts = Miner.mine, kglink.Transformer.read, []

    def recorded_read(self, inputs):
        texts.append(len(inputs["tokens"]))
        return read(self, inputs)

    def recorded_zero(self):
        seen["steps"].append({"texts": -sum(texts)})
        zero(self)

    def recorded_exchange(self, batch, encoded):
        seen["steps"][-1]["batch"] = batch
        return exchange(self, batch, encoded)

    def recorded_reduce(self, *arguments):
        reduced = reduce(self, *arguments)
        seen["steps"][-1]["texts"] += sum(texts)
        if len(seen["steps"]) in (1, 7):  # The first step, and one with a single triple.
            gradients = {name: weight.grad.clone() for name, weight in self.weights.items()}
            for key, (slots, rows) in reduced.rows.items():
                table = Sharded.zeros(self.tables[key].count, (model.dim,), self.world)
                table.local[slots] = rows
                gradients[key] = whole(table)
            seen["steps"][-1] |= {"gradients": gradients, "weights": all_weights(model)}
        seen["steps"][-1]["loss"] = reduced.loss
        return reduced

    def recorded_mine(self):
        mine(self)
        lists = {
            key: (np.array(found.codes), np.array(found.candidates)) for key, found in self.lists().items()
        }
        seen["mined"].append({"step": trainer.step, "lists": lists, "weights": all_weights(model)})

    with (
        patch.object(Gradients, "zero", recorded_zero),
        patch.object(Objective, "exchange", recorded_exchange),
        patch.object(Gradients, "reduce", recorded_reduce),
        patch.object(Miner, "mine", recorded_mine),
        patch.object(kglink.Transformer, "read", recorded_read),
    ):
        seen["metrics"] = trainer.train()
    with model.catalogue() as catalogue:
        results = kglink.evaluate(catalogue, "test").results
    seen["ranks"] = {(result.pair.name, result.side): result.ranks for result in results}
    seen["history"] = [json.loads(line) for line in (output / "history.jsonl").read_text().splitlines()]
    return seen | {"weights": all_weights(model), "texts": sum(texts)}


def catalogues(world):
    """For sizes down to fewer than the processes: the vectors, and the rows encoded here."""
    found = {}
    for size in (1, 2, 5, 103):
        encoded = []

        def encode(inputs, encoded=encoded):
            encoded += inputs["value"][:, 0].tolist()
            return inputs["value"] * torch.tensor([1.0, 2.0])

        values = (np.arange(size, dtype=np.float32) * 7 % 60)[:, None]
        found[size] = whole(kglink.encode_catalogue(encode, {"value": values}, world)), encoded
    return found


def table_in_blocks(world, folder):
    """A table that is drawn, saved and loaded in small blocks, with this process's part in that."""
    table, loaded = Table(23, 2, 1.0), Sharded.zeros(23, (2,), world)
    with (
        patch("kglink.model.sharded_table.INITIAL_BLOCK", 4),
        patch.object(sharded, "BLOCK_NUMBERS", 10),
        patch.object(torch, "randn", wraps=torch.randn) as drawn,
        patch.object(sharded, "load_tensors", wraps=sharded.load_tensors) as read,
    ):
        table.allocate(world, 5)
        table.rows.save(folder, "table")
        world.barrier()
        loaded.load(folder, "table")
    files = {path.name: path.read_bytes() for path in folder.glob("table.*")}
    work = {"drawn": drawn.call_count, "read": read.call_count}
    return {"rows": whole(table.rows), "loaded": whole(loaded), "files": files, **work}


def gathered_in_a_prepared_loader(world):
    """On its last batch, Accelerate's `gather_for_metrics` would trim these nine results."""
    for _ in world.accelerator.prepare(DataLoader(range(7), batch_size=2)):
        queries = torch.arange(9)[world.part(9)]
        results = gather_results(world, queries, queries * 10.0, 9)
    return results.tolist()


if __name__ == "__main__":
    config, results, *names = sys.argv[1:]
    world = kglink.World.launched()
    found = {name: train(config, Path(results) / name, CASES[name]) for name in names or CASES}
    found |= {
        "processes": world.size,
        "catalogues": catalogues(world),
        "table": table_in_blocks(world, Path(results)),
        "nested": gathered_in_a_prepared_loader(world),
    }
    (Path(results) / f"{world.rank}.pickle").write_bytes(pickle.dumps(found))
