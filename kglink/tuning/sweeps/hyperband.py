"""A sweep's `early_terminate`: a trial stops if earlier ones were better after as many validations."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from kglink.support.settings import Settings

LEAST_RIVALS = 2


class Hyperband(Settings):
    type: Literal["hyperband"]
    min_iter: PositiveInt | None = None
    max_iter: PositiveInt | None = None
    s: int | None = Field(None, ge=1, le=50)
    eta: float = Field(3, ge=1.1, le=1000)
    strict: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.min_iter is None) == (self.max_iter is None) or (self.max_iter is None) != (self.s is None):
            raise ValueError("give either `min_iter`, or `max_iter` and `s`")
        return self

    def is_bracket(self, count: int) -> bool:
        """Whether trials are compared after so many validations."""
        if self.max_iter and self.s:
            return count in (int(self.max_iter / self.eta**power) for power in range(1, self.s + 1))
        bracket = float(self.min_iter or 1)
        while int(bracket) < count:
            bracket *= self.eta
        return int(bracket) == count

    def is_poor(self, curve: Sequence[float], earlier: Sequence[Sequence[float]]) -> bool:
        """`curve` has a trial's validations so far, and `earlier` those of the others. Higher is better."""
        count = len(curve)
        rivals = sorted((other[count - 1] for other in earlier if len(other) >= count > 0), reverse=True)
        if len(rivals) < LEAST_RIVALS or not self.is_bracket(count):
            return False
        own = curve[-1] if self.strict else max(curve)
        return own < rivals[int(len(rivals) / self.eta)]
