"""A short training run that is validated and then forgotten."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from accelerate import Accelerator

from kglink.errors import Interrupted
from kglink.evaluation.metrics import look_up
from kglink.ranking.catalogue import ModelCatalogue
from kglink.training.loop import Loop
from kglink.training.reporting.display import Display
from kglink.training.trainer import Trainer
from kglink.training.validation import Validation

QUERIES = 2000  # The sample of validation queries that all trials are measured on.
SETTLED = 2  # The first steps compile kernels and touch memory, so they are not timed.
TIMED_STEPS, TIMED_SECONDS, FEWEST_TIMED = 40, 2, 6


@dataclass
class Outcome:
    """`value` is the monitored metric, and `halfway` the same after half of the `steps`.

    `reciprocals` has 1 / rank for each query. A trial that was stopped early has only `halfway`.
    """

    steps: int = 0
    step_seconds: float = 0.0
    value: float | None = None
    halfway: float | None = None
    reciprocals: list[float] = field(default_factory=list)


class _OnRequest(Validation):
    is_due = False


class Trial(Trainer):
    """Leaves no model, no checkpoint and no log. Its graph should have no test triples."""

    @property
    def usual_steps(self) -> int:
        """As many as `kglink train` would take. A stream counts as long."""
        args, triples = self.args, self.model.training_triples
        if args.max_steps is not None:
            return args.max_steps
        return (args.epochs or 0) * self.epoch_steps if triples else 10_000

    @property
    def sign(self) -> int:
        """1 if a higher value of the monitored metric is better, and otherwise -1. It must have trained."""
        return self._validation.sign

    @property
    def epoch_steps(self) -> int:
        return math.ceil((self.model.training_triples or 0) / (self.args.batch_size or 1))

    def time_steps(self) -> float:
        """The seconds of a step. Random negatives stand in for hard ones, which take a pass. Collective."""
        usual, negatives = self.args, self.args.negatives
        more = negatives.hard * (usual.batch_size or 0)
        counts = {t: negatives.uniform_count(t, n) + more for t, n in self.model.schema.entities.items()}
        negatives = negatives.model_copy(update={"hard": 0, "uniform": counts})
        self.args, self._limits = (
            usual.model_copy(update={"negatives": negatives}),
            (TIMED_STEPS, math.inf, None),
        )
        seconds, self.args = self._outcome_of_training().step_seconds, usual
        return seconds

    def quick_catalogue(self) -> ModelCatalogue:
        """For timing, once it has trained: it has made-up vectors where a transformer would be slow."""
        self.model.eval()
        return ModelCatalogue(self.model, self._validation.stand_ins())

    def run(self, steps: int, seconds: float, is_poor: Callable[[float], bool]) -> Outcome:
        """Take these `steps`, or as many as fit into `seconds`. Stop halfway if it `is_poor`. Collective."""
        self._limits = steps, seconds, is_poor
        return self._outcome_of_training()

    _limits: tuple[int, float, Callable[[float], bool] | None]

    def _outcome_of_training(self) -> Outcome:
        self._outcome, self._ends = Outcome(), [time.monotonic()]
        usual = self.args
        self.args = usual.model_copy(update={"max_steps": self._limits[0], "checkpoint_every": 1 << 62})
        self.callbacks = []
        try:
            self.train()
        except Interrupted:
            raise Interrupted("stopped in a trial; the same command goes on with the search") from None
        self.args = usual
        return self._outcome

    def _finish_run(self, accelerator: Accelerator) -> dict[str, Any]:
        self._validation, outcome = _OnRequest(self._state, self.metrics), self._outcome
        with Display() as display:
            Loop(self._state, self._validation, display, self._after_step, lambda _: None).run(accelerator)
        outcome.steps, outcome.step_seconds = self.step, self._step_seconds()
        if self._limits[2] and not self._state.progress.stopped_early:
            outcome.value, outcome.reciprocals = self._validate()
        return {}

    def _after_step(self) -> None:
        (steps, seconds, is_poor), step, now = self._limits, self.step, time.monotonic()
        self._ends.append(now)
        if not is_poor and step >= FEWEST_TIMED and self.world.any(now - self._ends[SETTLED] > TIMED_SECONDS):
            self.args.max_steps = step
        if step > 2 * SETTLED and step.bit_count() == 1 and seconds < math.inf:
            # The rates fall towards the last step, so that one is planned again as the pace becomes known.
            left = self.world.gather_objects(seconds - (now - self._ends[SETTLED]))[0]
            self.args.max_steps = min(steps, step + max(int(left / self._step_seconds()), 1))
        if is_poor and self._outcome.halfway is None and 2 * step >= (self.args.max_steps or 0):
            self._outcome.halfway, _ = self._validate()
            self._state.progress.stopped_early = self.world.gather_objects(is_poor(self._outcome.halfway))[0]

    def _step_seconds(self) -> float:
        """The mean, as the main process has it, but without pauses such as that of a validation."""
        laps = [end - start for start, end in pairwise(self._ends)]
        laps = laps[SETTLED:] or laps[-1:] or [0.0]
        longest = 5 * statistics.median(laps)
        return self.world.gather_objects(statistics.fmean(min(lap, longest) for lap in laps))[0]

    def _validate(self) -> tuple[float, list[float]]:
        is_of_group = self.args.monitor.startswith("by_")  # A sample may miss that group.
        sample = self.args.eval_sample if is_of_group else min(self.args.eval_sample or QUERIES, QUERIES)
        evaluation = self._validation.evaluate(sample)
        ranks = np.concatenate([result.ranks for result in evaluation.results])
        return look_up(evaluation.metrics, self.args.monitor), (1 / ranks).round(4).tolist()
