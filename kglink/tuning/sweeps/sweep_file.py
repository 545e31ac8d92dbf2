"""A sweep file in wandb's format."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from kglink.errors import InputError, under
from kglink.support.settings import Settings
from kglink.support.yaml_reader import read_yaml
from kglink.tuning.sweeps.hyperband import Hyperband
from kglink.tuning.sweeps.parameters import LONGEST_GRID, Parameter, read_parameters

# These tell wandb's agent what to start, and describe the sweep to people.
IGNORED = ("program", "command", "description")
NOT_TO_SWEEP = {
    "output": "each trial gets a folder of its own",
    "wandb": "it changes no result",
    "train.monitor": "the sweep's `metric` decides it",
    "train.eval_sample": "trials must be measured on the same queries",
}


class SweepMetric(Settings):
    name: str
    goal: Literal["maximize", "minimize"] | None = None
    target: float | None = None


class Sweep(Settings):
    method: Literal["grid", "random", "bayes"]
    parameters: dict[str, Parameter]
    metric: SweepMetric | None = None
    run_cap: PositiveInt | None = None
    early_terminate: Hyperband | None = None
    name: str | None = Field(None, min_length=1)
    project: str | None = None
    entity: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.method != "grid" and self.run_cap is None:
            raise ValueError(f"run_cap: give the number of trials, as the method {self.method} has no end")
        for key, parameter in self.parameters.items():
            for fixed, reason in NOT_TO_SWEEP.items():
                if is_within(key, fixed):
                    raise ValueError(f"parameters.{key}: cannot be swept, as {reason}")
            if self.method == "grid" and parameter.grid is None:
                ranges = f"a range of at most {LONGEST_GRID:,} whole numbers or multiples of `q`"
                raise ValueError(f"parameters.{key}: a grid needs `values`, or {ranges}")
        return self

    def describe(self) -> dict[str, Any]:
        """What decides the trials, apart from their number."""
        own = self.model_dump(include={"method", "parameters", "early_terminate"}, exclude_defaults=True)
        return own | {"order of parameters": list(self.parameters)}


def read_sweep(path: Path) -> Sweep:
    values = read_yaml(path)
    with under(str(path), leading=True):
        if not isinstance(values, dict):
            raise InputError("a sweep file is a mapping, with the keys `method` and `parameters`")
        values = {key: value for key, value in values.items() if key not in IGNORED}
        return Sweep.parse(values | {"parameters": read_parameters(values.get("parameters"))})


def is_within(key: str, section: str) -> bool:
    return key == section or key.startswith(f"{section}.")
