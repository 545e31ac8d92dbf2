"""Who averages which gradients over the processes, and the one norm of them all.

DDP does it for the encoders' dense weights, while the backward pass runs, and FSDP for those that it shards.
A table's rows go to the process that owns them. The rest, mostly the decoders, are reduced here: their
gradients come before the exchange of the candidates' gradients, and DDP's collectives must come after it.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from kglink.model.fsdp import is_sharded, local_part
from kglink.model.link_model import LinkModel

LONGEST_DOT = 1 << 30  # CUDA refuses a dot product of 2^31 numbers.


@dataclass(frozen=True)
class Reduced:
    """What all processes know of a step. `rows` has each table's touched slots here, and their gradients.

    In fp16 the gradients are still multiplied by `scale`. The `norm` is not.
    """

    loss: float
    norm: float
    scale: float
    stop: bool
    rows: dict[str, tuple[Tensor, Tensor]]

    def unscaled(self, gradient: Tensor) -> Tensor:
        return gradient if self.scale == 1 else gradient / self.scale


class Gradients:
    def __init__(self, model: LinkModel) -> None:
        self.model, self.world, self.tables = model, model.world, model.tables()
        self.weights = {name: weight for name, weight in model.weights().items() if weight.requires_grad}
        kept: list[nn.Module] = [scorer for _, scorer in model.each_scorer()]
        kept += [encoder for _, encoder in model.each_encoder() if any(map(_defeats_ddp, encoder.modules()))]
        kept += [model] if self.world.uses_fsdp else []  # The collectives of DDP would collide with FSDP's.
        kept_ids = {id(weight) for module in kept for weight in module.parameters()}
        self.sharded = [weight for weight in self.weights.values() if is_sharded(weight)]
        whole = [weight for weight in self.weights.values() if not is_sharded(weight)]
        self.own = [weight for weight in whole if id(weight) in kept_ids]
        self.of_ddp = [weight for weight in whole if id(weight) not in kept_ids]
        # One all-reduce takes our own gradients, the loss, a part of the norm and the request to stop.
        sizes = [weight.numel() for weight in self.own]
        self.buffer = torch.zeros(sum(sizes) + 3, device=self.world.device)
        self.parts = self.buffer[:-3].split(sizes)

    def zero(self) -> None:
        """Give every weight a gradient of zeros, whatever a callback did to it.

        An optimiser skips a weight without one, and which are unused depends on the number of processes.
        """
        self.buffer.zero_()
        for weight, part in zip(self.own, self.parts, strict=False):
            weight.grad = part.view_as(weight)
        for weight in self.of_ddp + self.sharded:
            weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad.zero_()
        for table in self.tables.values():
            table.fetched.clear()

    def reduce(self, loss: Tensor, scaler: Any = None) -> Reduced:
        """After the backward pass, finish the averaging, and sum the loss. Collective."""
        rows = {key: table.take_gradient() for key, table in self.tables.items()}
        for gradient in [self.buffer, *(rows for _, rows in rows.values())] if self.world.size > 1 else ():
            gradient.div_(self.world.size)
        self.buffer[-3] = loss
        self.buffer[-2] = self._squares([*(rows for _, rows in rows.values()), *_grads(self.sharded)])
        self.buffer[-1].fill_(self.world.stop_requested)  # Assigning would copy, and wait for a GPU.
        self.world.sum_in_place(self.buffer)
        whole = self._squares([self.buffer[:-3], *_grads(self.of_ddp)])
        total, sharded_squares, stop, whole_squares = torch.cat([self.buffer[-3:], whole[None]]).tolist()
        scale = scaler.get_scale() if scaler else 1.0
        return Reduced(total, math.sqrt(sharded_squares + whole_squares) / scale, scale, bool(stop), rows)

    def multiply(self, reduced: Reduced, factor: float) -> None:
        for gradient in [*_grads(self.weights.values()), *(rows for _, rows in reduced.rows.values())]:
            gradient.mul_(factor)

    def _squares(self, tensors: list[Tensor]) -> Tensor:
        parts = [part @ part for tensor in tensors for part in tensor.flatten().split(LONGEST_DOT)]
        return torch.stack([self.buffer.new_zeros(()), *parts]).sum()


def _grads(weights: Any) -> list[Tensor]:
    return [local_part(weight.grad) for weight in weights]


def _defeats_ddp(module: nn.Module) -> bool:
    """NCCL cannot reduce sparse gradients, and reentrant checkpointing hides weights from DDP."""
    names = getattr(getattr(type(module).forward, "__code__", None), "co_names", ())
    return vars(module).get("sparse") is True or not {"checkpoint", "checkpoint_sequential"}.isdisjoint(names)


@contextmanager
def shown_to_ddp(model: LinkModel, weights: list[Tensor]) -> Iterator[None]:
    """While DDP wraps the model, it sees just these weights, even any that a callback has frozen for now.

    It sees no buffers: a process's running statistics follow its own shares until the model is evaluated.
    """
    own, trained = set(map(id, weights)), [weight.requires_grad for weight in weights]
    named = [*model.named_parameters(remove_duplicate=False), *model.named_buffers(remove_duplicate=False)]
    vars(model)["_ddp_params_and_buffers_to_ignore"] = [name for name, each in named if id(each) not in own]
    model.ddp_weights = sorted((weight.requires_grad_() for weight in weights), key=Tensor.numel)
    # Without one weight that is never used, DDP warns that it need not look for any.
    model.unused = nn.Parameter(weights[0].new_zeros(1))
    try:
        yield
    finally:
        del model.unused, model._ddp_params_and_buffers_to_ignore
        for weight, was_trained in zip(weights, trained, strict=True):
            weight.requires_grad_(was_trained)


def unprepare(model: LinkModel) -> None:
    """Undo what `prepare` and training did to the model itself, so that it can be trained again."""
    model.ddp_weights = []
    model.zero_grad()
    for name in ("forward", "_original_forward", "_is_accelerate_prepared"):
        vars(model).pop(name, None)
