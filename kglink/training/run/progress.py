"""Where a run stands: all that a checkpoint holds beside tensors.

There is no random state. Every draw is keyed by the seed and the step, so the step is the state.
"""

from dataclasses import dataclass, field
from typing import Any

from kglink.batching.batch import Batch


@dataclass
class Progress:
    step: int = 0
    epoch: int = 0
    position: int = 0
    triples: int = 0
    seconds: float = 0.0

    # Early stopping. `best` names the folder of the best weights; `stale` counts validations since.
    best: str | None = None
    best_step: int | None = None
    best_value: float | None = None
    stale: int = 0
    stopped_early: bool = False
    limit: list[int | None] = field(default_factory=list)

    mined: str | None = None
    mined_at: int | None = None

    # The record of the last step, until that step is validated and logged.
    pending: dict[str, Any] | None = None

    def advance(self, batch: Batch) -> None:
        self.step, self.epoch, self.position = self.step + 1, batch.next.epoch, batch.next.position
        self.triples += sum(batch.totals.values())
