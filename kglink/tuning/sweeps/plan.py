"""A sweep on one config: each trial's settings, and the checks that come before any training."""

import json
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from kglink.build import build_graph
from kglink.config import PATH_KEYS, Config, load_config
from kglink.data.graph import Graph
from kglink.errors import InputError, under
from kglink.support.console import note
from kglink.training.run.identity import flat
from kglink.tuning.sweeps.criterion import criterion_of
from kglink.tuning.sweeps.ledger import Trial
from kglink.tuning.sweeps.proposals import parameters_at, random_draws
from kglink.tuning.sweeps.sweep_file import is_within, read_sweep

CHECKED_DRAWS = 100
# A sweep may be resumed with other values of these, as they change no result.
INCIDENTAL = {"output", "data_dir", "wandb", "train.monitor", "train.report_to", "train.workers"}
INCIDENTAL |= {"train.log_every", "train.checkpoint_every", "train.accumulation", "train.divide"}
MEASURED = ("ids", "valid", "predict", "symmetric", "repeats", "history")


class Plan:
    """`overrides` apply to every trial. An `output` among them is the sweep's folder."""

    def __init__(self, source: str, sweep_file: Path, overrides: Sequence[str]) -> None:
        self.source, self.sweep = source, read_sweep(sweep_file)
        named = {key: value for key in ("project", "entity") if (value := getattr(self.sweep, key))}
        self.overrides = [*as_overrides({f"wandb.{key}": value for key, value in named.items()}), *overrides]
        self.base = load_config(source, self.overrides)
        keys = [override.removeprefix("--").partition("=")[0] for override in overrides]
        output = Path(self.base.output).expanduser()
        self.folder = output if "output" in keys else Path(f"{output}-{sweep_file.stem}")
        self.group = self.base.wandb.group or self.sweep.name or self.folder.absolute().name
        with under(str(sweep_file), leading=True):
            self.criterion = criterion_of(self.sweep.metric, self.base)
            self._check_parameters(keys)
        self.graph = build_graph(self.base)
        if not any(len(self.graph.triples(pair, "valid")) for pair in self.graph.schema.pairs):
            raise InputError(
                "trials are judged on validation triples, and there are none. "
                "A pair's `split: {valid: 0.05}` holds some out."
            )
        train = self.base.train
        if "monitor" in train.model_fields_set and train.monitor != self.criterion.monitor:
            note(f"train.monitor is {self.criterion.monitor} in the trials, as that is the sweep's metric")

    def config_of(self, trial: Trial) -> Config:
        own = {"train.monitor": self.criterion.monitor, "wandb.group": self.group}
        own["output"] = str(self.folder / trial.name)
        own["wandb.name"] = "-".join(filter(None, [self.base.wandb.name, trial.name]))
        return load_config(self.source, [*self.overrides, *as_overrides(trial.parameters | own)])

    def graph_of(self, config: Config) -> Graph:
        graph = build_graph(config)
        base, own = _measured(self.graph), _measured(graph)
        if changed := [key for key in base | own if base.get(key) != own.get(key)]:
            raise InputError(f"its settings change what validation measures ({changed[0]})")
        return graph

    def identity(self) -> dict[str, Any]:
        """A setting at its default is left out, so one that a later kglink adds changes nothing."""
        settings = flat(self.base.model_dump(exclude_defaults=True, warnings=False))
        identity = {key: v for key, v in settings if not any(is_within(key, free) for free in INCIDENTAL)}
        identity |= dict(flat(self.sweep.describe() | {"metric": self.criterion.monitor}, "sweep"))
        identity |= dict(flat(self.graph.describe(), "data"))
        return json.loads(json.dumps(identity, default=str))

    def _check_parameters(self, overridden: Sequence[str]) -> None:
        """Some values may be refused, or some combinations. A fault in all of them is one of the file."""
        for key in self.sweep.parameters:
            if clash := next((other for other in overridden if is_within(other, key)), None):
                raise InputError(f"parameters.{key}: would replace the {clash} of the command line")
        if self.base.train.warm_start and "train.warm_start" in self.sweep.parameters:
            raise InputError("parameters.train.warm_start: to sweep it, leave it out of the config")
        errors = []
        for draw in islice(random_draws(self.sweep, 0), CHECKED_DRAWS):
            try:
                load_config(self.source, [*self.overrides, *as_overrides(parameters_at(self.sweep, draw))])
                return
            except InputError as error:
                errors.append(str(error))
        raise InputError(f"its parameters give no valid config: {max(errors, key=errors.count)}")


def as_overrides(settings: Mapping[str, Any]) -> list[str]:
    """A section comes before the keys in it, which it would replace."""
    overrides = []
    for key in sorted(settings, key=lambda key: key.count(".")):
        if key in PATH_KEYS and settings[key] is None:  # An override would take `null` for a file's name.
            continue
        text = settings[key] if key in PATH_KEYS else json.dumps(settings[key], ensure_ascii=False)
        overrides.append(f"{key}={text}")
    return overrides


def _measured(graph: Graph) -> dict[str, Any]:
    """What decides the queries of validation and their candidates."""
    return {key: value for key, value in graph.describe().items() if key.rpartition(".")[2] in MEASURED}
