"""All that training changes: the weights, the optimiser and the progress. It is saved and restored as one."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import nn

from kglink.distributed.world import World
from kglink.errors import InputError
from kglink.evaluation.metrics import Metric
from kglink.model.saving import load_weights, save_weights
from kglink.prediction.predictor import LinkPredictor
from kglink.support.files import sync
from kglink.training.arguments import TrainingArguments
from kglink.training.callbacks import Callback
from kglink.training.gradients import Gradients
from kglink.training.optimizer import MakeOptimizer, MakeScheduler, Optimizers
from kglink.training.run.checkpoints import Checkpoints
from kglink.training.run.folder import HISTORY
from kglink.training.run.guard import Guard
from kglink.training.run.optimizer_files import load_optimizers, save_optimizers, trained_by_adagrad
from kglink.training.run.progress import Progress
from kglink.training.setup import make_weights


class State:
    """Starts from the latest checkpoint in `args.output`, or else afresh. Collective, like `save`."""

    def __init__(
        self,
        model: LinkPredictor,
        args: TrainingArguments,
        world: World,
        scaler: Any = None,
        optimizer: MakeOptimizer | None = None,
        scheduler: MakeScheduler | None = None,
        metrics: Sequence[Metric] = (),
        callbacks: Sequence[Callback] = (),
    ) -> None:
        self.model, self.args, self.triples = model, args, model.training_triples
        self.checkpoints = Checkpoints(args.output / "checkpoints", world)
        folder, self.progress, record = self.checkpoints.latest() or (None, Progress(), None)
        self.resumed_from = self.progress.step if folder else None
        self._saved = asdict(self.progress) if folder else None
        if not folder and (args.output / "model").exists():
            raise InputError(
                f"{args.output} holds a finished run without checkpoints; --overwrite replaces it"
            )
        if (limit := [args.epochs, args.max_steps, args.patience]) != self.progress.limit:
            if self.progress.stopped_early:  # Whoever moves the limit wants the run to go on.
                self.progress.stopped_early, self.progress.stale = False, 0
            self.progress.limit = limit

        self.guard = Guard(model, args, world, record, self.is_over)
        self.guard.check_settings(metrics, callbacks)
        released = record is not None and "settings" not in record
        make_weights(model, args, world, resuming=folder is not None, released=released)
        self.guard.check_pretrained()
        self.gradients = Gradients(model)
        by_adagrad = trained_by_adagrad(folder / "optimizer") if folder else None
        self.optimizers = Optimizers(self.gradients, args, scaler, optimizer, by_adagrad)
        if folder:
            load_weights(model.train(), folder, frozen=False)
            load_optimizers(self.optimizers, folder / "optimizer")
        self.scheduler = self.optimizers.scheduler(scheduler, lambda: self.rate_factor, self.progress.step)
        self.guard.check_own(self.optimizers, self.scheduler if scheduler else None)
        self.guard.warn_of_unused()

    @property
    def is_over(self) -> bool:
        progress, args = self.progress, self.args
        if args.max_steps is not None:
            return progress.stopped_early or progress.step >= args.max_steps
        return progress.stopped_early or progress.epoch >= (args.epochs or 0)

    @property
    def share_done(self) -> float | None:
        """None for a stream that is not limited by steps, as its length is unknown."""
        progress, args, triples = self.progress, self.args, self.triples
        if args.max_steps is not None:
            return progress.step / max(args.max_steps, 1)
        return triples and (progress.epoch + progress.position / triples) / (args.epochs or 1)

    @property
    def rate_factor(self) -> float:
        """What warm-up and decay multiply the learning rates of the next step by."""
        done, args = self.share_done or 0.0, self.args
        factors = {"none": 1.0, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}
        decay = factors[args.decay or "none"]
        return decay * min((self.progress.step + 1) / max(args.warmup, 1), 1.0)

    def save(self) -> None:
        def write(folder: Path) -> None:
            save_weights(self.model, folder, frozen=False)
            self.model.world.barrier()  # The main process alone has written the dense weights.
            save_optimizers(self.optimizers, folder / "optimizer")
            if self.model.world.is_main and (history := self.args.output / HISTORY).exists():
                sync(history)  # The steps before a checkpoint are never logged again.

        if self._saved != asdict(self.progress):
            self.checkpoints.save(self.progress, self.guard.record, write)
            self._saved = asdict(self.progress)

    def align_buffers(self) -> None:
        """Before the model is evaluated: take the main process's buffers, which are the ones that are saved.

        Running statistics, as of batch normalisation, follow each process's own shares.
        """
        for tensor in self.model.weights().values():
            if not isinstance(tensor, nn.Parameter):
                self.model.world.copy_from_main(tensor)

    def load_best(self) -> None:
        self.align_buffers()
        if self.progress.best and self.progress.best_step != self.progress.step:
            load_weights(self.model.train(), self.checkpoints.folder / self.progress.best, frozen=False)
        self.model.eval()
