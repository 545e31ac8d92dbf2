"""PyTorch Geometric: GraphSAGE fed by `LinkNeighborLoader`, and a graph autoencoder on Cora.

Its sampler needs `pyg-lib`, which is not on PyPI. So this may run in another environment, without kglink.
"""

import copy
import time
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch_geometric.data import Data
from torch_geometric.loader import LinkNeighborLoader
from torch_geometric.nn import GAE, GCN, GraphSAGE
from torch_geometric.utils import to_undirected

from benchmarks.running import serve


def speed(
    folder: str,
    data: str,
    dim: int,
    fanout: list[int],
    batch_size: int,
    steps: int,
    warm_up: int,
    workers: int,
) -> dict[str, Any]:
    """Triples a second, with id vectors as inputs and one negative for each triple.

    It has the savings that PyG offers: sparse updates, and layers that skip the nodes that are not needed.
    """
    names, ends = np.unique(np.loadtxt(Path(data) / "train.tsv", str, usecols=(0, 2)), return_inverse=True)
    triples = torch.from_numpy(ends.reshape(-1, 2).T.copy())
    graph = Data(edge_index=torch.cat([triples, triples.flip(0)], 1), num_nodes=len(names))
    loader = LinkNeighborLoader(
        graph,
        fanout,
        triples,
        neg_sampling={"mode": "triplet", "amount": 1},
        batch_size=batch_size,
        shuffle=True,
        drop_last=True,
        num_workers=workers,
        persistent_workers=workers > 0,
    )
    table, network = torch.nn.Embedding(len(names), dim, sparse=True), GraphSAGE(dim, dim, len(fanout))
    optimizers = (
        torch.optim.Adagrad(table.parameters(), 0.05),
        torch.optim.Adam(network.parameters(), fused=True),
    )
    times = []
    for batch in islice((batch for _ in count() for batch in loader), steps):
        sizes = {
            "num_sampled_nodes_per_hop": batch.num_sampled_nodes,
            "num_sampled_edges_per_hop": batch.num_sampled_edges,
        }
        vectors = network(table(batch.n_id), batch.edge_index, **sizes)
        heads, tails, negatives = (
            vectors.index_select(0, rows)
            for rows in (batch.src_index, batch.dst_pos_index, batch.dst_neg_index)
        )
        F.softplus((heads * (negatives - tails)).sum(1)).mean().backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        times.append(time.perf_counter())
    return {"rate": batch_size * (steps - warm_up) / (times[-1] - times[warm_up - 1])}


def autoencoder(folder: str, data: str, seeds: int, widths: list[int], epochs: int = 400) -> dict[str, Any]:
    """The AUROC of each seed, at the epoch that is best on valid. The rest is as in PyG's own example."""
    papers = dict(line.split("\t") for line in (Path(data) / "papers.tsv").read_text().splitlines()[1:])
    numbers = {id: number for number, id in enumerate(papers)}
    words = sorted({word for cell in papers.values() for word in cell.split("|")})
    places, features = {word: place for place, word in enumerate(words)}, torch.zeros(len(papers), len(words))
    for row, cell in zip(features, papers.values(), strict=True):
        row[[places[word] for word in cell.split("|")]] = 1
    features = F.normalize(features, p=1)

    def edges(name: str) -> torch.Tensor:
        rows = np.loadtxt(Path(data) / f"{name}.tsv", str, skiprows=1)
        return torch.tensor([[numbers[id] for id in column] for column in rows.T])

    links, found = to_undirected(edges("train")), {"valid": [], "test": []}
    labelled = {split: (edges(split), edges(f"{split}_negatives")) for split in found}
    for seed in range(seeds):
        torch.manual_seed(seed)
        model = GAE(GCN(len(words), widths[0], 2, widths[1], cached=True))
        optimizer, best, kept = torch.optim.Adam(model.parameters(), 0.01), 0.0, {}
        for _ in range(epochs):
            vectors = model.encode(features, links)
            if (auroc := model.test(vectors, *labelled["valid"])[0]) > best:
                best, kept = auroc, copy.deepcopy(model.state_dict())
            optimizer.zero_grad()
            model.recon_loss(vectors, links).backward()
            optimizer.step()
        model.load_state_dict(kept)
        for split, both in labelled.items():
            found[split].append(float(model.test(model.encode(features, links), *both)[0]))
    return found


if __name__ == "__main__":
    serve(speed, autoencoder)
