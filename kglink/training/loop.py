"""The training loop. Every process runs all of it, on its own share of each step.

Accelerate runs the step: DDP or FSDP, mixed precision, the backward pass, the optimiser and the scheduler.
Three things stay outside of it. The sampler has sharded the batches already, and `prepare` would shard them
again. Tables of id vectors are sharded by row, so only the rows that a step touches travel and change. And
the decoders, which score triples, have their gradients too early for DDP to keep its collectives in order.
"""

import math
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader

from kglink.batching.batch import Batch
from kglink.batching.passes import Passes
from kglink.batching.prefetch import prefetched
from kglink.batching.sampler import Cursor
from kglink.distributed.devices import tf32
from kglink.distributed.signals import ignore_signals, started_safely
from kglink.errors import InputError, Interrupted
from kglink.model.calls import own_random_state
from kglink.training.accumulation import accumulate
from kglink.training.gradients import Reduced, shown_to_ddp, unprepare
from kglink.training.mining import Miner, read_lists
from kglink.training.objective import Objective, QueryLosses
from kglink.training.reporting.display import Display
from kglink.training.reporting.meter import Meter
from kglink.training.run.state import State
from kglink.training.setup import make_sampler
from kglink.training.validation import Validation


@dataclass
class Loop:
    """Takes `state` (the model, the optimisers and the progress) to the end of training."""

    state: State
    validation: Validation
    display: Display
    on_step: Callable[[], None]
    on_log: Callable[[dict[str, Any]], None]

    def __post_init__(self) -> None:
        self.sampler = make_sampler(self.state.model, self.state.args)
        self.miner, self.meter = Miner(self.state), Meter(self.state.model, self.sampler)
        self.state.model.world.barrier()  # A machine may have had to prepare inputs that another had cached.

    def run(self, accelerator: Accelerator) -> None:
        state, args, gradients = self.state, self.state.args, self.state.gradients
        objective, device = Objective(state.model, args.n3 or 0, args.l2), state.model.world.device
        with self._prepared(accelerator) as (model, optimizer, scheduler), closing(self._plan()) as batches:
            # Plan: the sampler picks this process's triples, and the collate attaches their entities.
            for batch in batches:
                gradients.zero()
                # `forward` seeds dropout, and the caller's seed stays. Ranking needs more bits than TF32 has.
                with own_random_state(device), tf32(device):
                    if args.accumulation == 1:
                        # Forward: fetch table rows and encode our entities, get the candidates that the other
                        # processes have encoded, and score our triples against all candidates.
                        with accelerator.autocast():
                            encoded = model(batch)
                        vectors, candidates = objective.exchange(batch, encoded)
                        loss, details = objective.loss(batch, vectors, candidates)
                        # Backward: the processes' losses add up to the step's mean, but their gradients are
                        # averaged, so multiply by their number. DDP reduces while this pass still runs.
                        accelerator.backward(loss * accelerator.num_processes)
                    else:  # The same step and the same gradients, in micro-batches that need less memory.
                        loss, details = accumulate(accelerator, model, objective, batch, args.accumulation)

                # Update: average what DDP does not hold, and clip. Then `optimizer` steps the dense weights,
                # and Adagrad the table rows.
                reduced = gradients.reduce(loss.detach(), accelerator.scaler)
                state.optimizers.step(optimizer, reduced, state.progress.step + 1, state.rate_factor)
                self._after_step(batch, reduced, details)
                scheduler.step()

    @contextmanager
    def _prepared(self, accelerator: Accelerator) -> Iterator[tuple[Any, Any, Any]]:
        model, optimizer, scheduler = self.state.model, self.state.optimizers.dense, self.state.scheduler
        try:
            if weights := self.state.gradients.of_ddp:
                with shown_to_ddp(model, weights):
                    prepared = accelerator.prepare(model, optimizer, scheduler)
            else:  # DDP would hold nothing: the encoders are tables, or were prepared for FSDP when placed.
                prepared = model, accelerator.prepare_optimizer(optimizer), accelerator.prepare(scheduler)
            yield prepared
        finally:
            unprepare(model)

    def _plan(self) -> Generator[Batch, None, None]:
        """This process's batch of each step that is left, on its device. Every process gets equally many."""
        state, progress, workers = self.state, self.state.progress, self.state.args.workers or 0
        device = state.model.world.device
        passes = Passes(self.sampler, partial(read_lists, state.model.graph, state.checkpoints.folder))
        loader: DataLoader[Any] = DataLoader(
            passes,
            batch_size=None,  # The sampler yields whole steps.
            collate_fn=state.model.collate(),  # type: ignore[arg-type]
            num_workers=workers,
            persistent_workers=workers > 0,
            worker_init_fn=ignore_signals,  # With `started_safely`: workers outlive a request to stop.
            # Forked workers share the mapped files. Python 3.14's default would pickle a copy for each.
            multiprocessing_context="fork" if workers and sys.platform == "linux" else None,
            pin_memory=device.type == "cuda",
            generator=torch.Generator(),  # Or each epoch would draw from the caller's random state.
        )
        self._validate_and_log()
        while not state.is_over:
            if self.miner.is_due:
                self.display.busy("mining hard negatives")
                self.miner.mine()
            # One pass over the loader goes from where the run stands to the end of the epoch.
            start = Cursor(progress.epoch, progress.position)
            passes.start_at(start, progress.step, progress.mined)
            self.miner.lists()  # After a resume this may fill the cache, which no worker should have to do.
            with closing(prefetched(started_safely(loader), device)) as batches:
                for batch in self.meter.batches(batches):
                    if not state.model.training:
                        state.model.train()
                    yield batch
                    if state.is_over or self.miner.is_due:
                        break
            if start == Cursor(progress.epoch, progress.position):
                raise InputError(f"epoch {start.epoch + 1} has no triples: a stream is empty, or was used up")

    def _after_step(self, batch: Batch, reduced: Reduced, details: list[QueryLosses]) -> None:
        """Count the step. Then call back, log, validate and save, as far as each is due."""
        state, progress = self.state, self.state.progress
        record: dict[str, Any] = {
            "step": progress.step + 1,
            "epoch": progress.epoch + 1,
            "loss": reduced.loss,
        }
        record["gradient_norm"] = reduced.norm if math.isfinite(reduced.norm) else None
        record["learning_rate_factor"] = state.rate_factor
        progress.advance(batch)
        progress.seconds += self.meter.end_step()
        self.on_step()
        if progress.step % state.args.log_every == 0 or state.is_over or self.validation.is_due:
            progress.pending = record | self.meter.record(details)  # To be logged once it is validated.
        if reduced.stop:  # Some process got a signal.
            raise Interrupted
        self._validate_and_log()
        if progress.step % state.args.checkpoint_every == 0:
            state.save()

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
