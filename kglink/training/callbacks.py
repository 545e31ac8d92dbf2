"""Hooks into a run."""

from typing import Any


class Callback:
    """Define any of these. They are called on every process; `trainer.world.is_main` tells the main one."""

    def on_start(self, trainer: Any) -> None:
        """Before the first step, of a resumed run too."""

    def on_step(self, trainer: Any) -> None:
        """After each step; `trainer.step` is its number. `trainer.stop()` makes it the last."""

    def on_log(self, trainer: Any, record: dict[str, Any]) -> None:
        """With each line of `history.jsonl`. After a validation it has the metrics under `valid`."""

    def on_end(self, trainer: Any, metrics: dict[str, Any]) -> None:
        """With the content of `metrics.json`, once the best model is saved."""
