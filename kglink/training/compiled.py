"""Drop-ins that run compiled kernels, for the parts of a step that a CPU would spend on small operations."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from kglink.model.decoders.complex import ComplEx
from kglink.model.kernel_loading import arrays, load_kernels, suited_kernels
from kglink.model.scorer import Scorer

KERNELS = "kglink.training.kernels"


def kernels_for(rows: Tensor) -> ModuleType | None:
    return suited_kernels(KERNELS, rows)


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
        ctx.kernels, ctx.weights = load_kernels(KERNELS), (n3, l2)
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
