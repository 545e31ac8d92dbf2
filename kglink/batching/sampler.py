"""The plan of training: which triples and candidates make each step, and this process's share of them.

Every process works out the whole of each step, from the data, the seed and the step's number alone, and
then keeps its share. So the processes agree without a word, and their number never changes a step.

A triple is a head, a relation and a tail. To learn it, a model ranks its tail, and its head, against
candidates: other entities of the same type. All triples of a step share one pool of candidates for each type.
A pair is a head type and a tail type, with their relations. A `Step` is triples, with their groups and costs.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from torch.utils.data import IterableDataset, get_worker_info

from kglink.batching.division import Rule, Step, by_rule, equal_cost, in_runs, providers, starts_group
from kglink.batching.groups import Order
from kglink.batching.negatives import Mined, Negatives, draw_candidates
from kglink.batching.orders import make_order
from kglink.data.graph import Graph
from kglink.data.triples import Nodes, Triples, training_triples
from kglink.errors import InputError
from kglink.schema import Schema, Side
from kglink.support.hashing import seed_of

WHOLE_GROUPS = ("by_head", "by_tail")  # The orders in which a step does not split an entity's triples.


@dataclass(frozen=True)
class Cursor:
    """A place in training: the epoch, from 0, and how many of its triples are done."""

    epoch: int = 0
    position: int = 0


@dataclass(frozen=True)
class Share:
    """The plan of a whole step, with the `rank` of the process whose part `Collate` is to pick out."""

    triples: Triples  # Those of all processes.
    owners: np.ndarray  # The process [m] that trains on each.
    candidates: dict[str, list[np.ndarray]]  # For each type, the ids that each process encodes for all.
    weights: dict[str, np.ndarray]  # With `negatives.weighted`, for how many entities each counts.
    negatives: Negatives
    schema: Schema
    rank: int
    processes: int
    seed: int
    number: int  # One that no other step has.
    next: Cursor  # Where to go on after this step.


class Sampler(IterableDataset[Share]):
    """Yields this process's `Share` of each step of one epoch. Every process gets the same number of them.

    Use it as `DataLoader(sampler, batch_size=None, collate_fn=Collate(...))`, with any number of workers. Do
    not pass that loader to `accelerator.prepare`, which would shard it a second time.

    A step has `batch_size` triples over all processes, or with `batch_tokens` as many as fit that cost.
    `costs` gives each entity's cost, such as its number of tokens; the default is 1. `order` says which
    triples stay together, and `divide` replaces the rule that hands them to the processes.
    """

    def __init__(
        self,
        graph: Graph,
        batch_size: int = 512,
        *,
        rank: int = 0,
        processes: int = 1,
        seed: int = 0,
        order: Order = "random",
        negatives: Negatives | None = None,
        batch_tokens: int | None = None,
        costs: Mapping[str, np.ndarray] | None = None,
        divide: Rule | None = None,
    ) -> None:
        if not 0 <= rank < processes:
            raise InputError(f"rank: {rank} is not one of {processes} processes")
        if (budget := batch_size if batch_tokens is None else batch_tokens) < 1:
            raise InputError(f"batch_size, batch_tokens: must be at least 1 (got {budget})")
        self.graph, self.rank, self.processes, self.seed = graph, rank, processes, seed
        self.budget, self.by_cost, self.order, self.divide = budget, batch_tokens is not None, order, divide
        self.negatives = negatives or Negatives()
        self.mined: dict[tuple[str, Side], Mined] = {}  # The trainer puts hard negatives here.
        self.cursor = Cursor()
        self.steps_before: int | None = None  # The trainer sets this, to number the steps as it does.
        self.epoch_order = make_order(graph, order)
        self.nodes = Nodes(graph)  # Numbers the entities of all types in one row, so one array has all costs.
        self.costs = np.ones(self.nodes.count, np.int32)
        for type, cost in (costs or {}).items():
            self.costs[self.nodes.starts[type] :][: len(cost)] = np.maximum(cost, 1)

    def set_epoch(self, epoch: int) -> None:
        """Start at the beginning of `epoch`. To resume within one, set `cursor` to a batch's `next`."""
        self.cursor = Cursor(epoch)

    def __len__(self) -> int:
        """The steps of a whole epoch, where that is the same for every epoch. A stream's is not known."""
        if self.by_cost or self.order in WHOLE_GROUPS or (triples := training_triples(self.graph)) is None:
            raise TypeError("the length is not known with batch_tokens, by_head, by_tail or a stream")
        return math.ceil(triples / self.budget)

    def __iter__(self) -> Iterator[Share]:
        """The shares from `cursor` to the end of its epoch."""
        worker = get_worker_info()  # A DataLoader's workers each cut all steps, and take turns to plan them.
        for turn, (step, cursor, after) in enumerate(self.steps()):
            if worker is None or turn % worker.num_workers == worker.id:
                by_place = (cursor.epoch << 48) + cursor.position
                number = by_place if self.steps_before is None else self.steps_before + turn + 1
                yield self.share(step, cursor, after, number)

    def steps(self) -> Iterator[tuple[Step, Cursor, Cursor]]:
        """Cut the rest of the epoch into steps. Each comes with the cursor before it and the one after it."""
        epoch, position = self.cursor.epoch, self.cursor.position
        # The shuffled epoch comes in windows, so that it never has to fit in memory. Each triple comes with
        # its group: the entity that it stays with under `order`. In random order it is a group of its own.
        windows = self.epoch_order.windows(seed_of(self.seed, "order", epoch), position)
        waiting, groups = Triples.of_pair(0, np.empty((0, 3)), {}), np.empty(0, np.int64)
        while True:
            # A triple costs at least 1, so one more than the budget is enough to see where the step ends.
            while len(waiting) <= self.budget and (window := next(windows, None)):
                waiting, groups = Triples.join([waiting, window[0]]), np.concatenate([groups, window[1]])
            if not len(waiting):
                return
            step = self._cut(waiting[: self.budget + 1], groups[: self.budget + 1])
            waiting, groups = waiting[len(step) :], groups[len(step) :]
            after = Cursor(epoch, position + len(step)) if len(waiting) else Cursor(epoch + 1)
            yield step, Cursor(epoch, position), after
            position += len(step)

    def _cut(self, triples: Triples, groups: np.ndarray) -> Step:
        """The next step: as many triples as fit, and of the last group all or nothing if it can be helped."""
        ends, first = self.nodes.of(triples), starts_group(groups)
        costs = self.costs[ends]
        # A triple costs what its two entities do. A group's entity is encoded once, so its first triple pays.
        is_group_entity = (ends == groups[:, None]) & (ends[:, :1] != ends[:, 1:])
        costs[is_group_entity & ~first[:, None]] = 0
        step = Step(triples, groups, costs.sum(axis=1))
        size = self.budget
        if self.by_cost:
            size = max(int(np.searchsorted(np.cumsum(step.costs), self.budget, side="right")), 1)
        if size < len(step) and self.order in WHOLE_GROUPS:
            last_start = int(np.flatnonzero(first[: size + 1])[-1])
            size = last_start or size  # A group that is larger than a step has to be split.
        return step[:size]

    def share(self, step: Step, cursor: Cursor, after: Cursor, number: int = 1) -> Share:
        """Draw the step's candidates, then divide its triples and the encoding of its candidates."""
        # The draw is keyed by the place in training, so it is the same on every process and after a resume.
        random = np.random.default_rng(seed_of(self.seed, "negatives", cursor.epoch, cursor.position))
        drawn, weights = draw_candidates(self.graph, step.triples, self.negatives, self.mined, random)

        # Each triple goes to one process. A process may get none, and still takes the step.
        ends = self.nodes.of(step.triples)
        if self.divide:
            owners = by_rule(step, self.processes, self.divide)
        elif self.order == "neighbourhood":  # Connected runs, which share most of their entities.
            owners = in_runs(ends, self.costs, self.processes)
        else:  # Whole groups, at about equal cost for each process.
            owners = equal_cost(step, self.processes)

        # So does each candidate: to one that needs it for a triple anyway, or else to the least busy.
        nodes = np.concatenate([ids + self.nodes.starts[type] for type, ids in drawn.items()])
        provider = providers(nodes, ends, owners, self.costs, self.processes)
        candidates, start = {}, 0
        for type, ids in drawn.items():
            ranks = provider[start : start + len(ids)]
            candidates[type] = [ids[ranks == rank] for rank in range(self.processes)]
            weights[type] = weights[type][ranks.argsort(kind="stable")]
            start += len(ids)

        return Share(
            step.triples,
            owners,
            candidates,
            weights if self.negatives.weighted else {},
            self.negatives,
            self.graph.schema,
            self.rank,
            self.processes,
            self.seed,
            number,
            after,
        )
