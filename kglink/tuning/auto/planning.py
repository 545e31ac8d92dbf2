"""From the budget to the choices for the final run: reserve its end, search, and scale up the winner."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from kglink.config import Config
from kglink.data.graph import Graph
from kglink.data.held_out import WithoutTest
from kglink.errors import InputError
from kglink.ranking.second_stage.learning import FEWEST_TRIPLES
from kglink.support.console import note, silenced, warn
from kglink.training.arguments import Reranking
from kglink.tuning.auto import costs
from kglink.tuning.auto.choices import Choice, applied, choice, from_json, is_open
from kglink.tuning.auto.costs import Pace, StagePace
from kglink.tuning.auto.designs import designs_for
from kglink.tuning.auto.journal import Journal
from kglink.tuning.auto.knobs import turned
from kglink.tuning.auto.language_model import Reading, language_model, reading_of
from kglink.tuning.auto.search import Search, smaller
from kglink.tuning.auto.survey import survey_of
from kglink.tuning.auto.trial import QUERIES, Trial

# Shares of the time that is left when each is decided.
RESERVE, FINISHING, READING, SEARCHING = 0.06, 0.55, 0.55, 0.4
# The ways to end a run, from the best to the cheapest: the shortlist, and the sample of queries.
ENDINGS = ((200, None), (100, None), (100, 20_000), (100, 6000), (50, 2000), (0, None), (0, 6000), (0, 1000))
FEWEST_TO_COMPARE = 50  # Validation triples.
SMALLEST_DIM, LARGEST_DIM, LARGEST_WITH_TEXT = 64, 1024, 512
LONGER = 2  # Id vectors gain from up to this many times their usual steps.
VALIDATIONS, VALIDATING = 4, 0.06  # The most in the final run, and their share of its training time.
FEWEST_EPOCHS = 10  # With fewer, rounding down to whole ones would waste much of the time.
# Fine-tuning: the epochs that come before trials, the fewest texts in one, and a text's cost in readings.
FINE_TUNING_EPOCHS, FEWEST_TEXTS, BACKWARD = 3, 3000, 3.3
TOKENS_A_WORD = 2  # Codes, and languages that the model does not know, fall into more pieces.


class Fitting(NamedTuple):
    """The `steps` and the `rounds` of mining that fit into the time that is left."""

    steps: int
    rounds: int


@dataclass
class Planner:
    """Collective. What it measures goes into the journal, so that a resumed search decides the same."""

    config: Config
    graph: Graph
    journal: Journal
    folder: Path

    def __post_init__(self) -> None:
        self.search = Search(self.config, WithoutTest(self.graph), self.journal, self.folder)
        self.survey, self.measured = survey_of(self.search.graph), self.journal.record.measured
        self.pair = max(self.survey.sought, key=lambda pair: len(self.graph.triples(pair.name, "valid")))
        self.valid = sum(len(self.graph.triples(pair.name, "valid")) for pair in self.survey.sought)

    def plan(self) -> list[Choice]:
        for line in self.survey.in_words():
            note(line)
        if self.survey.is_matching and self.valid < FEWEST_TRIPLES and len(self.graph.schema.pairs) == 1:
            return self._by_words_alone("Too few matches are held out to show that an encoder helps.")
        if not self.measured:
            self.measured.update(self._measure())
            self.journal.save()
        if self.survey.is_matching and not self.measured["fits"] and len(self.graph.schema.pairs) == 1:
            return self._by_words_alone("The budget has no time to train an encoder and compare its vectors.")
        self.ending, self.stage = from_json(self.measured["ending"]), StagePace(*self.measured["stage"])
        model = language_model() if self.measured["reads"] else None
        designs = designs_for(self.config, self.graph, self.survey, model)
        design, factors, until = designs[0], {}, self.measured["until"]
        pace, seconds = Pace(*self.measured["pace"]), self.measured["searching"]
        overhead = 2 * pace.validation(min(QUERIES, 2 * self.valid)) + 1
        can_compare, designs = self.valid >= FEWEST_TO_COMPARE, designs[: int(seconds / (3 * overhead))]
        if can_compare and len(designs) > 1:
            design = self.search.best_design(designs, seconds / len(designs) - overhead, until + seconds / 4)
        if design.fine_tuned and self.measured["fine_tunes"]:
            note("the language model is fine-tuned, as the budget allows an epoch of that or more")
            self.search.choose(design)
            design = design.fine_tuned
        elif can_compare:
            factors = self.search.best_factors(design, pace.step, until)
        choices = [*design.choices, *self.ending, *turned(self.search.knobs(design), factors)]
        return self._scaled(choices)

    def _by_words_alone(self, reason: str) -> list[Choice]:
        note(reason)
        return [choice("train.rerank", True, f"The second stage compares the columns itself. {reason}")]

    def _measure(self) -> dict[str, Any]:
        design = designs_for(self.config, self.graph, self.survey, None)[0]
        trial = self.search.trial_of([*design.choices, *smaller(design), choice("train.rerank", True)])
        pace = self._pace(trial)
        with silenced():
            self.stage = costs.stage_pace_of(trial.quick_catalogue(), self.pair, trial.args, pace)
        has_matches = any(pair.one_to_one for pair in self.survey.sought)  # They need the stage.
        for shortlist, sample in (ending for ending in ENDINGS if ending[0] or not has_matches):
            finishing = self._finishing(ending := self._ending(shortlist, sample), pace)
            if fits := finishing <= FINISHING * self._left():
                break
        found = {"pace": pace, "stage": self.stage, "ending": ending, "sign": trial.sign, "fits": fits}
        return found | self._share_out(self._left() - finishing)

    def _share_out(self, free: float) -> dict[str, Any]:
        """Of the `free` seconds, trials get a share. Fine-tuning comes first, as it gains more."""
        designs, reading = designs_for(self.config, self.graph, self.survey, language_model()), None
        if any(design.pretrained for design in designs):
            start = self.journal.spent()
            reading = reading_of(self.search.graph, self.survey, self.journal.world, READING * free)
            free -= self.journal.spent() - start
        free -= (read := reading.seconds if reading else 0)
        searching, epoch = SEARCHING * free, self._epoch_of_fine_tuning(reading)
        if fine_tunes := designs[0].fine_tuned is not None and epoch < free:
            searching = min(searching, free - read - FINE_TUNING_EPOCHS * epoch)
        searching = max(searching, 0)
        until = self.journal.spent() + read + searching
        return {
            "reads": reading is not None,
            "fine_tunes": fine_tunes,
            "searching": searching,
            "until": until,
        }

    def _epoch_of_fine_tuning(self, reading: Reading | None) -> float:
        """Its seconds, with the pass that mines. Infinite if there is too little to learn, or no language."""
        pairs = self.graph.schema.pairs.values()
        texts = sum(len(self.graph.triples(p.name, "train")) * (2 + len(p.trained_sides)) for p in pairs)
        is_stored = not any(self.graph.stream(pair.name) for pair in pairs)
        if not (reading and is_stored and texts >= FEWEST_TEXTS and reading.tokens_a_word <= TOKENS_A_WORD):
            return math.inf
        described = sum(len(self.graph.entities[t]) for t, own in self.survey.contents.items() if own.texts)
        return reading.seconds * (1 + BACKWARD * texts / described)

    def _ending(self, shortlist: int, sample: int | None) -> list[Choice]:
        if not shortlist:
            choices = [choice("train.rerank", False, "The budget had no time for a second stage.")]
        elif shortlist == Reranking().shortlist:
            choices = [
                choice("train.rerank", True, "A second stage orders the best candidates by the evidence.")
            ]
        else:
            choices = [choice("train.rerank.shortlist", shortlist, "A longer list did not fit the budget.")]
        reason = "All queries did not fit the budget. `kglink evaluate` ranks them all."
        return choices + ([choice("train.eval_sample", sample, reason)] if sample else [])

    def _scaled(self, choices: list[Choice]) -> list[Choice]:
        """Time that is left goes first to the usual steps, then to longer vectors, and then to more steps."""
        trial = self.search.trial_of(choices)
        pace, usual, dim = self._pace(trial), trial.usual_steps, trial.model.dim
        scorers = [scorer for pair in self.survey.sought for scorer in trial.model.scorers[pair.name]]
        has_ids = any(scorer.has_ids(trial.model.encoders) for scorer in scorers)
        if is_open(self.config, "dim") and not any(e.abilities.dim for _, e in trial.model.each_encoder()):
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
                pace = self._pace(self.search.trial_of([*choices, choice("dim", dim)]))
            reason = "Longer vectors mostly rank better, and take more time and memory."
            choices = [*choices, choice("dim", dim, reason)]
        return [*choices, *self._schedule(trial, choices, pace, usual * (LONGER if has_ids else 1))]

    def _schedule(self, trial: Trial, choices: list[Choice], pace: Pace, wanted: int) -> list[Choice]:
        fitting = self._fitting(trial, choices, pace)
        steps, schedule = min(fitting.steps, wanted), [choice("train.decay", trial.args.decay)]
        reason = f"As many as {'fit the budget. More may be better' if steps < wanted else 'usually help'}."
        if not (is_open(self.config, "train.epochs") and is_open(self.config, "train.max_steps")):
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
        if is_open(self.config, "train.eval_epochs"):
            affordable = VALIDATING * fitting.steps * pace.step / self._validation(choices, pace)
            count = min(max(int(affordable), 1), VALIDATIONS)
            schedule.append(choice("train.eval_every", max(math.ceil(steps / count), 1)))
        self.measured["finishing"] = self._finishing(choices, pace) + self._validation(choices, pace)
        self.measured["training"] = steps * pace.step + rounds * self._mining(trial, pace)
        return schedule

    def _fitting(self, trial: Trial, choices: list[Choice], pace: Pace) -> Fitting:
        seconds = self._left() - self._finishing(choices, pace) - self._validation(choices, pace)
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
        sample = applied(self.config, choices)[0].train.eval_sample
        return pace.validation(min(sample or 2 * self.valid, self.valid * len(self.pair.sides))) + 1e-3

    def _finishing(self, choices: list[Choice], pace: Pace) -> float:
        train = applied(self.config, choices)[0].train
        return costs.finishing(self.graph, train, pace, self.stage, self.journal.world.size)

    def _left(self) -> float:
        """Less a reserve for what estimates miss, and for the launcher."""
        return self.journal.left() - RESERVE * 60 * self.journal.record.minutes

    def _pace(self, trial: Trial) -> Pace:
        with silenced():
            return costs.pace_of(trial, self.pair)

    def _try_pace(self, choices: list[Choice]) -> Pace | None:
        """None if the model would not fit into memory."""
        try:
            return self._pace(self.search.trial_of(choices))
        except InputError:
            return None


def _doubled(pace: Pace) -> Pace:
    return pace._replace(step=2 * pace.step, encoding=2 * pace.encoding, ranking=2 * pace.ranking)
