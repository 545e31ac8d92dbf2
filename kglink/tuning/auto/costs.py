"""How long the parts of a run take on this machine. Each is timed on a little of the real work."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kglink.data.graph import Graph
from kglink.distributed.world import World
from kglink.evaluation.calibration.matching import MOST_QUERIES as CALIBRATED
from kglink.ranking.catalogue import Catalogue, ModelCatalogue
from kglink.ranking.evidence.base import Evidence
from kglink.ranking.evidence.kinds import chosen_sources, sources_for
from kglink.ranking.first_order import retriever_for
from kglink.ranking.second_stage import learning
from kglink.ranking.second_stage.stage import FOLDS
from kglink.schema import Pair
from kglink.training.arguments import TrainSettings
from kglink.tuning.auto.trial import QUERIES, Trial

TIMED_QUERIES, TIMED_TEXTS, RANKED = 256, 768, 100
# Trees cannot be timed before they exist. These are the seconds of growing them for a list, and of asking
# them about a candidate, as multiples of the time of `_reference_work`. They hold for about 300 trees.
GROWING, ASKING = 0.2, 3e-4
SAVING, MATCHING = 60, 0.03  # The same for saving and reporting, and for an entity of a `one_to_one` pair.


class Pace(NamedTuple):
    """The seconds of a training `step`, of `encoding` all entities, and of `ranking` all for a query."""

    step: float
    encoding: float
    ranking: float
    scorers: int

    def validation(self, queries: int = QUERIES) -> float:
        """Fitting the weights of several scorers ranks each query some more times."""
        return self.encoding + queries * self.ranking * (1 if self.scorers == 1 else 4)


class StagePace(NamedTuple):
    """The seconds of `fitting` a pair's sources, of `listing` a query's evidence, and of a `unit` of work."""

    fitting: float
    listing: float
    unit: float


def pace_of(trial: Trial, pair: Pair) -> Pace:
    """Takes a few steps of the trial. Collective."""
    step, world, catalogue = trial.time_steps(), trial.world, trial.quick_catalogue()
    encoding = sum(_encoding(catalogue, type, name) for type, name in catalogue.encoded)
    views = [view for _, scorer in trial.model.each_scorer() for view in scorer.views.values()]
    encoding += _seconds(world, lambda: [catalogue.vectors(view) for view in views])
    side, count = pair.sides[0], catalogue.graph.schema.entities[pair.given_type(pair.sides[0])]
    given, relations = np.arange(TIMED_QUERIES) % count, np.zeros(TIMED_QUERIES, np.int64)
    retriever = retriever_for(catalogue, pair, side, "train")
    ranking = min(_seconds(world, lambda: retriever.top(given, relations, RANKED)) for _ in range(2))
    return Pace(step, encoding, ranking / TIMED_QUERIES, len(trial.model.scorers[pair.name]))


def _encoding(catalogue: ModelCatalogue, type: str, name: str) -> float:
    """From a sample of the type's entities."""
    model, entities = catalogue.model, catalogue.graph.entities[type]
    encoder, rows = (
        model.encoders[type][name],
        np.linspace(0, len(entities) - 1, TIMED_TEXTS).astype(np.int64),
    )
    inputs = encoder.prepare(encoder.aliased(entities.take(rows)))
    return (
        _seconds(model.world, lambda: catalogue.encode(encoder, inputs, model.precision))
        * len(entities)
        / len(rows)
    )


def stage_pace_of(catalogue: Catalogue, pair: Pair, train: TrainSettings, pace: Pace) -> StagePace:
    """Collective. The first lists are not timed, as they compile loops and build indexes that stay."""
    graph, world, valid = catalogue.graph, catalogue.world, len(catalogue.graph.triples(pair.name, "valid"))
    unit, settings = min(_seconds(world, _reference_work) for _ in range(3)), train.rerank
    if not (settings and valid) or pair.one_to_one:
        return StagePace(0, 0, unit)
    sources: list[Evidence] = []
    rows = np.sort(np.random.default_rng(0).permutation(valid)[:TIMED_QUERIES])

    unfitted = sources_for(chosen_sources(settings.evidence, graph), graph, pair)

    def fit() -> None:
        sources[:] = [source.fit(graph, world, pair) for source in unfitted]

    def make_lists(rows: np.ndarray) -> None:
        list(learning.validation_examples(catalogue, pair, rows, sources, settings.shortlist))

    fitting = _seconds(world, fit)
    make_lists(rows[:2])
    listing = _seconds(world, lambda: make_lists(rows)) / (len(rows) * len(pair.trained_sides))
    return StagePace(fitting, max(listing - pace.ranking, listing / 4), unit)


def finishing(graph: Graph, train: TrainSettings, pace: Pace, stage: StagePace, processes: int) -> float:
    """The seconds from the last validation to the saved model. Of the test split it takes only the size."""
    seconds = SAVING * stage.unit
    counts = {
        split: {name: len(graph.triples(name, split)) for name in graph.schema.pairs}
        for split in ("valid", "test")
    }
    queries = {
        split: {name: count * len(graph.schema.pairs[name].sides) for name, count in own.items()}
        for split, own in counts.items()
    }
    for name, pair in graph.schema.pairs.items():
        sides, valid = len(pair.trained_sides), counts["valid"][name]
        calibrated = sides * sum(min(own[name], CALIBRATED) for own in counts.values())
        shares = [
            min((train.eval_sample or np.inf) / max(sum(own.values()), 1), 1) for own in queries.values()
        ]
        of_valid, of_test = (own[name] * share for own, share in zip(queries.values(), shares, strict=True))
        learned = sides * min(valid, train.eval_sample or valid, learning.MOST_TRIPLES)
        rankings = 2 * (of_valid + of_test) + 2 * calibrated + 3 * learned * (pace.scorers > 1)
        if train.rerank and pair.one_to_one:
            entities = sum(graph.schema.entities[type] for type in {pair.head, pair.tail})
            seconds += stage.unit * MATCHING * entities
            rankings += entities
        elif train.rerank and valid >= learning.FEWEST_TRIPLES:
            asked = learned + of_test + calibrated * (1 if shares == [1, 1] else 2)
            rehearsed = _rehearsed(graph, pair, learned)
            seconds += stage.fitting * (1 + FOLDS * bool(rehearsed))
            seconds += stage.listing * (learned + asked + rehearsed)
            seconds += stage.unit * GROWING * (rehearsed or learned) / min(processes, FOLDS)
            seconds += stage.unit * ASKING * asked * train.rerank.shortlist / processes
            rankings += learned + asked
        seconds += rankings * pace.ranking
    return seconds


def _rehearsed(graph: Graph, pair: Pair, learned: int) -> float:
    """The lists that are made from training triples, where validation has too few."""
    if learned >= learning.ENOUGH_QUERIES or pair.time:
        return 0
    held_out = min(learning.HELD_OUT_SHARE * len(graph.triples(pair.name, "train")), learning.MOST_HELD_OUT)
    return FOLDS * held_out * len(pair.trained_sides)


def _reference_work() -> None:
    sum(range(3_000_000))


def _seconds(world: World, work: Callable[[], Any]) -> float:
    start = time.monotonic()
    work()
    return max(world.gather_objects(time.monotonic() - start))
