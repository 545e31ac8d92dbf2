"""The order of the decisions: reserve the end of the run, share out the rest, search, and scale up."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kglink.config import Config
from kglink.data.graph import Graph
from kglink.data.held_out import WithoutTest
from kglink.ranking.second_stage.learning import FEWEST_TRIPLES
from kglink.support.console import note, silenced
from kglink.training.arguments import Reranking
from kglink.tuning.auto import costs
from kglink.tuning.auto.budget import Budget
from kglink.tuning.auto.choices import Choice, choice, from_json
from kglink.tuning.auto.costs import Pace
from kglink.tuning.auto.designs import Design, designs_for
from kglink.tuning.auto.journal import Journal
from kglink.tuning.auto.knobs import turned
from kglink.tuning.auto.language_model import Reading, language_model, reading_of
from kglink.tuning.auto.search import Search, smaller
from kglink.tuning.auto.survey import survey_of
from kglink.tuning.auto.trial import QUERIES

# Shares of the time that is left when each is decided.
FINISHING, READING, SEARCHING = 0.55, 0.55, 0.4
# The ways to end a run, from the best to the cheapest: the shortlist, and the sample of queries.
ENDINGS = ((200, None), (100, None), (100, 20_000), (100, 6000), (50, 2000), (0, None), (0, 6000), (0, 1000))
FEWEST_TO_COMPARE = 50  # Validation triples.
# Fine-tuning: the epochs that come before trials, the fewest texts in one, and a text's cost in readings.
FINE_TUNING_EPOCHS, FEWEST_TEXTS, BACKWARD = 3, 3000, 3.3
TOKENS_A_WORD = 2  # Codes, and languages that the model does not know, fall into more pieces.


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
        self.budget = Budget(self.search, self.graph, self.survey.sought)

    def plan(self) -> list[Choice]:
        for line in self.survey.in_words():
            note(line)
        is_one_matching = self.survey.is_matching and len(self.graph.schema.pairs) == 1
        if is_one_matching and self.budget.valid < FEWEST_TRIPLES:
            return self._by_words_alone("Too few matches are held out to show that an encoder helps.")
        if "until" not in self.measured:
            self.measured.update(self._measure())
            self.journal.save()
        if is_one_matching and not self.measured["fits"]:
            return self._by_words_alone("The budget has no time to train an encoder and compare its vectors.")
        model = language_model() if self.measured["reads"] else None
        designs = designs_for(self.config, self.graph, self.survey, model)
        can_compare, pace = self.budget.valid >= FEWEST_TO_COMPARE, Pace(*self.measured["pace"])
        if designs[1:] and not can_compare:
            note(
                f"too few validation triples for trials, so the likeliest model is trained: {designs[0].name}"
            )
        design, factors = self._best_of(designs, pace) if can_compare else designs[0], {}
        if design.fine_tuned and self.measured["fine_tunes"]:
            note("the language model is fine-tuned, as the budget allows an epoch of that or more")
            self.search.choose(design)
            design = design.fine_tuned
        elif can_compare:
            factors = self.search.best_factors(design, pace.step, self.measured["until"])
        settings = turned(self.search.knobs(design), factors)
        return self.budget.scaled([*design.choices, *from_json(self.measured["ending"]), *settings])

    def _best_of(self, designs: list[Design], pace: Pace) -> Design:
        """Very short trials only show what learns fastest, so a short search leaves the last ones out."""
        seconds = self.measured["searching"]
        overhead = 2 * pace.validation(min(QUERIES, 2 * self.budget.valid)) + 1
        count = max(int(seconds / (self.measured["usual_steps"] * pace.step + overhead)), 2)
        if len(tried := designs[: min(count, int(seconds / (3 * overhead)))]) < 2:
            if designs[1:]:
                note(f"there is no time for trials, so the likeliest model is trained: {designs[0].name}")
            return designs[0]
        return self.search.best_design(
            tried, seconds / len(tried) - overhead, self.measured["until"] + seconds / 4
        )

    def _by_words_alone(self, reason: str) -> list[Choice]:
        note(reason)
        return [choice("train.rerank", True, f"The second stage compares the columns itself. {reason}")]

    def _measure(self) -> dict[str, Any]:
        design = designs_for(self.config, self.graph, self.survey, None)[0]
        trial = self.search.trial_of([*design.choices, *smaller(design), choice("train.rerank", True)])
        pace = self.budget.pace(trial)
        with silenced():
            catalogue = trial.quick_catalogue()
            self.measured["stage"] = costs.stage_pace_of(catalogue, self.budget.pair, trial.args, pace)
        has_matches = any(pair.one_to_one for pair in self.survey.sought)  # They need the stage.
        for shortlist, sample in (ending for ending in ENDINGS if ending[0] or not has_matches):
            finishing = self.budget.finishing(ending := self._ending(shortlist, sample), pace)
            if fits := finishing <= FINISHING * self.budget.left():
                break
        found = {
            "pace": pace,
            "usual_steps": trial.usual_steps,
            "sign": trial.sign,
            "ending": ending,
            "fits": fits,
        }
        return found | self._share_out(self.budget.left() - finishing)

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
