"""Three entity types from DataFrames, with an encoder and a decoder of one's own.

accelerate launch --config_file accelerate_config.yaml scripts/examples/custom_schema.py
"""

import numpy as np
import pandas as pd
import torch
from torch import nn

import kglink


class Place(kglink.Encoder):
    """Coordinates through random waves, so that near places get like vectors."""

    def build(self, dim):
        self.register_buffer("frequencies", 4 * torch.randn(2, 64))
        self.linear = nn.Linear(128, dim)

    def prepare(self, entities):
        return {
            "point": np.stack([entities.column(name).to_numpy() for name in self.columns], 1).astype("f4")
        }

    def forward(self, inputs):
        angles = inputs["point"] @ self.frequencies
        return self.linear(torch.cat([angles.sin(), angles.cos()], -1))


class Gate(kglink.Decoder):
    """Each relation lets some dimensions through. The score is a dot product, so `queries` is enough."""

    def build(self, relations, dim):
        self.relations = nn.Parameter(torch.zeros(relations, dim))

    def queries(self, given, relations):
        return given * self.relations[relations].sigmoid()


# Made-up data: people visit the shops that are nearest to their home, and a shop sells one product.
random = np.random.default_rng(0)
shops = pd.DataFrame({"id": range(200), "x": random.random(200), "y": random.random(200)})
homes = random.random((150, 1, 2))
nearest = np.linalg.norm(homes - shops[["x", "y"]].to_numpy(), axis=2).argsort(1)[:, :8]
visits = pd.DataFrame({"head": np.arange(150).repeat(8), "tail": nearest.ravel()})
sells = pd.DataFrame({"head": shops["id"], "tail": np.where(shops["x"] > 0.5, "fresh fish", "goat cheese")})

graph = kglink.Graph.from_tables(
    entities={"person": {}, "shop": shops, "product": {}},
    pairs={
        "visits": {"head": "person", "tail": "shop", "file": visits, "predict": "tail"},
        "sells": {"head": "shop", "tail": "product", "file": sells, "split": "none"},
    },
)
model = kglink.LinkPredictor(
    graph.schema,
    encoders={"shop": Place(["x", "y"]), "product": kglink.Ngrams(buckets=1024)},
    decoders={"visits": Gate()},
    dim=32,
)
metrics = kglink.Trainer(model, graph, kglink.TrainingArguments(output="runs/shops", epochs=10)).train()

if model.world.is_main:
    print(f"test MRR {metrics['test']['mrr']:.3f} on {metrics['train']['processes']} processes")
    # Loading runs no code from the folder, so it is given the classes.
    saved = kglink.LinkPredictor.from_pretrained("runs/shops", custom=[Place, Gate])
    print(saved.predict(head="7", relation="visits", top_k=3))
