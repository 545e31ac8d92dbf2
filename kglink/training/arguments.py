"""The settings of training. docs/training.md explains each; those left as None are chosen from the graph."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
)

from kglink.batching.groups import Order
from kglink.batching.negatives import Negatives
from kglink.support.settings import Settings, explain
from kglink.training.reporting.wandb_settings import WandbSettings


class LearningRates(Settings):
    """Tables and relation vectors use Adagrad; networks and transformers use AdamW."""

    tables: NonNegativeFloat | None = None
    relations: NonNegativeFloat | None = None
    networks: NonNegativeFloat = 1e-3
    transformer: NonNegativeFloat = 5e-5


class Mining(Settings):
    """Each query keeps `depth` candidates after the `skip` hardest. A step draws `negatives.hard` of them."""

    every: PositiveInt | None = None
    skip: NonNegativeInt = 0
    depth: PositiveInt | None = None


class Mixing(Settings):
    """What is fitted on validation data. `paths` is the most links in a path that counts as evidence."""

    by_relation: bool = True
    paths: int = Field(default=0, ge=0, le=8)
    link_counts: bool = True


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
    decay: Literal["none", "linear", "cosine"] = "none"
    weight_decay: NonNegativeFloat = 0.0
    clip: PositiveFloat | None = None
    n3: NonNegativeFloat | None = None
    l2: NonNegativeFloat = 0.0

    mix: Mixing = Field(default_factory=Mixing)
    monitor: str = "mrr"
    eval_every: PositiveInt | None = None
    eval_epochs: PositiveInt | None = None
    eval_sample: PositiveInt | None = None
    patience: PositiveInt | None = 5
    log_every: PositiveInt = 10
    checkpoint_every: PositiveInt = 1000

    @field_validator("learning_rate", mode="before")
    @classmethod
    def _one_for_all(cls, value: Any) -> Any:
        return dict.fromkeys(LearningRates.model_fields, value) if isinstance(value, int | float) else value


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
