"""The course of `auto`: look at the tables, plan within the budget, and train the final run."""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from kglink.build import build_as, build_graph
from kglink.config import Config, load_config, settings_alone
from kglink.data.graph import Graph
from kglink.data.importing.sources import PairSource
from kglink.distributed.world import World
from kglink.errors import InputError
from kglink.prediction.predictor import LinkPredictor
from kglink.support.console import note, warn
from kglink.support.files import discard, write_text
from kglink.support.hashing import digest
from kglink.support.yaml_reader import read_yaml
from kglink.training.run.folder import TRIALS, RunFolder
from kglink.training.trainer import Trainer
from kglink.tuning.auto.choices import Choice, applied, commented, from_json
from kglink.tuning.auto.journal import Journal
from kglink.tuning.auto.planning import Planner
from kglink.tuning.auto.survey import choices_of_data, choices_of_pairs

MOST_MINUTES = 7 * 24 * 60
GRACE = 0.05  # Of the budget. A run that is this late is cut short, as when the machine has slowed down.
CHECKED_EVERY = 10
HEADER = (
    "`kglink auto` chose the settings that have a comment, and {trials} lists what it tried.",
    "To repeat the run, or to change it, give `kglink train` this file and another output:",
    "  kglink train config.yaml output=runs/again",
)


class Task(NamedTuple):
    """A `config` with the `choices` that were added to it, and the `graph`, which it may have named."""

    config: Config
    graph: Graph
    choices: list[Choice]
    is_imported: bool


def auto(
    source: str | os.PathLike[str] | Graph,
    *,
    minutes: float = 10,
    output: str | os.PathLike[str] | None = None,
    overrides: Sequence[str] = (),
    overwrite: bool = False,
) -> LinkPredictor:
    """Choose what the config leaves open, train within about `minutes`, and return the trained model.

    `source` is a config's file, a folder or file of triples, or a `Graph`. `overrides` are written as on the
    command line, such as "train.seed=1". The run is in `output`, and the same call resumes it.
    """
    started = time.monotonic()
    overrides = [overrides] if isinstance(overrides, str) else list(overrides)
    overrides += [f"output={os.fspath(output)}"] if output is not None else []
    if isinstance(source, Graph):
        task = Task(check(settings_alone(overrides), minutes), _with_choices(source), [], is_imported=False)
    else:
        task = task_of(check(load_config(source, overrides), minutes))
    final = planned(task, minutes, overwrite, started)
    final.train()
    return final.model


def check(config: Config, minutes: float) -> Config:
    if isinstance(minutes, bool) or not isinstance(minutes, int | float) or not 0 < minutes <= MOST_MINUTES:
        raise InputError(f"minutes: must be above 0 and at most {MOST_MINUTES:,} (got {minutes!r})")
    if config.train.warm_start:
        raise InputError("train.warm_start: the old model decides the encoders, so use `kglink train`")
    return config


def task_of(config: Config) -> Task:
    """It needs no other process, so it can be done before they join."""
    graph = build_graph(config)
    config, choices = applied(config, choices_of_data(config, graph))
    return Task(config, build_graph(config) if choices else graph, choices, is_imported=True)


def _with_choices(graph: Graph) -> Graph:
    """A graph from Python has no config that could hold the choices, so they are printed."""
    for (_, pair, key), value, reason in choices_of_pairs(graph.pair_sources, graph):
        source = graph.pair_sources[str(pair)]
        given = {name: own for name, own in source if name in source.model_fields_set and own is not None}
        if key not in given:
            note(f"pairs.{pair}.{key}={value}: {reason}")
            graph = graph.imported_with(
                {**graph.pair_sources, str(pair): PairSource.parse(given | {str(key): value})}
            )
    return graph


def planned(task: Task, minutes: float, overwrite: bool, started: float) -> "FinalRun":
    """Search, or go on with the search in the config's `output`. Collective."""
    world, output = World.launched(), Path(task.config.output).expanduser()
    run, scratch = RunFolder(output, world), output / "checkpoints" / "trial"
    with run.claimed():
        if overwrite:
            run.clear()
        journal = Journal.open(output, _request(task), minutes, world, started)
        if journal.record.plan is None:
            if journal.record.measured:
                note(f"resuming the search in {output} after {len(journal.record.trials)} trials")
            journal.record.plan = Planner(task.config, task.graph, journal, scratch).plan()
            journal.close()
        if world.is_main:
            discard(scratch)
            write_text(output / TRIALS, journal.table_text(task.config.train.monitor))
    config, choices = applied(task.config, from_json(journal.record.plan))
    # The columns that encoders name help to read a table, so this is the graph that `kglink train` would get.
    final = build_as(FinalRun, config, build_graph(config) if task.is_imported else task.graph)
    final.journal, final.choices = journal, task.choices + choices
    return final


def _request(task: Task) -> str:
    """The config, less what says where things are and who is told, and the data."""
    incidental: Any = {"data_dir": True, "output": True, "wandb": True, "train": {"report_to", "workers"}}
    values = task.config.model_dump(exclude=incidental, exclude_defaults=True, warnings=False)
    return digest(values, task.graph.fingerprint)


class FinalRun(Trainer):
    """An ordinary run, which explains its config and watches the clock."""

    journal: Journal
    choices: list[Choice]

    def _call(self, hook: str, *arguments: Any) -> None:
        super()._call(hook, *arguments)
        if hook == "on_start" and self.world.is_main:
            path, header = self.args.output / "config.yaml", [line.format(trials=TRIALS) for line in HEADER]
            write_text(path, commented(read_yaml(path), self.choices, header))
        if hook == "on_step" and self.step % CHECKED_EVERY == 0 and self._is_late():
            self._state.progress.stopped_early = True
            warn(f"steps have become slower, so training ends at step {self.step:,} to keep the budget")

    def _is_late(self) -> bool:
        """Only a length that `auto` chose is cut, and never below the time that was planned for it."""
        record = self.journal.record
        is_chosen = any(own.keys in (("train", "epochs"), ("train", "max_steps")) for own in self.choices)
        if not is_chosen or self._state.is_over:
            return False
        is_short = self.journal.left() + GRACE * 60 * record.minutes < record.measured["finishing"]
        has_had_time = self.journal.spent() - record.seconds > record.measured["training"]
        return is_short and has_had_time
