"""Updating the weights: Adagrad for tables and relation vectors, and AdamW or the user's own for the rest."""

import math
from collections.abc import Callable, Collection
from typing import Any, cast

import torch
from torch import Tensor
from torch.distributed.tensor.experimental import implicit_replication
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from kglink.distributed.sharded import Sharded
from kglink.errors import Diverged, InputError
from kglink.model.kernel_loading import arrays
from kglink.training.arguments import TrainingArguments
from kglink.training.compiled import kernels_for
from kglink.training.gradients import Gradients, Reduced

# Adagrad blows any first gradient up to a full step, even one that is only rounding. So a number's sum of
# squares counts as at least this share of its row's mean, which keeps rounding out of the weights.
FLOOR, EPSILON = 1e-2, 1e-8

MakeOptimizer = Callable[[list[dict[str, Any]]], Optimizer]
MakeScheduler = Callable[[Optimizer], LRScheduler]


class Optimizers:
    """`dense` is the torch optimiser: AdamW, or what `make` returns, which then gets all dense weights.

    `by_adagrad` names the dense weights that a resumed run trains by Adagrad, whatever today's rule says.
    """

    def __init__(
        self,
        gradients: Gradients,
        args: TrainingArguments,
        scaler: Any = None,
        make: MakeOptimizer | None = None,
        by_adagrad: Collection[str] | None = None,
    ) -> None:
        self.gradients, self.args, self.scaler, self.is_own = gradients, args, scaler, make is not None
        world, by_part = gradients.world, _by_part(gradients, None if make else by_adagrad)
        relations = {} if make else by_part.pop("relations")
        self.relation_squares = {name: torch.zeros_like(weight) for name, weight in relations.items()}
        shapes = dict.fromkeys(weight.shape[1:] for weight in relations.values())
        self.alike_relations = [[n for n, w in relations.items() if w.shape[1:] == shape] for shape in shapes]
        self.table_squares = {k: Sharded.zeros(t.count, (t.dim,), world) for k, t in gradients.tables.items()}
        by_id = {key: group[0][1].abilities.by_id for key, group in gradients.model.sharing().items()}
        self.table_parts = {key: "tables" if by_id[key] else "words" for key in gradients.tables}
        groups = [{"params": [*named.values()], "part": part} for part, named in by_part.items() if named]
        if make and not groups:
            raise InputError("optimizer: the model has no dense weights to train")
        self.dense = make(groups) if make else _adamw(groups, args)
        if not isinstance(self.dense, Optimizer) or isinstance(self.dense, torch.optim.LBFGS):
            raise InputError("optimizer: must return a torch optimizer that steps without a closure")
        self.first_groups = [dict(group) for group in self.dense.param_groups]
        names = {id(weight): name for name, weight in gradients.weights.items()}
        self.names = [names.get(id(weight)) for group in self.first_groups for weight in group["params"]]
        if None in self.names:
            raise InputError("optimizer: must be made from the groups of weights that it is given")
        # The scaler sees only what an optimiser holds on this process. So this one holds the whole norm.
        self.witness = torch.optim.SGD([torch.zeros((), device=world.device)]) if scaler else None

    @torch.no_grad()
    def step(self, prepared: Optimizer, reduced: Reduced, step: int, factor: float) -> None:
        """`prepared` wraps `dense`, and `factor` is Adagrad's. All processes clip, skip or fail alike."""
        if self.witness:
            (norm,) = self.witness.param_groups[0]["params"]
            norm.grad = torch.full_like(norm, reduced.norm)
            self.scaler.unscale_(self.witness)
        if not (math.isfinite(reduced.norm) and math.isfinite(reduced.loss)):
            if reduced.scale > 1 and math.isfinite(reduced.loss):
                self.scaler.update()  # fp16 overflowed: skip the step, and halve the scale.
                return
            raise Diverged(
                f"step {step}: the loss or its gradient is not finite. Checkpoints are unharmed; "
                "repeat the command with a lower train.learning_rate, a train.clip, or train.precision=fp32."
            )
        if self.args.clip and reduced.norm > self.args.clip:
            self.gradients.multiply(reduced, self.args.clip / reduced.norm)
        if self.names or self.scaler:  # Even with no weights, Accelerate's step takes half a millisecond.
            with implicit_replication():  # Under FSDP, one list may have both sharded and whole gradients.
                prepared.step()
        if step == 1 and not all(map(_is_savable, self.dense.state.items())):
            raise InputError("optimizer: a checkpoint can hold only tensors and numbers, for each weight")
        rates = {part: factor * rate for part, rate in self.args.learning_rate if rate is not None}
        rates.setdefault("words", rates["tables"])
        for key, (slots, gradient) in reduced.rows.items():
            rows, squares = self.gradients.tables[key].rows.local, self.table_squares[key].local
            _adagrad(rows, squares, slots, reduced.unscaled(gradient), rates[self.table_parts[key]])
        for names in self.alike_relations:  # As one matrix, however many pairs there are.
            weights = [self.gradients.weights[name] for name in names]
            sums = [self.relation_squares[name] for name in names]
            rows, squares = torch.cat(weights), torch.cat(sums)
            gradient = reduced.unscaled(torch.cat([cast(Tensor, weight.grad) for weight in weights]))
            _adagrad(rows, squares, torch.arange(len(rows), device=rows.device), gradient, rates["relations"])
            sizes = [len(weight) for weight in weights]
            for own, updated in zip(weights + sums, rows.split(sizes) + squares.split(sizes), strict=True):
                own.copy_(updated)

    def scheduler(self, make: MakeScheduler | None, factor: Callable[[], float], steps: int) -> LRScheduler:
        """The scheduler of `dense` after so many steps: a user's, or one that applies `factor`."""
        # It also steps after a step that fp16 skipped, and after those before a resume.
        self.dense._opt_called = True  # type: ignore[attr-defined]
        if make is None:
            return _Schedule(self, factor)
        if not self.names:
            raise InputError("scheduler: Adagrad trains all of this model's weights; pass an optimizer too")
        scheduler = make(self.dense)
        if not isinstance(scheduler, LRScheduler) or isinstance(scheduler, ReduceLROnPlateau):
            raise InputError("scheduler: must return an LRScheduler that steps without a metric")
        for _ in range(steps):  # A checkpoint holds no pickle, so a resume replays the schedule.
            scheduler.step()
        return scheduler


class _Schedule(LRScheduler):
    """Warm-up and decay. kglink's own rates are read at each step, as a callback may change them."""

    def __init__(self, optimizers: Optimizers, factor: Callable[[], float]) -> None:
        self.args, self.factor = None if optimizers.is_own else optimizers.args, factor
        super().__init__(optimizers.dense)

    def get_lr(self) -> list[Any]:
        rates = dict(self.args.learning_rate) if self.args else {}
        groups = self.optimizer.param_groups
        return [self.factor() * rates.get(group.get("part", ""), group["initial_lr"]) for group in groups]


def _adamw(groups: list[dict[str, Any]], args: TrainingArguments) -> Optimizer:
    groups = [group | {"lr": getattr(args.learning_rate, group["part"])} for group in groups]
    return torch.optim.AdamW(groups or [{"params": []}], eps=1e-6, weight_decay=args.weight_decay, fused=True)


def _is_savable(item: tuple[Any, Any]) -> bool:
    weight, state = item
    kinds = Tensor | int | float | str | None
    return isinstance(weight, Tensor) and all(isinstance(value, kinds) for value in state.values())


def _adagrad(weights: Tensor, squares: Tensor, slots: Tensor, gradient: Tensor, rate: float) -> None:
    """Update only the rows `slots [k]`, by their `gradient [k, dim]`."""
    if kernels := kernels_for(gradient):  # The same, in one pass.
        kernels.adagrad(*arrays(weights, squares, slots, gradient, rate, FLOOR, EPSILON**2))
        return
    sums = squares.index_select(0, slots).addcmul_(gradient, gradient)
    squares.index_copy_(0, slots, sums)
    sums.add_(FLOOR * sums.mean(1, keepdim=True) + EPSILON**2).rsqrt_()
    weights.index_add_(0, slots, sums.mul_(gradient), alpha=-rate)


def _by_part(gradients: Gradients, by_adagrad: Collection[str] | None) -> dict[str, dict[str, Tensor]]:
    """The dense weights by name, under the key of their learning rate."""
    abilities = [encoder.abilities for _, encoder in gradients.model.each_encoder()]
    modules = [module for own in abilities for module in (own.backbone, own.head) if module is not None]
    pretrained = {id(weight) for module in modules for weight in module.parameters()}
    # Adagrad's first steps are large. That suits vectors learned from nothing, not a pretrained cosine.
    decoders = [scorer.decoder for _, scorer in gradients.model.each_scorer() if not scorer.normalize]
    relations = {id(weight) for decoder in decoders for weight in decoder.adagrad_weights()}
    parts: dict[str, dict[str, Tensor]] = {"transformer": {}, "networks": {}, "relations": {}}
    for name, weight in gradients.weights.items():
        is_relations = id(weight) in relations if by_adagrad is None else name in by_adagrad
        part = "relations" if is_relations else "transformer" if id(weight) in pretrained else "networks"
        parts[part][name] = weight
    return parts
