"""A run from start to end: claim its folder, start or resume, loop, and report."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

from kglink.data.graph import Graph
from kglink.distributed.signals import stopping_on_signals
from kglink.distributed.world import World
from kglink.errors import Interrupted
from kglink.evaluation.metrics import Metric
from kglink.model.saving import load_weights
from kglink.prediction.predictor import LinkPredictor
from kglink.support.console import note
from kglink.training.arguments import TrainingArguments
from kglink.training.callbacks import Callback
from kglink.training.loop import Loop
from kglink.training.reporting.display import Display
from kglink.training.reporting.trackers import Tracker
from kglink.training.run.folder import RunFolder
from kglink.training.run.results import conclude
from kglink.training.run.state import State
from kglink.training.setup import fit_model, resolved_config
from kglink.training.validation import Validation


class Trainer:
    """Trains `model` on `graph`, on the processes that were launched. `config` is recorded with the run."""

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
    ) -> None:
        self.model, self.graph, self.metrics, self.callbacks = model, graph, metrics, callbacks
        self.world = World.launched()
        self.args = fit_model(model, graph, args or TrainingArguments(), self.world)
        self._config, self._run = config, RunFolder(self.args.output, self.world)
        self._asked_to_stop = False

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
        with run.claimed(), stopping_on_signals(self.world):
            if self.args.overwrite:
                run.clear()
            self._state = state = State(self.model, self.args, self.world)
            if state.is_over and (finished := run.finished_metrics(self.step, dict(self.args.mix))):
                note(f"{run.path} is finished. More train.epochs extend it; --overwrite replaces it.")
                self.model.records = self.model.saved_records(run.path)
                load_weights(self.model.train(), run.model)
                self.model.eval()
                return finished
            try:
                metrics = self._finish_run()
            except Interrupted:
                where = f"and saved at step {self.step}" if self.step else "before the first step"
                raise Interrupted(f"stopped {where}; the same command resumes") from None
        self._call("on_end", metrics)
        return metrics

    def _finish_run(self) -> dict[str, Any]:
        run, state = self._run, self._state
        if state.resumed_from is not None:
            note(f"resuming {run.path} from step {self.step}")
        config = resolved_config(self.model, self.args, self._config)
        run.start(config, logged_up_to=self.step - (state.progress.pending is not None))
        tracker = Tracker(self.world.accelerator, self.args, config, state.resumed_from is not None)
        with closing(tracker), Display() as display:
            self._run_loop(tracker, display)
            display.busy("evaluating and saving the best model")
            state.load_best()
            return conclude(self.model, self.args, self.metrics, run, tracker, config, self._facts())

    def _run_loop(self, tracker: Tracker, display: Display) -> None:
        def log(record: dict[str, Any]) -> None:
            self._run.log(record)
            tracker.log(self.step, record)
            self._call("on_log", record)

        validation = Validation(self._state, self.metrics)
        try:
            if not self._state.is_over:
                validation.rehearse()
            self._call("on_start")
            Loop(self._state, validation, display, lambda: self._call("on_step"), log).run()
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
