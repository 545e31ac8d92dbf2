"""Who takes which of a step's triples, and who encodes which of its candidates."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kglink.data.ragged import distinct
from kglink.data.triples import Triples
from kglink.errors import InputError


@dataclass(frozen=True)
class Step:
    """The triples of one optimiser step, over all processes, with the `groups [m]` and `costs [m]` of each.

    Triples of one group follow one another, and the entity that they share is paid for by the first.
    """

    triples: Triples
    groups: np.ndarray
    costs: np.ndarray

    def __len__(self) -> int:
        return len(self.triples)

    def __getitem__(self, index: slice) -> "Step":
        return Step(self.triples[index], self.groups[index], self.costs[index])


# (step, rank, processes) -> the places in the step of that rank's triples
Rule = Callable[[Step, int, int], np.ndarray]


def starts_group(groups: np.ndarray) -> np.ndarray:
    """groups [m] -> whether each triple is the first of its group [m]."""
    return np.diff(groups, prepend=-1) != 0


def equal_cost(step: Step, processes: int) -> np.ndarray:
    """The process [m] of each triple: whole groups, at about equal cost for each process.

    Groups of like cost go together: one process takes many short texts and another a few long ones.
    """
    if processes == 1:
        return np.zeros(len(step), np.int64)
    group = np.cumsum(starts_group(step.groups)) - 1
    costs = np.bincount(group, step.costs)
    order = costs.argsort(kind="stable")
    owners = np.empty(len(costs), np.int64)
    owners[order] = fill(costs[order], np.zeros(processes))
    return owners[group]


def in_runs(ends: np.ndarray, costs: np.ndarray, processes: int) -> np.ndarray:
    """The process [m] of each triple, whose nodes are `ends [m, 2]`: runs of neighbours, at about equal cost.

    Neighbours share most of their entities, so only the first triple of a run to need one pays for it.
    As that depends on the cuts, they are found in rounds.
    """
    owners = np.zeros(len(ends), np.int64)
    for _ in range(3 if processes > 1 else 0):
        needs, firsts = np.unique(ends * processes + owners[:, None], return_index=True)
        paid = np.bincount(firsts // 2, costs[needs // processes], minlength=len(ends))
        owners = fill(paid, np.zeros(processes))
    return owners


def by_rule(step: Step, processes: int, rule: Rule) -> np.ndarray:
    """The process [m] of each triple under a user's rule, which must hand out each exactly once."""
    shares = [np.arange(len(step))[rule(step, rank, processes)] for rank in range(processes)]
    taken = np.concatenate(shares)
    times = np.bincount(taken, minlength=len(step))
    if (times != 1).any():
        raise InputError(
            f"train.divide: of a step's {len(step)} triples, the rule gave {(times == 0).sum()} "
            f"to no process and {(times > 1).sum()} to more than one"
        )
    return np.repeat(np.arange(processes), [len(share) for share in shares])[taken.argsort()]


def fill(costs: np.ndarray, loads: np.ndarray) -> np.ndarray:
    """Cut items with `costs [n]` into a run for each process, so that the `loads [processes]` level out."""
    level = ((np.cumsum(np.sort(loads)) + costs.sum()) / np.arange(1, len(loads) + 1)).min()
    bounds = np.cumsum(np.maximum(level - loads, 0))
    return np.searchsorted(bounds[:-1], np.cumsum(costs) - costs / 2)


def providers(
    candidates: np.ndarray, ends: np.ndarray, owners: np.ndarray, costs: np.ndarray, processes: int
) -> np.ndarray:
    """The one process [c] that encodes each candidate node for all.

    `ends [m, 2]` are the nodes of the step's triples and `owners [m]` their processes. A process that needs a
    candidate for its own triples provides it at no cost; the rest go to the processes with the least work.
    """
    if processes == 1:
        return np.zeros(len(candidates), np.int64)
    needed, by = np.divmod(distinct(ends * processes + owners[:, None]), processes)
    at = np.searchsorted(needed, candidates).clip(max=len(needed) - 1)
    result = by[at]
    spare = np.flatnonzero(needed[at] != candidates)
    spare = spare[costs[candidates[spare]].argsort(kind="stable")]
    result[spare] = fill(costs[candidates[spare]], np.bincount(by, costs[needed], minlength=processes))
    return result
