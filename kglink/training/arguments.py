"""The settings of training. docs/training.md explains each; those left as None are chosen from the graph."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import pydantic
from accelerate.tracking import LOGGER_TYPE_TO_CLASS, GeneralTracker, get_available_trackers
from accelerate.utils import LoggerType
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from kglink.batching.groups import Order
from kglink.batching.negatives import Negatives
from kglink.errors import InputError, suggest
from kglink.ranking.evidence.kinds import KINDS, class_path
from kglink.support.settings import Settings, explain


class LearningRates(Settings):
    """Tables and relation vectors use Adagrad; networks and transformers use AdamW."""

    tables: NonNegativeFloat | None = None
    relations: NonNegativeFloat | None = None
    networks: NonNegativeFloat = 1e-3
    transformer: NonNegativeFloat = 5e-5
    words: NonNegativeFloat | None = None  # For tables that hold no id vectors. By default `tables`.


def for_all_parts(rate: float) -> dict[str, float]:
    return {part: rate for part in LearningRates.model_fields if part != "words"}


class Mining(Settings):
    """Each query keeps `depth` candidates after the `skip` hardest. A step draws `negatives.hard` of them."""

    every: PositiveInt | None = None
    skip: NonNegativeInt = 0
    depth: PositiveInt | None = None
    index: bool = False  # whether each round builds an index, and searches through it


class Mixing(Settings):
    """What is fitted on validation data. `paths` is the most links in a path that counts as evidence."""

    by_relation: bool = True
    paths: int = Field(default=0, ge=0, le=8)
    link_counts: bool = True


class Reranking(Settings):
    """The second stage. `evidence` has built-in kinds, and your own sources as classes or `module:Class`."""

    shortlist: int = Field(default=200, ge=2, le=2000)
    evidence: tuple[Any, ...] = KINDS
    other_graphs: bool = False  # whether a stage for graphs with other entities is fitted and saved too

    @pydantic.field_serializer("evidence")
    def _name_sources(self, value: tuple[Any, ...]) -> list[str]:
        return [choice if isinstance(choice, str) else class_path(choice) for choice in value]


class WandbSettings(Settings):
    """The `wandb` section of a config. `offline` writes under the run folder and needs no account."""

    mode: Literal["offline", "online", "disabled"] = "offline"
    project: str = "kglink"
    entity: str | None = None
    name: str | None = None  # by default the name of the run folder
    group: str | None = None  # wandb shows the runs of a group together, such as the trials of a sweep
    tags: tuple[str, ...] = ()
    artifact: bool = False  # whether the best model is logged too

    def allowed_mode(self) -> str:
        """`WANDB_MODE` can hold a run back, as on a cluster without a network, but never puts one online."""
        modes = (self.mode, os.environ.get("WANDB_MODE"))
        return next(mode for mode in ("disabled", "offline", "online") if mode in modes)


class TrainSettings(Settings):
    """The `train` section of a config."""

    epochs: NonNegativeInt | None = None
    max_steps: NonNegativeInt | None = None
    seed: int = 0
    warm_start: str | Path | None = None

    batch_size: PositiveInt | None = None
    batch_tokens: PositiveInt | None = None
    order: Order = "random"
    divide: str | Callable[..., Any] | None = None
    accumulation: PositiveInt = 1
    workers: NonNegativeInt | None = None
    negatives: Negatives = Field(default_factory=Negatives)
    mining: Mining = Field(default_factory=Mining)

    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    learning_rate: LearningRates = Field(default_factory=LearningRates)
    warmup: NonNegativeInt = 0
    decay: Literal["none", "linear", "cosine"] | None = None
    weight_decay: NonNegativeFloat = 0.0
    clip: PositiveFloat | None = None
    n3: NonNegativeFloat | None = None
    l2: NonNegativeFloat = 0.0

    mix: Mixing = Field(default_factory=Mixing)
    rerank: Reranking | Literal[False] | None = None  # By default it is on where a pair is `one_to_one`.
    monitor: str = "mrr"
    eval_every: PositiveInt | None = None
    eval_epochs: PositiveInt | None = None
    eval_sample: PositiveInt | None = None
    patience: PositiveInt | None = 5
    log_every: PositiveInt = 10
    checkpoint_every: PositiveInt = 1000
    report_to: Any = "wandb"

    @pydantic.field_validator("report_to")
    @classmethod
    def _check_trackers(cls, value: Any) -> Any:
        chosen_trackers(value)
        return value

    @pydantic.field_serializer("report_to")
    def _name_trackers(self, value: Any) -> list[str]:
        return [choice.name if isinstance(choice, GeneralTracker) else choice for choice in _listed(value)]

    @pydantic.field_validator("rerank", mode="before")
    @classmethod
    def _on_or_off(cls, value: Any) -> Any:
        return {} if value is True else value

    @pydantic.field_validator("learning_rate", mode="before")
    @classmethod
    def _one_for_all(cls, value: Any) -> Any:
        return for_all_parts(value) if isinstance(value, int | float) else value


class TrainingArguments(TrainSettings):
    """The keys of a config's `train` section, with its `output` and `wandb`.

    With `overwrite`, a run that is in `output` is deleted rather than resumed.
    """

    output: Path = Path("runs/kglink")
    wandb: WandbSettings = Field(default_factory=WandbSettings)
    overwrite: bool = False

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise explain(error, values) from None


def chosen_trackers(report_to: Any) -> list[str | GeneralTracker]:
    """The names and instances in `report_to`. Accelerate would skip a tracker whose package is missing."""
    installed, known = list(map(str, get_available_trackers())), [*LOGGER_TYPE_TO_CLASS, "all", "none"]
    chosen: list[str | GeneralTracker] = []
    for choice in _listed(report_to):
        if isinstance(choice, GeneralTracker):
            if not hasattr(choice, "name"):
                raise InputError(f"the tracker {type(choice).__name__} needs a `name`")
            chosen.append(choice)
        elif choice not in known:
            raise InputError(f"unknown tracker {choice!r}. {suggest(choice, known)}")
        elif choice == "all":
            chosen += installed
        elif choice in LoggerType.list() and choice not in installed:
            raise InputError(f"{choice} is not installed. Install it with: pip install {choice}")
        elif choice != "none":
            chosen.append(choice)
    return list(dict.fromkeys(chosen))


def _listed(report_to: Any) -> list[str | GeneralTracker]:
    choices = report_to if isinstance(report_to, list | tuple) else [report_to]
    return [choice if isinstance(choice, GeneralTracker) else str(choice) for choice in choices]
