"""Reducing a step's gradients over the processes, and updating the weights."""

import math
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from kglink.distributed.sharded import Sharded, load_tensors, save_tensors
from kglink.errors import KglinkError
from kglink.model.encoders.text.transformer import Transformer
from kglink.model.fsdp import attach_gradients, gathered, is_sharded, shard_like
from kglink.model.link_model import LinkModel
from kglink.training.arguments import TrainingArguments

SCALE_GROWTH_STEPS = 1000
LONGEST_DOT = 1 << 30  # CUDA refuses a dot product of 2^31 numbers.
# Adagrad blows any first gradient up to a full step, even one that is only rounding. So a number's sum of
# squares counts as at least this share of its row's mean, which keeps rounding out of the weights.
FLOOR, EPSILON = 1e-2, 1e-8


@dataclass(frozen=True)
class Reduced:
    """What all processes know of a step. `rows` has each table's touched slots here, and their gradients."""

    loss: float
    norm: float
    stop: bool
    rows: dict[str, tuple[Tensor, Tensor]]


class Optimizer:
    """Adagrad for tables and relation vectors, and AdamW for the rest.

    All dense gradients are views of one buffer, which is reduced once. A weight that a process did not use
    adds zeros, and one that two types share is in it once. The loss, the tables' share of the gradient's
    norm and the request to stop ride in the same buffer. FSDP sums the gradients of the weights that it
    shards, so those have a buffer of their own, `shards`, and count in the norm as the tables do.
    """

    def __init__(self, model: LinkModel, args: TrainingArguments) -> None:
        self.world, self.args, self.tables = model.world, args, model.tables()
        self.weights = {name: weight for name, weight in model.weights().items() if weight.requires_grad}
        self.shards = attach_gradients(self.weights.values(), self.world.device)
        whole = [weight for weight in self.weights.values() if not is_sharded(weight)]
        sizes = [weight.numel() for weight in whole]
        self.buffer = torch.zeros(sum(sizes) + 3, device=self.world.device)
        for weight, gradient in zip(whole, self.buffer[:-3].split(sizes), strict=True):
            weight.grad = gradient.view_as(weight)

        parts = _parts(model)
        by_part: dict[str, dict[str, Tensor]] = {"relations": {}, "networks": {}, "transformer": {}}
        for name, weight in self.weights.items():
            by_part[parts.get(id(weight), "networks")][name] = weight
        self.relations = by_part.pop("relations")
        self.relation_squares = {name: torch.zeros_like(w) for name, w in self.relations.items()}
        self.table_squares = {
            key: Sharded.zeros(t.count, (t.dim,), self.world) for key, t in self.tables.items()
        }
        groups = [{"params": list(named.values()), "part": part} for part, named in by_part.items() if named]
        self.adam_names = [name for named in by_part.values() for name in named]
        self.adam = (
            torch.optim.AdamW(groups, eps=1e-6, weight_decay=args.weight_decay, fused=True)
            if groups
            else None
        )
        self.loss_scale = 2.0**14 if args.precision == "fp16" else 1.0

    def reduce(self, loss: Tensor) -> Reduced:
        """Sum the gradients over the processes. Collective."""
        rows = {key: table.take_gradient() for key, table in self.tables.items()}
        self.buffer[-3] = loss
        self.buffer[-2] = sum(_sum_of_squares(gradient) for _, gradient in rows.values())
        self.buffer[-2] += _sum_of_squares(self.shards)
        self.buffer[-1] = self.world.stop_requested
        self.world.sum_in_place(self.buffer)
        dense = _sum_of_squares(self.buffer[:-3])
        total, squares, stop, dense_squares = torch.cat([self.buffer[-3:], dense[None]]).tolist()
        return Reduced(total, math.sqrt(squares + dense_squares) / self.loss_scale, bool(stop), rows)

    @torch.no_grad()
    def update(self, reduced: Reduced, step: int, factor: float) -> None:
        """Take the step at `factor` times the learning rates. All processes clip, skip or fail together."""
        if math.isfinite(reduced.norm) and math.isfinite(reduced.loss):
            self._apply(reduced, factor)
            if self.args.precision == "fp16" and step % SCALE_GROWTH_STEPS == 0:
                self.loss_scale *= 2
        elif self.loss_scale > 1 and math.isfinite(reduced.loss):
            self.loss_scale /= 2  # fp16 overflowed.
        else:
            raise KglinkError(
                f"step {step}: the loss or its gradient is not finite. Checkpoints are unharmed; "
                "repeat the command with a lower train.learning_rate, a train.clip, or train.precision=fp32."
            )
        self.buffer.zero_()
        self.shards.zero_()

    def _apply(self, reduced: Reduced, factor: float) -> None:
        rates = {part: factor * rate for part, rate in self.args.learning_rate}
        shrink = min((self.args.clip or math.inf) / (reduced.norm + 1e-12), 1.0) / self.loss_scale
        if shrink != 1:
            for gradient in [self.buffer, self.shards, *(gradient for _, gradient in reduced.rows.values())]:
                gradient.mul_(shrink)
        for key, (slots, gradient) in reduced.rows.items():
            rows, squares = self.tables[key].rows.local, self.table_squares[key].local
            _adagrad(rows, squares, slots, gradient, rates["tables"])
        for name, weight in self.relations.items():
            assert weight.grad is not None
            slots = torch.arange(len(weight), device=weight.device)
            _adagrad(weight, self.relation_squares[name], slots, weight.grad, rates["relations"])
        if self.adam:
            for group in self.adam.param_groups:
                group["lr"] = rates[group["part"]]
            self.adam.step()

    def save(self, folder: Path) -> None:
        """Collective."""
        folder.mkdir(exist_ok=True)
        tensors = {f"squares/{name}": squares for name, squares in self.relation_squares.items()}
        for number, state in self.adam.state_dict()["state"].items() if self.adam else ():
            tensors |= {f"{key}/{self.adam_names[number]}": value for key, value in state.items()}
        tensors = gathered(tensors, self.world)
        if self.world.is_main:
            save_tensors(
                tensors | {"loss_scale/": torch.tensor(self.loss_scale)}, folder / "dense.safetensors"
            )
        for number, squares in enumerate(self.table_squares.values()):
            squares.save(folder, str(number))

    def load(self, folder: Path) -> None:
        states: dict[str, dict[str, Tensor]] = {}
        for full_name, tensor in load_tensors(folder / "dense.safetensors").items():
            key, _, name = full_name.partition("/")
            states.setdefault(name, {})[key] = shard_like(tensor, self.weights.get(name)).clone()
        for name, squares in self.relation_squares.items():
            squares.copy_(states[name]["squares"])
        if self.adam:
            state = {number: states[name] for number, name in enumerate(self.adam_names) if name in states}
            self.adam.load_state_dict(self.adam.state_dict() | {"state": state})
        # A run in another precision has saved a scale of 1, at which fp16 would lose the small gradients.
        if self.args.precision == "fp16" and (scale := float(states[""]["loss_scale"])) != 1:
            self.loss_scale = scale
        for number, table_squares in enumerate(self.table_squares.values()):
            table_squares.load(folder, str(number))


def _sum_of_squares(numbers: Tensor) -> Tensor:
    return torch.stack([part @ part for part in numbers.flatten().split(LONGEST_DOT)]).sum()


def _adagrad(weights: Tensor, squares: Tensor, slots: Tensor, gradient: Tensor, rate: float) -> None:
    """Update only the rows `slots [k]`, by their `gradient [k, dim]`."""
    sums = squares.index_select(0, slots).addcmul_(gradient, gradient)
    squares.index_copy_(0, slots, sums)
    sums.add_(FLOOR * sums.mean(1, keepdim=True) + EPSILON**2).rsqrt_()
    weights.index_add_(0, slots, sums.mul_(gradient), alpha=-rate)


def _parts(model: LinkModel) -> dict[int, str]:
    """Which learning rate the parameters have that are not `networks`, by their `id`."""
    parts: dict[int, str] = {}
    for _, encoder in model.each_encoder():
        if isinstance(encoder, Transformer):
            parts |= {id(weight): "transformer" for weight in encoder.backbone.parameters()}
    for _, scorer in model.each_scorer():
        # Adagrad's first steps are large. That suits vectors learned from nothing, not a pretrained cosine.
        own: list[nn.Parameter] = list(scorer.decoder.parameters())
        if (
            not scorer.normalize
            and len(own) == 1
            and own[0].dim() == 2
            and hasattr(scorer.decoder, "relations")
        ):
            parts[id(own[0])] = "relations"
    return parts


def rate_factor(args: TrainingArguments, step: int, done: float) -> float:
    """The factor of warm-up and decay for a step, counted from 1, before which a share `done` is done."""
    decay = {"none": 1.0, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}[args.decay]
    return decay * min(step / max(args.warmup, 1), 1.0)
