"""A run from start to end: claim its folder, start or resume, loop, and report."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

from accelerate import Accelerator

from kglink.data.graph import Graph
from kglink.distributed.accelerator import accelerator_for
from kglink.distributed.signals import stopping_on_signals
from kglink.distributed.world import World
from kglink.errors import InputError, Interrupted
from kglink.evaluation.metrics import Metric
from kglink.model.saving import load_weights
from kglink.prediction.predictor import LinkPredictor
from kglink.ranking.evidence.kinds import chosen_sources
from kglink.support.console import note, warn
from kglink.training.arguments import TrainingArguments
from kglink.training.callbacks import Callback
from kglink.training.loop import Loop
from kglink.training.optimizer import MakeOptimizer, MakeScheduler
from kglink.training.preflight.memory_estimate import check_fits, estimate
from kglink.training.preflight.obstacles import obstacles
from kglink.training.reporting.display import Display
from kglink.training.reporting.trackers import Tracker
from kglink.training.run.automatic import Automatic
from kglink.training.run.folder import RunFolder
from kglink.training.run.kept_splits import graph_to_train_on
from kglink.training.run.results import conclude, finished_metrics
from kglink.training.run.state import State
from kglink.training.setup import fit_model, resolved_config
from kglink.training.validation import Validation


class Trainer:
    """Trains `model` on `graph`, on the processes that were launched. `config` is recorded with the run.

    The weights are made when training starts, so an `optimizer` and a `scheduler` of your own are functions.
    `optimizer(groups)` gets all dense weights as torch's parameter groups, each with a `part` of
    `transformer`, `networks` or `relations`. `scheduler(optimizer)` replaces warm-up and decay for the
    weights that the optimiser holds, and steps once a step. Tables are always trained by Adagrad.
    """

    _state: State

    def __init__(
        self,
        model: LinkPredictor,
        graph: Graph,
        args: TrainingArguments | None = None,
        *,
        metrics: Sequence[Metric] = (),
        callbacks: Sequence[Callback] = (),
        config: dict[str, Any] | None = None,
        optimizer: MakeOptimizer | None = None,
        scheduler: MakeScheduler | None = None,
    ) -> None:
        for name, make, given in (("optimizer", optimizer, "groups"), ("scheduler", scheduler, "optimizer")):
            if make is not None and not callable(make):
                raise InputError(f"{name}: give a function: lambda {given}: {type(make).__name__}({given})")
        self.model, self.metrics, self.callbacks = model, metrics, callbacks
        self.world, args = World.launched(), args or TrainingArguments()
        self._automatic = Automatic(None if args.overwrite else args.output)
        self.graph = graph = graph_to_train_on(graph, args, self._automatic.is_resumed)
        self.args, self._precision_by = fit_model(model, graph, args, self.world, self._automatic)
        self._evidence = chosen_sources(self.args.rerank.evidence, graph) if self.args.rerank else []
        check_fits(estimate(model, self.args, self.world.size), self.world)
        self._config, self._run = config, RunFolder(self.args.output, self.world)
        self._own, self._asked_to_stop = (optimizer, scheduler), False

    @property
    def step(self) -> int:
        """The number of steps taken, for callbacks."""
        return self._state.progress.step

    def stop(self) -> None:
        """From a callback, on any process: end training with this step, as early stopping would."""
        self._asked_to_stop = True

    def train(self) -> dict[str, Any]:
        """Train or resume, and leave the best weights in the model. Returns the content of `metrics.json`."""
        run, self._asked_to_stop = self._run, False
        self._any_callbacks = self.world.any(bool(self.callbacks))  # Some processes may have none.
        accelerating = accelerator_for(self.world, self.model.precision)
        with run.claimed(), stopping_on_signals(self.world), accelerating as accelerator:
            if self.args.overwrite:
                run.clear()
            own = (*self._own, self.metrics, self.callbacks)
            self._state = State(self.model, self.args, self.world, accelerator.scaler, *own)
            if finished := finished_metrics(self._state, self.metrics, run):
                limit = "train.epochs" if self.args.max_steps is None else "train.max_steps"
                advice = f"More {limit} extend it; --overwrite replaces it."
                note(f"{run.path} is finished, at step {self.step:,}. {advice}")
                self.model._load_fitted(run.model, self._evidence)
                load_weights(self.model.train(), run.model)
                self.model.eval()
                return finished
            try:
                metrics = self._finish_run(accelerator)
            except Interrupted:
                self.world.barrier()  # Once a process ends, a launcher ends the one that closes the trackers.
                where = f"and saved at step {self.step}" if self.step else "before the first step"
                raise Interrupted(f"stopped {where}; the same command resumes") from None
        self._call("on_end", metrics)
        return metrics

    def _finish_run(self, accelerator: Accelerator) -> dict[str, Any]:
        run, state, world, precision = self._run, self._state, self.world, self.model.precision
        note(f"{world.size} process(es) on {world.device.type} in {precision}, set by {self._precision_by}")
        if world.is_main:
            self._automatic.save(run.path)
            for obstacle in obstacles(self.model, self.args):
                warn(obstacle)
        if state.resumed_from is not None:
            note(f"resuming {run.path} from step {self.step}")
        config = resolved_config(self.model, self.args, self._config)
        run.start(config, logged_up_to=self.step - (state.progress.pending is not None))
        tracker = Tracker(self.world.accelerator, self.args, config, state.resumed_from is not None)
        with closing(tracker), Display() as display:
            world.barrier()  # The main process alone has started the trackers.
            self._run_loop(accelerator, tracker, display)
            display.busy("evaluating and saving the best model")
            state.load_best()
            return conclude(self.model, self.args, self.metrics, run, tracker, config, self._facts())

    def _run_loop(self, accelerator: Accelerator, tracker: Tracker, display: Display) -> None:
        def log(record: dict[str, Any]) -> None:
            self._run.log(record)
            tracker.log(self.step, record)
            self._call("on_log", record)

        validation = Validation(self._state, self.metrics)
        try:
            if not self._state.is_over:
                validation.sanity_check()
            self._call("on_start")
            Loop(self._state, validation, display, lambda: self._call("on_step"), log).run(accelerator)
        except Interrupted:
            if self.step:  # A checkpoint of no work would only stand in the way of a changed config.
                self._state.save()
            raise
        self._state.save()

    def _call(self, hook: str, *arguments: Any) -> None:
        for callback in self.callbacks:
            getattr(callback, hook)(self, *arguments)
        if self._any_callbacks and self.world.any(self._asked_to_stop):
            self._state.progress.stopped_early = True

    def _facts(self) -> dict[str, Any]:
        progress = self._state.progress
        return {
            "processes": self.world.size,
            "steps": progress.step,
            "triples": progress.triples,
            "seconds": progress.seconds,
            "resumed_from": self._state.resumed_from,
            "best_step": progress.best_step,
            "mix": dict(self.args.mix),
        }
