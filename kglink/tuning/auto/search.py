"""The trials: first one for each design, and then some for the best design's settings."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import optuna

from kglink.build import build_as
from kglink.config import Config
from kglink.data.graph import Graph
from kglink.errors import Diverged, InputError
from kglink.support.console import note, silenced
from kglink.support.hashing import seed_of
from kglink.tuning.auto.choices import Choice, applied, choice
from kglink.tuning.auto.designs import Design
from kglink.tuning.auto.journal import Entry, Journal
from kglink.tuning.auto.knobs import Knob, knobs_of, turned
from kglink.tuning.auto.trial import Outcome, Trial

TRIAL_DIM = 128
CLEARLY = 1.5  # Standard errors. The best of many trials is partly the luckiest.
TOLERANCE = 0.03  # A trial goes on if it is within this share of the median, as it may yet catch up.
MOST_TRIALS, PATIENCE = 24, 8  # Of settings: in all, and without a gain.
QUERIES_A_TRIAL = 200
# Settings that suit a much shorter run mislead, as it wants higher rates and less of a penalty.
SHORTEST = 0.4


@dataclass
class Search:
    """`graph` has no test triples. Trials write to `folder`. All methods are collective."""

    config: Config
    graph: Graph
    journal: Journal
    folder: Path

    def trial_of(self, choices: Sequence[Choice]) -> Trial:
        config = applied(self.config, choices)[0].model_copy(update={"output": str(self.folder)})
        with silenced():
            return build_as(Trial, config, self.graph, overwrite=True)

    def knobs(self, design: Design) -> dict[str, Knob]:
        return knobs_of(self.trial_of(design.choices), applied(self.config, design.choices)[0])

    def best_design(self, designs: Sequence[Design], seconds: float, until: float) -> Design:
        """Each trains for as many `seconds`, or for its usual steps. None starts after the time `until`."""
        for design in designs[len(self._entries) :]:
            if not self._entries or self.journal.spent() + seconds < until:
                self._try(design, [], {}, None, seconds, lambda _: False)
        best = self._best(self._entries)
        return next(design for design in designs if best is None or design.name == best.design)

    def best_factors(self, design: Design, step: float, until: float) -> dict[str, float]:
        """`step` is about the seconds of one."""
        knobs, usual_steps = self.knobs(design), self.trial_of(design.choices).usual_steps
        if not self._entries:
            steps = min(usual_steps, int((until - self.journal.spent()) / 4 / step))
            if not knobs or steps < SHORTEST * usual_steps:
                return {}
            self._try(design, [], {}, steps, math.inf, lambda _: False)
        own = [entry for entry in self._entries if entry.design == design.name]
        while (best := self._best(own)) and knobs and best.outcome.steps >= SHORTEST * usual_steps:
            # Few queries can show only large gains, and turning each knob once finds those.
            patience = min(len(knobs) + len(best.outcome.reciprocals) // QUERIES_A_TRIAL, PATIENCE)
            is_exhausted = len(own) > MOST_TRIALS or len(own) - own.index(best) > patience
            if is_exhausted or self.journal.spent() + own[0].seconds > until:
                break
            factors, is_poor = self._ask(own, best, knobs)
            own.append(
                self._try(design, turned(knobs, factors), factors, own[0].outcome.steps, math.inf, is_poor)
            )
        if best:
            best.is_chosen = True
        return best.factors if best else {}

    def choose(self, design: Design) -> None:
        """Without a search for its settings."""
        for entry in self._entries:
            entry.is_chosen = entry.design == design.name

    @property
    def _entries(self) -> list[Entry]:
        return self.journal.record.trials

    @property
    def _sign(self) -> int:
        return self.journal.record.measured["sign"]

    def _ask(
        self, done: Sequence[Entry], best: Entry, knobs: Mapping[str, Knob]
    ) -> tuple[dict[str, float], Callable[[float], bool]]:
        """Each knob is first turned once. Optuna's study is made from the journal, so it needs no file."""
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        seed = seed_of(self.config.train.seed, len(done)) % 2**32
        sampler = optuna.samplers.TPESampler(n_startup_trials=len(knobs), seed=seed)
        pruner = optuna.pruners.MedianPruner(n_startup_trials=1)
        study = optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner)
        ranges = {
            n: optuna.distributions.FloatDistribution(k.low, k.high, log=True) for n, k in knobs.items()
        }
        for entry in done:
            if (halfway := entry.outcome.halfway) is not None:
                value, states = entry.outcome.value, optuna.trial.TrialState
                past = optuna.trial.create_trial(
                    state=states.PRUNED if value is None else states.COMPLETE,
                    value=None if value is None else self._sign * value,
                    intermediate_values={0: self._sign * halfway},
                    params=dict.fromkeys(knobs, 1.0) | entry.factors,
                    distributions=dict(ranges),
                )
                study.add_trial(past)
        if len(done) <= len(knobs):
            name = list(knobs)[len(done) - 1]
            study.enqueue_trial(dict.fromkeys(knobs, 1.0) | best.factors | {name: knobs[name].first})
        trial = study.ask(dict(ranges))

        def is_poor(halfway: float) -> bool:
            trial.report(self._sign * halfway + TOLERANCE * abs(halfway), 0)
            return trial.should_prune()

        factors = {name: float(f"{factor:.2g}") for name, factor in trial.params.items()}
        return self.journal.world.gather_objects({n: f for n, f in factors.items() if f != 1})[0], is_poor

    def _try(
        self,
        design: Design,
        settings: Sequence[Choice],
        factors: dict[str, float],
        steps: int | None,
        seconds: float,
        is_poor: Callable[[float], bool],
    ) -> Entry:
        start, outcome, problem = time.monotonic(), Outcome(), ""
        try:
            trial = self.trial_of([*design.choices, *smaller(design), *settings])
            with silenced():
                outcome = trial.run(steps or trial.usual_steps, seconds, is_poor)
        except (
            Diverged,
            InputError,
        ) as error:  # The config itself has been tried, so it is this trial's fault.
            problem = "diverged" if isinstance(error, Diverged) else str(error)
        seconds = self.journal.world.gather_objects(time.monotonic() - start)[0]
        self._entries.append(entry := Entry(design.name, factors, outcome, seconds, problem))
        self.journal.save()
        note(f"trial {len(self._entries)}: {entry.in_words(self.config.train.monitor)}")
        return entry

    def _best(self, entries: Sequence[Entry]) -> Entry | None:
        best = None
        for entry in entries:
            if entry.outcome.value is not None and (best is None or self._beats(entry.outcome, best.outcome)):
                best = entry
        return best

    def _beats(self, new: Outcome, old: Outcome) -> bool:
        """The noise is that of the queries' paired reciprocal ranks, scaled to the monitored metric."""
        assert new.value is not None and old.value is not None
        differences = np.subtract(new.reciprocals, old.reciprocals)
        noise = differences.std() / len(differences) ** 0.5 / max(np.mean(old.reciprocals), 1e-9)
        return bool(self._sign * (new.value - old.value) > CLEARLY * noise * abs(old.value))


def smaller(design: Design) -> list[Choice]:
    """Shorter vectors make trials faster. Those of a pretrained model have their own length."""
    return [] if design.pretrained else [choice("dim", TRIAL_DIM)]
