"""The toy graph with encoders that pass messages, and the plain way to compute their vectors."""

import copy

import numpy as np
import torch
import yaml

from kglink.batching.neighbours.link_sampler import LinkSampler
from kglink.ranking.linked import SEED
from tests.toy import write_table, write_toy


def write_linked(folder):
    """Papers hear over two links, authors over one, and topics only speak. `wrote` has times."""
    path = write_toy(folder)
    config = yaml.safe_load(path.read_text())
    config["entities"]["paper"]["encoders"].append({"kind": "neighbours", "fanout": [2, 1]})
    config["entities"]["author"]["encoders"] = [{"kind": "neighbours", "layers": 1, "fanout": 2}]
    config["pairs"]["wrote"]["time"] = "year"
    for split, first in {"train": 2000, "valid": 2010, "test": 2020}.items():
        file = folder / f"wrote-{split}.csv"
        header, *rows = (line.split(",") for line in file.read_text().splitlines())
        write_table(file, [*header, "year"], [[*row, first + n % 10] for n, row in enumerate(rows)])
    config["train"] |= {"learning_rate": {"networks": 0.01}, "checkpoint_every": 4}
    path.write_text(yaml.safe_dump(config, sort_keys=False))
    return path


@torch.no_grad()
def plain_vectors(model, type):
    """A type's vectors from its `neighbours`, one entity and one link at a time."""
    graph, encoder = model.graph, model.encoders[type]["neighbours"]
    links, inputs = LinkSampler(graph, SEED), []
    with model.catalogue() as catalogue:
        for name, entities in graph.entities.items():
            total = torch.zeros(len(entities), model.dim)
            for kind in set(model.encoders[name]) - {"neighbours"}:
                rows = torch.cat([block for _, block in catalogue.of_encoder(name, kind).blocks()]).cpu()
                total += rows * torch.tensor(entities.degree[:, None] > 0) if kind == "embedding" else rows
            inputs += total

    def vector(node, depth):
        if not depth:
            return inputs[node]
        layer = copy.deepcopy(encoder.stack[depth - 1]).cpu()
        own, drawn = vector(node, depth - 1), links.draw(np.array([node]), 2 * encoder.fanout[-depth], None)
        messages = [
            vector(other, depth - 1) * layer.relation_scales[label] + layer.relation_shifts[label]
            for other, label in zip(drawn.neighbours, drawn.labels, strict=True)
        ]
        mean = sum(messages, torch.zeros(model.dim)) / max(len(messages), 1)
        return own + mean + layer.outer((layer.of_own(own) + layer.of_mean(mean)).relu())

    nodes = links.nodes.starts[type] + np.arange(len(graph.entities[type]))
    return torch.stack([vector(node, encoder.layers) for node in nodes])
