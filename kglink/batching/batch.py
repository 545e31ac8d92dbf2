"""What one process gets for one step."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass, replace
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kglink.batching.neighbours.surroundings import Neighbourhood
from kglink.batching.sampler import Cursor
from kglink.schema import Side

LARGEST_COPIED = 1 << 20  # Bytes of a tensor that a worker sends through its pipe.


@dataclass(frozen=True)
class Attached:
    """The entities of one type that this process encodes, each once: sorted global `ids [n]` and `inputs`."""

    ids: Tensor
    inputs: dict[str, Tensor]
    is_foreseen: bool = True  # Whether every process can tell these ids from the step's `Share`.


@dataclass(frozen=True)
class Pool:
    """The step's candidates of one type: global `ids [c]`, of which process p provides the next `counts[p]`.

    `provided` are the local indices of this process's own. With `negatives.weighted`, a softmax is to add
    `log_weights [c]` to the candidates' scores.
    """

    ids: Tensor
    counts: list[int]
    provided: Tensor
    log_weights: Tensor | None = None


@dataclass(frozen=True)
class Batch:
    """Every type and pair of the schema has its entry, empty if this process has none of it.

    entities: for each type, the entities that `pairs` and `Pool.provided` refer to, and no others
              but those of the `neighbourhoods`.
    pairs:    for each pair, [m, 3]: the head's index in `entities`, the relation, the tail's index.
    extras:   for each pair, its extra columns [m].
    pools:    the candidates of each type that the step asks for on any process.
    known:    for each pair and side, [2, k]: the rows of `pairs` and places in the pool where a candidate
              is no negative: a training answer, or without `negatives.mask` only the row's own.
    totals:   each pair's number of triples over all processes. Divide summed losses by these.
    next:     where the sampler goes on after this step.
    per_step: what each of the collate's hooks returned, under its key.
    seed:     a seed for this step on this process, as for dropout.
    neighbourhoods: the sampled links for each encoder that passes messages, if the model has any.
    """

    entities: dict[str, Attached]
    pairs: dict[str, Tensor]
    extras: dict[str, dict[str, Tensor]]
    pools: dict[str, Pool]
    known: dict[tuple[str, Side], Tensor]
    totals: dict[str, int]
    next: Cursor
    per_step: dict[Any, dict[str, Any]] = field(default_factory=dict)
    seed: int = 0
    neighbourhoods: dict[Any, Neighbourhood] = field(default_factory=dict)

    def to(self, device: torch.device | str) -> "Batch":
        """The batch with its tensors on `device`."""
        return each_tensor(self, lambda tensor: tensor.to(device, non_blocking=True))

    def pin_memory(self) -> "Batch":
        return each_tensor(self, Tensor.pin_memory)


def each_tensor(value: Any, function: Callable[[Tensor], Any]) -> Any:
    if isinstance(value, Tensor):
        return function(value)
    if isinstance(value, dict):
        return {key: each_tensor(item, function) for key, item in value.items()}
    if is_dataclass(value) and not isinstance(value, type):
        changed = {f.name: each_tensor(getattr(value, f.name), function) for f in fields(value)}
        return replace(value, **changed)
    return value


@dataclass(frozen=True)
class _Copied:
    """Unpickles as a tensor."""

    array: np.ndarray

    def __reduce__(self) -> tuple[Any, ...]:
        return torch.from_numpy, (self.array,)


def sent_by_worker(batch: Batch) -> tuple[Any, ...]:
    """Torch would give each tensor shared memory and a file descriptor of its own.

    A graph of many pairs has hundreds in a batch. That is slow, and past the limit on open files it hangs.
    """

    def copied(tensor: Tensor) -> Tensor | _Copied:
        with suppress(TypeError, RuntimeError):  # Numpy cannot hold every tensor.
            if tensor.nbytes <= LARGEST_COPIED:
                return _Copied(tensor.numpy())
        return tensor

    return type(batch), tuple(each_tensor(getattr(batch, f.name), copied) for f in fields(batch))


ForkingPickler.register(Batch, sent_by_worker)
