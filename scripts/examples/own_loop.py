"""A plain Accelerate loop around one's own module, with kglink's sampler, collate and evaluator.

It gives the same result on any number of processes. docs/step-by-step.md explains each of its parts.

kglink example data/example
accelerate launch --config_file accelerate_config.yaml scripts/examples/own_loop.py data/example
"""

import re
import sys
import zlib

import torch
import torch.nn.functional as F
from accelerate import Accelerator
from torch import nn
from torch.utils.data import DataLoader

import kglink

BUCKETS, DIM, EPOCHS, TEMPERATURE = 8192, 64, 5, 0.1


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.EmbeddingBag(BUCKETS, DIM, padding_idx=0)

    def forward(self, tokens):
        """{type: tokens [n, length]} -> {type: vectors [n, DIM]}. It also runs on no rows, as DDP needs."""
        return {type: F.normalize(self.words(rows), dim=-1) for type, rows in tokens.items()}


def score(heads, relations, tails):
    return (heads * tails).sum(-1)


def tokenize(text):
    return [
        1 + zlib.crc32(word.encode()) % (BUCKETS - 1) for word in re.findall(r"[a-z]+", text.lower())[:32]
    ]


accelerator = Accelerator(cpu=not torch.cuda.is_available(), step_scheduler_with_optimizer=False)
world = kglink.World(accelerator)
defines = {
    "head": "class",
    "tail": "module",
    "file": "defines.csv",
    "columns": {"head": "class", "tail": "module"},
}
graph = kglink.Graph.from_tables(
    {"class": "classes.csv", "module": "modules.csv"},
    {"defined_in": defines | {"predict": "tail"}},
    data_dir=sys.argv[1],
)
inputs = {
    type: {"tokens": kglink.Ragged.from_lists([tokenize(text) for text in entities.texts(["name", "doc"])])}
    for type, entities in graph.entities.items()
}
sampler = kglink.Sampler(graph, 128, rank=world.rank, processes=world.size)
loader = DataLoader(sampler, batch_size=None, collate_fn=kglink.Collate(graph, inputs))

torch.manual_seed(0)
model = Model()
optimizer = torch.optim.Adam(model.parameters(), 0.2, eps=1e-6)
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS * len(loader))
model, optimizer, scheduler = accelerator.prepare(model, optimizer, scheduler)  # Not the loader.

for epoch in range(EPOCHS):
    sampler.set_epoch(epoch)
    for batch in loader:
        batch = batch.to(accelerator.device)
        vectors = model({type: attached.inputs["tokens"] for type, attached in batch.entities.items()})
        # Each process has encoded some of the step's candidates. Now all get all of them.
        candidates = kglink.share_candidates(world, batch, vectors)["module"]

        classes, relations, modules = batch.pairs["defined_in"].T
        queries = vectors["class"][classes] / TEMPERATURE
        positives = score(queries, relations, vectors["module"][modules])
        negatives = queries @ candidates.T
        negatives[tuple(batch.known["defined_in", "tail"])] = -torch.inf  # Right answers are no negatives.
        losses = -torch.cat([positives[:, None], negatives], 1).log_softmax(1)[:, 0]

        # DDP takes the mean over the processes. This makes it the mean over the triples, however uneven.
        accelerator.backward(losses.sum() * world.size / batch.totals["defined_in"])
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()

model = accelerator.unwrap_model(model).eval()


def encode(rows):
    return model({"any": rows["tokens"]})["any"]


vectors = {type: kglink.encode_catalogue(encode, inputs[type], world) for type in inputs}
metrics = kglink.evaluate(kglink.Catalogue(graph, vectors, {"defined_in": score}), "test").metrics
accelerator.print(f"test MRR {metrics['mrr']:.4f} on {world.size} processes")
