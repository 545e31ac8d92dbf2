"""The training loop. Every process runs all of it."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from torch.utils.data import DataLoader

from kglink.batching.batch import Batch
from kglink.batching.collate import Collate
from kglink.batching.sampler import Cursor, Sampler
from kglink.console import note
from kglink.data.graph import Graph
from kglink.distributed import World
from kglink.errors import InputError, Interrupted
from kglink.inference.metrics import Metric
from kglink.inference.predictor import LinkPredictor
from kglink.model.saving import load_weights, save_weights
from kglink.training.arguments import TrainingArguments
from kglink.training.callbacks import Callback
from kglink.training.checkpoints import Checkpoints
from kglink.training.display import Display
from kglink.training.identity import check_same, identity_of
from kglink.training.meter import Meter
from kglink.training.mining import mine, open_mined
from kglink.training.objective import Objective
from kglink.training.optimizer import Optimizer, rate_factor
from kglink.training.progress import Progress
from kglink.training.results import conclude
from kglink.training.run_folder import RunFolder
from kglink.training.setup import fit_model, make_sampler, make_weights, resolved_config
from kglink.training.signals import ignore_signals, stopping_on_signals
from kglink.training.step import Gradients
from kglink.training.tracking import Tracker
from kglink.training.validation import Validation


class Trainer:
    """Trains `model` on `graph`, on the processes that were launched. `config` is recorded with the run."""

    def __init__(
        self,
        model: LinkPredictor,
        graph: Graph,
        args: TrainingArguments | None = None,
        *,
        metrics: Sequence[Metric] = (),
        callbacks: Sequence[Callback] = (),
        config: dict[str, Any] | None = None,
    ) -> None:
        self.model, self.graph, self.metrics, self.callbacks = model, graph, metrics, callbacks
        self.world = World.launched()
        self.args = fit_model(model, graph, args or TrainingArguments(), self.world)
        self.progress = Progress()
        self._config = resolved_config(model, self.args, config)
        self._run = RunFolder(self.args.output, self.world)
        self._checkpoints = Checkpoints(self.args.output / "checkpoints", self.world)
        self._validation = Validation(model, self.args, metrics, self._checkpoints)
        self._identity = identity_of(model, self.args)
        self._asked_to_stop = False
        self._saved: tuple[Any, ...] | None = None

    def train(self) -> dict[str, Any]:
        """Train or resume, and leave the best weights in the model. Returns the content of `metrics.json`."""
        with self._run.claimed(), stopping_on_signals(self.world):
            resumed_from = self._start()
            progress, finished = self.progress, self._run.finished_metrics()
            if finished and self._is_over() and finished["train"]["steps"] == progress.step:
                note(f"{self._run.path} is finished. Raise train.epochs to extend it, or use --overwrite.")
                self._load_best()
                self.model.records = self.model.saved_records(self._run.path)
                return finished
            self._run.start(self._config, progress.step - (progress.pending is not None))
            if not self._is_over():
                self._validation.rehearse()
            self._tracker = Tracker(
                self.world.accelerator, self.args.wandb, self._run.path, self._config, resumed_from
            )
            with closing(self._tracker), Display() as self._display:
                try:
                    self._loop()
                except Interrupted:
                    self._save()
                    raise Interrupted(
                        f"stopped and saved at step {progress.step}. The same command resumes."
                    ) from None
                self._save()
                self._display.busy("evaluating and saving the best model")
                self._load_best()
                facts = {"processes": self.world.size, "steps": progress.step, "triples": progress.triples}
                facts |= {
                    "seconds": progress.seconds,
                    "resumed_from": resumed_from,
                    "best_step": progress.best_step,
                }  # type: ignore[dict-item]
                metrics = conclude(
                    self.model, self.args, self.metrics, self._run, self._tracker, self._config, facts
                )
        self._call("on_end", metrics)
        return metrics

    def stop(self) -> None:
        """From a callback, on any process: end training with this step, as early stopping would."""
        self._asked_to_stop = True

    def _loop(self) -> None:
        progress, args = self.progress, self.args
        gradients = Gradients(
            self.model, Objective(self.model.precision, args.n3 or 0, args.l2), args.accumulation, args.seed
        )
        sampler = make_sampler(self.model, args)
        loader: DataLoader[Any] = DataLoader(
            sampler,
            batch_size=None,
            collate_fn=Collate(self.graph, gradients.inputs()),  # type: ignore[arg-type]
            num_workers=args.workers or 0,
            worker_init_fn=ignore_signals,
            pin_memory=self.world.device.type == "cuda",
        )
        meter = Meter(self.model, sampler)
        self._call("on_start")
        self._log_pending()
        while not self._is_over():
            self._mine(sampler)
            sampler.cursor = before = Cursor(progress.epoch, progress.position)
            for batch in meter.batches(loader):
                self._step(batch, gradients, meter)
                self._log_pending()
                if progress.step % args.checkpoint_every == 0:
                    self._save()
                if self._is_over() or self._is_mining_due():
                    break
            if before == Cursor(progress.epoch, progress.position):
                raise InputError(
                    f"epoch {progress.epoch + 1} has no triples: a stream is empty or can be read only once"
                )

    def _step(self, batch: Batch, gradients: Gradients, meter: Meter) -> None:
        progress, optimizer = self.progress, self._optimizer
        step, epoch = progress.step + 1, progress.epoch + 1
        factor = rate_factor(self.args, step, self._share_done() or 0.0)
        if not self.model.training:
            self.model.train()
        loss, losses = gradients.compute(batch, step, optimizer.loss_scale)
        reduced = optimizer.reduce(loss)
        optimizer.update(reduced, step, factor)

        progress.step, progress.epoch, progress.position = step, batch.next.epoch, batch.next.position
        progress.triples += sum(batch.totals.values())
        progress.seconds += meter.end_step()
        self._call("on_step")
        if step % self.args.log_every == 0 or self._is_over() or self._validation.is_due(progress, False):
            record = {
                "step": step,
                "epoch": epoch,
                "loss": reduced.loss,
                "gradient_norm": _finite(reduced.norm),
            }
            progress.pending = record | {"learning_rate_factor": factor} | meter.record(losses)
        if reduced.stop:
            raise Interrupted

    def _log_pending(self) -> None:
        """Validate the last step if that is due, and log it. If a signal cuts this short, a resume repeats it."""
        progress = self.progress
        if (record := progress.pending) is None:
            return
        if self._validation.is_due(progress, self._is_over()):
            self._display.busy("validating")
            record["valid"] = self._validation.run(progress)
        progress.pending = None
        self._run.log(record)
        self._tracker.log(progress.step, record)
        self._display.show(record, self._share_done())
        self._call("on_log", record)

    def _is_mining_due(self) -> bool:
        progress, every = self.progress, self.args.mining.every
        if not self.args.negatives.hard or progress.mined_at == progress.step:
            return False
        return progress.mined is None or (progress.step % every == 0 if every else progress.position == 0)

    def _mine(self, sampler: Sampler) -> None:
        progress, settings = self.progress, self.args.mining
        if self._is_mining_due():
            self._display.busy("mining hard negatives")
            depth = max(settings.depth or 0, self.args.negatives.hard)
            with self.model.eval().catalogue() as catalogue:
                name = self._checkpoints.publish(
                    "mined", progress.step, partial(mine, catalogue, depth=depth, skip=settings.skip)
                )
            self._checkpoints.drop(progress.mined)
            progress.mined, progress.mined_at = name, progress.step
        if progress.mined:
            sampler.mined = open_mined(self.graph, self._checkpoints.folder / progress.mined)

    def _share_done(self) -> float | None:
        """None for a stream that is not limited by steps, as its length is unknown."""
        progress, args = self.progress, self.args
        if args.max_steps is not None:
            return progress.step / max(args.max_steps, 1)
        if (triples := self.model.training_triples) is None:
            return None
        return (progress.epoch + progress.position / triples) / (args.epochs or 1)

    def _is_over(self) -> bool:
        progress, args = self.progress, self.args
        at_limit = (
            progress.epoch >= (args.epochs or 0)
            if args.max_steps is None
            else progress.step >= args.max_steps
        )
        return at_limit or progress.stopped_early

    def _call(self, hook: str, *arguments: Any) -> None:
        for callback in self.callbacks:
            getattr(callback, hook)(self, *arguments)
        if self.callbacks and self.world.any(self._asked_to_stop):
            self.progress.stopped_early = True

    def _start(self) -> int | None:
        """Make the weights, or load the latest checkpoint and return its step."""
        if self.args.overwrite:
            self._run.clear()
        latest = self._checkpoints.latest()
        if latest:
            check_same(self._run.path, latest[2], self._identity)
        elif self._run.metrics.exists() or (self._run.path / "model").exists():
            raise InputError(
                f"{self._run.path} holds a finished run without checkpoints. To replace it, use --overwrite."
            )
        make_weights(self.model, self.args, self.world, resuming=latest is not None)
        self._optimizer = Optimizer(self.model, self.args)
        if latest:
            folder, self.progress, _ = latest
            load_weights(self.model.train(), folder, frozen=False)
            self._optimizer.load(folder / "optimizer")
            self._saved = self._state()
            note(f"resuming {self._run.path} from step {self.progress.step}")
        if (limit := [self.args.epochs, self.args.max_steps, self.args.patience]) != self.progress.limit:
            if self.progress.stopped_early:
                self.progress.stopped_early, self.progress.stale = False, 0
            self.progress.limit = limit
        return self.progress.step if latest else None

    def _state(self) -> tuple[Any, ...]:
        return self.progress.step, self.progress.pending is None, self.progress.mined

    def _save(self) -> None:
        def write(folder: Path) -> None:
            save_weights(self.model, folder, frozen=False)
            self._optimizer.save(folder / "optimizer")

        if self._saved != self._state():
            self._checkpoints.save(self.progress, self._identity, write)
            self._saved = self._state()

    def _load_best(self) -> None:
        if self.progress.best and self.progress.best_step != self.progress.step:
            load_weights(self.model.train(), self._checkpoints.folder / self.progress.best, frozen=False)
        self.model.eval()


def _finite(value: float) -> float | None:
    return value if value < float("inf") else None
