"""The training loop. Every process runs all of it."""

import math
import sys
from collections.abc import Callable
from typing import Any

from torch.utils.data import DataLoader

from kglink.batching.prefetch import prefetched
from kglink.batching.sampler import Cursor
from kglink.distributed.signals import ignore_signals, started_safely
from kglink.errors import InputError, Interrupted
from kglink.training.mining import Miner
from kglink.training.objective import Objective
from kglink.training.optimizer import rate_factor
from kglink.training.reporting.display import Display
from kglink.training.reporting.meter import Meter
from kglink.training.routing import RoutedBatch
from kglink.training.run.state import State
from kglink.training.setup import make_sampler
from kglink.training.step import Gradients
from kglink.training.validation import Validation


class Loop:
    """Takes `state` to the end of training. `on_step` follows each step, and `on_log` gets each record."""

    def __init__(
        self,
        state: State,
        validation: Validation,
        display: Display,
        on_step: Callable[[], None],
        on_log: Callable[[dict[str, Any]], None],
    ) -> None:
        model, args = state.model, state.args
        self.state, self.validation, self.display = state, validation, display
        self.on_step, self.on_log = on_step, on_log
        objective = Objective(model.precision, args.n3 or 0, args.l2)
        self.gradients = Gradients(model, objective, args.accumulation, args.seed)
        self.sampler = make_sampler(model, args)
        self.miner, self.meter = Miner(state), Meter(model, self.sampler)
        # Not prepared by Accelerate, which would shard the sampler's shares a second time.
        self.loader: DataLoader[Any] = DataLoader(
            self.sampler,
            batch_size=None,
            collate_fn=self.gradients.collate(),  # type: ignore[arg-type]
            num_workers=args.workers or 0,
            worker_init_fn=ignore_signals,
            # Forked workers share the mapped files. Python 3.14's default would pickle a copy for each.
            multiprocessing_context="fork" if args.workers and sys.platform == "linux" else None,
            pin_memory=model.world.device.type == "cuda",
        )

    def run(self) -> None:
        state, progress = self.state, self.state.progress
        self._validate_and_log()
        while not state.is_over:
            if self.miner.is_due:
                self.display.busy("mining hard negatives")
                self.miner.mine()
            self.sampler.mined = self.miner.lists()
            self.sampler.cursor = start = Cursor(progress.epoch, progress.position)
            batches = prefetched(started_safely(self.loader), state.model.world.device)
            for host, batch in self.meter.batches(batches):
                self._step(host, batch)
                self._validate_and_log()
                if progress.step % state.args.checkpoint_every == 0:
                    state.save()
                if state.is_over or self.miner.is_due:
                    break
            if start == Cursor(progress.epoch, progress.position):
                raise InputError(f"epoch {start.epoch + 1} has no triples: a stream is empty, or was used up")

    def _step(self, host: RoutedBatch, batch: RoutedBatch) -> None:
        state, progress, optimizer = self.state, self.state.progress, self.state.optimizer
        step, epoch = progress.step + 1, progress.epoch + 1
        factor = rate_factor(state.args, step, state.share_done or 0.0)
        if not state.model.training:
            state.model.train()

        loss, losses = self.gradients.compute(host, batch, step, optimizer.loss_scale)
        reduced = optimizer.reduce(loss)
        optimizer.update(reduced, step, factor)

        progress.step, progress.epoch, progress.position = step, batch.next.epoch, batch.next.position
        progress.triples += sum(batch.totals.values())
        progress.seconds += self.meter.end_step()
        self.on_step()
        if step % state.args.log_every == 0 or state.is_over or self.validation.is_due:
            progress.pending = {
                "step": step,
                "epoch": epoch,
                "loss": reduced.loss,
                "gradient_norm": reduced.norm if math.isfinite(reduced.norm) else None,
                "learning_rate_factor": factor,
                **self.meter.record(losses),
            }
        if reduced.stop:
            raise Interrupted

    def _validate_and_log(self) -> None:
        """Finish the last step's record, if it has one. If a signal cuts this short, a resume repeats it."""
        if (record := self.state.progress.pending) is None:
            return
        if self.validation.is_due:
            self.display.busy("validating")
            record["valid"] = self.validation.run()
        self.state.progress.pending = None
        self.display.show(record, self.state.share_done)
        self.on_log(record)
