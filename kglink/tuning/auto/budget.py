"""What fits into the time that is left, and the largest final run that does."""

import math
from typing import NamedTuple

from kglink.data.graph import Graph
from kglink.errors import InputError
from kglink.schema import Pair
from kglink.support.console import silenced, warn
from kglink.tuning.auto import costs
from kglink.tuning.auto.choices import Choice, applied, choice, is_open
from kglink.tuning.auto.costs import Pace, StagePace
from kglink.tuning.auto.search import Search
from kglink.tuning.auto.trial import Trial

RESERVE = 0.06  # Of the whole budget.
SMALLEST_DIM, LARGEST_DIM, LARGEST_WITH_TEXT = 64, 1024, 512
LONGER = 2  # Id vectors gain from up to this many times their usual steps.
VALIDATIONS, VALIDATING = 4, 0.06  # The most in the final run, and their share of its training time.
CHECKPOINT_SECONDS = 120
FEWEST_EPOCHS = 10  # With fewer, rounding down to whole ones would waste much of the time.


class Fitting(NamedTuple):
    """The `steps` and the `rounds` of mining that fit into the time that is left."""

    steps: int
    rounds: int


class Budget:
    """Of the `sought` pairs, it times the one with the most validation triples. Collective."""

    def __init__(self, search: Search, graph: Graph, sought: list[Pair]) -> None:
        self.search, self.graph, self.sought = search, graph, sought
        self.measured = search.journal.record.measured
        counts = [len(graph.triples(pair.name, "valid")) for pair in sought]
        self.pair, self.valid = sought[counts.index(max(counts))], sum(counts)

    def scaled(self, choices: list[Choice]) -> list[Choice]:
        """Time that is left goes first to the usual steps, then to longer vectors, and then to more steps."""
        trial = self.search.trial_of(choices)
        pace, usual, dim = self.pace(trial), trial.usual_steps, trial.model.dim
        scorers = [scorer for pair in self.sought for scorer in trial.model.scorers[pair.name]]
        has_ids = any(scorer.has_ids(trial.model.encoders) for scorer in scorers)
        if is_open(self.search.config, "dim") and not any(
            e.abilities.dim for _, e in trial.model.each_encoder()
        ):
            has_text = any(encoder.abilities.max_tokens for _, encoder in trial.model.each_encoder())
            entities = sum(self.graph.schema.entities.values())
            largest = min(LARGEST_WITH_TEXT if has_text else LARGEST_DIM, entities) if has_ids else dim
            # The work grows at most as fast as the vectors, so a doubling that fits by this rule does fit.
            while 2 * dim <= largest and self._fitting(trial, choices, _doubled(pace)).steps >= usual:
                if (larger := self._try_pace([*choices, choice("dim", 2 * dim)])) is None:
                    break
                pace, dim = larger, 2 * dim
            while dim > SMALLEST_DIM and self._fitting(trial, choices, pace).steps < usual * dim / 512:
                dim //= 2
                pace = self.pace(self.search.trial_of([*choices, choice("dim", dim)]))
            reason = "Longer vectors mostly rank better, and take more time and memory."
            choices = [*choices, choice("dim", dim, reason)]
        return [*choices, *self._schedule(trial, choices, pace, usual * (LONGER if has_ids else 1))]

    def _schedule(self, trial: Trial, choices: list[Choice], pace: Pace, wanted: int) -> list[Choice]:
        fitting = self._fitting(trial, choices, pace)
        steps, schedule = min(fitting.steps, wanted), [choice("train.decay", trial.args.decay)]
        reason = f"As many as {'fit the budget. More may be better' if steps < wanted else 'usually help'}."
        if not (
            is_open(self.search.config, "train.epochs") and is_open(self.search.config, "train.max_steps")
        ):
            if (steps := trial.usual_steps) > fitting.steps:
                warn(f"the {steps:,} steps that the config asks for will not fit into the budget")
        elif 0 < FEWEST_EPOCHS * trial.epoch_steps <= steps:
            schedule.append(choice("train.epochs", steps // trial.epoch_steps, reason))
            steps -= steps % trial.epoch_steps
        else:
            schedule.append(choice("train.max_steps", steps, f"{reason} This overrides `epochs`."))
        rounds = min(fitting.rounds, math.ceil(steps / max(trial.epoch_steps, 1)))
        if rounds:
            schedule.append(choice("train.mining.every", math.ceil(steps / rounds)))
        if is_open(self.search.config, "train.eval_epochs"):
            affordable = VALIDATING * fitting.steps * pace.step / self._validation(choices, pace)
            count = min(max(int(affordable), 1), VALIDATIONS)
            schedule.append(choice("train.eval_every", max(math.ceil(steps / count), 1)))
        if (between := math.ceil(CHECKPOINT_SECONDS / pace.step)) < trial.args.checkpoint_every:
            schedule.append(choice("train.checkpoint_every", between))
        self.measured["finishing"] = self.finishing(choices, pace) + self._validation(choices, pace)
        self.measured["training"] = steps * pace.step + rounds * self._mining(trial, pace)
        return schedule

    def _fitting(self, trial: Trial, choices: list[Choice], pace: Pace) -> Fitting:
        seconds = self.left() - self.finishing(choices, pace) - self._validation(choices, pace)
        rounds, step = 0, pace.step * (1 + VALIDATING)
        if mining := self._mining(trial, pace):
            between = trial.args.mining.every or trial.epoch_steps or trial.usual_steps
            rounds = max(round(seconds / (mining + between * step)), 1)
        return Fitting(max(int((seconds - rounds * mining) / step), 1), rounds)

    def _mining(self, trial: Trial, pace: Pace) -> float:
        """The seconds of one round of it."""
        pairs = self.graph.schema.pairs.values()
        queries = sum(len(self.graph.triples(pair.name, "train")) * len(pair.trained_sides) for pair in pairs)
        return pace.encoding + queries * pace.ranking if trial.args.negatives.hard else 0

    def _validation(self, choices: list[Choice], pace: Pace) -> float:
        sample = applied(self.search.config, choices)[0].train.eval_sample
        return pace.validation(min(sample or 2 * self.valid, self.valid * len(self.pair.sides))) + 1e-3

    def finishing(self, choices: list[Choice], pace: Pace) -> float:
        train = applied(self.search.config, choices)[0].train
        return costs.finishing(
            self.graph, train, pace, StagePace(*self.measured["stage"]), self.search.journal.world.size
        )

    def left(self) -> float:
        """Less a reserve for what estimates miss, and for the launcher."""
        return self.search.journal.left() - RESERVE * 60 * self.search.journal.record.minutes

    def pace(self, trial: Trial) -> Pace:
        with silenced():
            return costs.pace_of(trial, self.pair)

    def _try_pace(self, choices: list[Choice]) -> Pace | None:
        """None if the model would not fit into memory."""
        try:
            return self.pace(self.search.trial_of(choices))
        except InputError:
            return None


def _doubled(pace: Pace) -> Pace:
    return pace._replace(step=2 * pace.step, encoding=2 * pace.encoding, ranking=2 * pace.ranking)
