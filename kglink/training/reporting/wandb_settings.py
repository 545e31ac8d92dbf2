"""The `wandb` section of a config."""

from typing import Literal

from kglink.support.settings import Settings


class WandbSettings(Settings):
    """Where a run's dashboard goes. `offline` writes it under the run folder and needs no account."""

    mode: Literal["offline", "online", "disabled"] = "offline"
    project: str = "kglink"
    entity: str | None = None
    name: str | None = None  # by default the name of the run folder
    tags: tuple[str, ...] = ()
    artifact: bool = False  # whether the best model is logged too
