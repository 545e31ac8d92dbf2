"""Message passing through a convolution of PyTorch Geometric, in place of the built-in layer.

pip install torch-geometric
accelerate launch --config_file accelerate_config.yaml scripts/examples/own_layer.py
"""

import numpy as np
import pandas as pd
from torch import nn
from torch_geometric.nn import TransformerConv

import kglink


class AttentionLayer(nn.Module):
    """An entity attends to its neighbours. A link's relation and direction are its features."""

    def __init__(self, dim, labels):
        super().__init__()
        self.relations = nn.Embedding(labels, 8)
        self.convolution = TransformerConv(dim, dim // 4, heads=4, edge_dim=8)

    def forward(self, vectors, edges, labels):
        return self.convolution(vectors, edges, self.relations(labels))


class Attention(kglink.Neighbours):
    """kglink samples the links, hides the step's own triples, and encodes the catalogue layer by layer."""

    def make_layer(self, dim, labels):
        return AttentionLayer(dim, labels)


# Made-up data: each viewer likes 8 of the 15 films of one genre.
random = np.random.default_rng(0)
films = pd.DataFrame({"id": range(300), "genre": [f"genre {n // 15}" for n in range(300)]})
liked = [viewer % 20 * 15 + random.choice(15, 8, replace=False) for viewer in range(200)]
likes = pd.DataFrame({"head": np.arange(200).repeat(8), "tail": np.concatenate(liked)})

graph = kglink.Graph.from_tables(
    entities={"viewer": {}, "film": films},
    pairs={"likes": {"head": "viewer", "tail": "film", "file": likes, "predict": "tail"}},
)
model = kglink.LinkPredictor(
    graph.schema,
    # With `dropout=1` a viewer's id vector is never trained, so only their links describe them.
    encoders={
        "viewer": [kglink.Embedding(dropout=1), Attention(layers=1, fanout=5)],
        "film": kglink.Features(["genre"]),
    },
    dim=32,
)
arguments = kglink.TrainingArguments(output="runs/films", epochs=4, learning_rate=0.02, report_to="none")
metrics = kglink.Trainer(model, graph, arguments).train()

if model.world.is_main:
    print(f"test MRR {metrics['test']['mrr']:.3f} on {metrics['train']['processes']} processes")
    saved = kglink.LinkPredictor.from_pretrained("runs/films", custom=[Attention])
    print(saved.predict(head="0", relation="likes", top_k=3))
