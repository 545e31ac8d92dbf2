"""A plain Accelerate loop around one's own module, with kglink's sampler, collate and evaluator.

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

BUCKETS, DIM, EPOCHS = 8192, 64, 3


class Model(nn.Module):
    def __init__(self, schema):
        super().__init__()
        self.schema = schema
        self.words = nn.EmbeddingBag(BUCKETS, DIM, padding_idx=0)
        self.decoders = nn.ModuleDict({name: kglink.DistMult() for name in schema.pairs})
        for name, pair in schema.pairs.items():
            self.decoders[name].build(2 * len(pair.relations), DIM)

    def encode(self, tokens):
        return F.normalize(self.words(tokens), dim=-1)

    def forward(self, batch):
        """{"tokens": {type: [n, length]}, "pairs": {name: [m, 3]}} -> {name: scores [m, n]} of the tails."""
        vectors = {type: self.encode(tokens) for type, tokens in batch["tokens"].items()}
        scores = {}
        for name, triples in batch["pairs"].items():  # An empty pair runs too, so DDP sees every weight.
            pair, decoder = self.schema.pairs[name], self.decoders[name]
            scores[name] = 10 * decoder.score(
                decoder.queries(vectors[pair.head][triples[:, 0]], triples[:, 1]), vectors[pair.tail]
            )
        return scores


def tokenize(text):
    return [
        1 + zlib.crc32(word.encode()) % (BUCKETS - 1) for word in re.findall(r"[a-z]+", text.lower())[:32]
    ]


accelerator = Accelerator(cpu=not torch.cuda.is_available())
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
sampler = kglink.Sampler(graph, 128, rank=accelerator.process_index, processes=accelerator.num_processes)
loader = DataLoader(sampler, batch_size=None, collate_fn=kglink.Collate(graph, inputs))

torch.manual_seed(0)
model = Model(graph.schema)
model, optimizer = accelerator.prepare(model, torch.optim.Adam(model.parameters(), 0.05))  # Not the loader.

for epoch in range(EPOCHS):
    sampler.set_epoch(epoch)
    for batch in loader:
        batch = batch.to(accelerator.device)
        tokens = {type: attached.inputs["tokens"] for type, attached in batch.entities.items()}
        scores = model({"tokens": tokens, "pairs": batch.pairs})
        # Negatives are the entities attached on this process. `batch.pools` is for sharing them among all.
        loss = sum(F.cross_entropy(scores[name], batch.pairs[name][:, 2], reduction="sum") for name in scores)
        # DDP takes the mean over the processes. This makes it the mean over the triples, however uneven.
        accelerator.backward(loss * accelerator.num_processes / sum(batch.totals.values()))
        optimizer.step()
        optimizer.zero_grad()

model, world = accelerator.unwrap_model(model).eval(), kglink.World(accelerator)
vectors = {
    type: kglink.encode_catalogue(lambda rows: model.encode(rows["tokens"]), inputs[type], world)
    for type in inputs
}
metrics = kglink.evaluate(kglink.Catalogue(graph, vectors, dict(model.decoders)), "test").metrics
accelerator.print(f"test MRR {metrics['mrr']:.3f} on {accelerator.num_processes} processes")
