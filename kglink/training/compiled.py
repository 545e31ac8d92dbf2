"""Drop-ins that run compiled kernels, for the parts of a step that a CPU would spend on small operations."""

from functools import cache
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kglink.distributed.devices import is_gpu
from kglink.model.decoders.complex import ComplEx
from kglink.model.scorer import Scorer
from kglink.support.console import warn

FEWEST_NUMBERS = 1 << 14  # Loading the kernels takes about a second, which smaller steps never win back.
MOST_THREADS = 8  # A kernel has one thread. With more than these, torch's own operations are as fast.


def kernels_for(rows: Tensor) -> ModuleType | None:
    """The kernels, if they can take these rows and would be faster."""
    is_suited = not is_gpu(rows.device) and rows.dtype == torch.float32 and rows.numel() >= FEWEST_NUMBERS
    return _load() if is_suited and torch.get_num_threads() <= MOST_THREADS else None


@cache
def _load() -> ModuleType | None:
    try:
        from kglink.training import kernels
    except (ImportError, RuntimeError) as error:  # Numba may not fit numpy, or have no folder for its cache.
        warn(f"training is slower without Numba's kernels ({error})")
        return None
    return kernels


def is_plain_complex(scorer: Scorer) -> bool:
    """Whether `ComplexQueries` computes what this scorer would."""
    return (
        type(scorer) is Scorer and type(scorer.decoder) is ComplEx and not (scorer.normalize or scorer.query)
    )


class ComplexQueries(torch.autograd.Function):
    """entities [n, dim], relations [r, dim], asked [q, 3] -> queries [q, dim], positives [q], penalties [q].

    A row of `asked` has the given entity, the relation and the answer.
    """

    @staticmethod
    def forward(
        ctx: Any, entities: Tensor, relations: Tensor, asked: Tensor, n3: float, l2: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        queries = entities.new_zeros(len(asked), entities.shape[1])
        made = queries, entities.new_zeros(len(asked)), entities.new_zeros(len(asked))
        ctx.kernels, ctx.weights = _load(), (n3, l2)
        ctx.kernels.complex_forward(*arrays(entities, relations, asked, n3, l2, *made))
        ctx.save_for_backward(entities, relations, asked, queries)
        return made

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None, None, None]:
        entities, relations, asked, queries = ctx.saved_tensors
        found = entities.new_zeros(entities.shape), relations.new_zeros(relations.shape)
        ctx.kernels.complex_backward(
            *arrays(entities, relations, asked, *ctx.weights, queries, *gradients, *found)
        )
        return *found, None, None, None


def arrays(*values: Tensor | float) -> list[Any]:
    """A kernel's arguments. A contiguous tensor shares its memory, so a kernel can write to it."""
    return [
        value.detach().contiguous().numpy() if isinstance(value, Tensor) else np.float32(value)
        for value in values
    ]
