"""A type's candidates, divided into cells by k-means. A search reads only the cells nearest to its query.

All processes have the same centres, and each keeps its own candidates in FAISS, with a byte for a number.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from kglink.distributed.sharded import Sharded
from kglink.ranking.catalogue import Catalogue
from kglink.ranking.dot_products import dot_products
from kglink.ranking.exact_scores import chunks
from kglink.ranking.index.space import SearchMetric, candidate_vectors, closeness
from kglink.schema import Pair, Side
from kglink.support.extras import import_extra
from kglink.support.hashing import seed_of

SMALLEST_CELL, SAMPLED_FOR_A_CELL, ROUNDS = 32, 48, 10
BLOCK = 4096


class Effort(NamedTuple):
    """A search reads the `probes` nearest cells, and scores `surplus` times the wanted candidates exactly."""

    probes: int
    surplus: int


@dataclass(eq=False)
class Index:
    """Of the `catalogue`'s entities of a `type`, as a `pair`'s candidates. `cells` has each one's cell.

    Cells are compact once each dimension is multiplied by its `scales [width]`, the usual size of a query
    there. So what matters most to the scores decides most about the cells.
    """

    catalogue: Catalogue
    pair: Pair
    type: str
    metric: SearchMetric
    centres: Tensor
    scales: Tensor
    cells: Sharded
    efforts: dict[Side, Effort] = field(default_factory=dict)
    measured: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def of(cls, catalogue: Catalogue, pair: Pair, type: str, metric: SearchMetric, scales: Tensor) -> Self:
        """Collective."""
        faiss, world, total = (
            import_extra("faiss", "index"),
            catalogue.world,
            catalogue.graph.schema.entities[type],
        )
        count = max(min(int(4 * total**0.5), total // SMALLEST_CELL), 1)
        drawn = np.random.default_rng(seed_of("index")).permutation(total)[: SAMPLED_FOR_A_CELL * count]
        wanted, parts = torch.from_numpy(drawn if world.is_main else drawn[:0]), []
        for scorer in catalogue.scorers[pair.name]:
            parts.append(scorer.candidates(catalogue.vectors(scorer.views[type]).fetch(wanted)).float().cpu())
        centres = None
        if world.is_main:
            means = faiss.Kmeans(len(scales), count, niter=ROUNDS, min_points_per_centroid=1)
            means.train((torch.cat(parts, 1) * scales).numpy())
            centres = means.centroids
        centres = torch.from_numpy(world.gather_objects(centres)[0]) / scales
        index = cls(catalogue, pair, type, metric, centres, scales, no_cells(catalogue, 0))
        index.cells = index.cells_in(catalogue)
        return index

    def cells_in(self, catalogue: Catalogue) -> Sharded:
        """The `cells`, followed by those of the further entities of a catalogue that has grown."""
        cells, old = no_cells(catalogue, catalogue.graph.schema.entities[self.type]), len(self.cells.local)
        cells.local[:old] = self.cells.local
        centres = self.centres * self.scales
        halves = centres.square().sum(1) / 2
        for start in range(old, len(cells.local), BLOCK):
            block = slice(start, start + BLOCK)
            vectors = candidate_vectors(catalogue, self.pair, self.type, block) * self.scales
            cells.local[block] = torch.from_numpy(
                dot_products(vectors, centres).sub_(halves).numpy().argmax(1)
            )
        return cells

    def nearest_cells(self, queries: Tensor, count: int) -> np.ndarray:
        """float64 queries [m, width] -> [m, count]. In fp32 the choice would depend on the batch."""
        nearness = closeness(queries, self._precise_centres, self.metric).float()
        return nearness.topk(min(count, len(self.centres))).indices.numpy()

    def search(self, queries: Tensor, cells: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The rough `closeness` [m, count] and the slots of this process's best in these cells, then -1."""
        self.lists.nprobe = cells.shape[1]
        unused = np.zeros(cells.shape, np.float32)
        found, slots = self.lists.search_preassigned(queries.float().numpy(), count, cells, unused)
        return found if self.metric == "inner_product" else -found, slots

    @cached_property
    def lists(self) -> Any:
        """FAISS's inverted lists. Filling them takes about a second for a million. Collective."""
        faiss, (count, width) = import_extra("faiss", "index"), self.centres.shape
        metric = faiss.METRIC_INNER_PRODUCT if self.metric == "inner_product" else faiss.METRIC_L2
        centres = faiss.IndexFlat(width, metric)
        centres.add(self.centres.numpy())
        lists = faiss.IndexIVFScalarQuantizer(
            centres, width, count, faiss.ScalarQuantizer.QT_8bit, metric, False
        )
        blocks = chunks(len(self.cells.local), 4 * BLOCK)
        # The bytes of all processes span one range, so that their rough scores do not depend on the shards.
        ends = [torch.stack(self._vectors(block).aminmax(dim=0)).numpy() for block in blocks]
        ends = [end for own in self.catalogue.world.gather_objects(ends) for end in own]
        lists.train(np.stack([np.min(ends, (0, 1)), np.max(ends, (0, 1))]))
        add = import_extra("faiss.contrib.ivf_tools", "index").add_preassigned
        for block in blocks:
            add(lists, self._vectors(block).numpy(), self.cells.local[block].long().cpu().numpy())
        return lists

    @cached_property
    def _precise_centres(self) -> Tensor:
        return self.centres.double()

    def _vectors(self, slots: slice) -> Tensor:
        return candidate_vectors(self.catalogue, self.pair, self.type, slots)


def no_cells(catalogue: Catalogue, total: int) -> Sharded:
    world = catalogue.world
    return Sharded(
        torch.zeros(world.split(total)[world.rank], dtype=torch.int32, device=world.device), total, world
    )
