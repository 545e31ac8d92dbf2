"""The `parameters` of a sweep file, with the distributions that wandb defines."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, StrictInt, model_validator
from scipy import stats

from kglink.errors import InputError, suggest
from kglink.support.settings import Settings

RANGE, BELL, SHAPE = ("min", "max"), ("mu", "sigma"), ("a", "b")
ROUNDABLE = {"uniform": RANGE, "log_uniform": RANGE, "log_uniform_values": RANGE}
ROUNDABLE |= {"normal": BELL, "log_normal": BELL, "beta": SHAPE}
# The keys that each distribution reads.
KEYS: dict[str, tuple[str, ...]] = {
    "constant": ("value",),
    "categorical": ("values",),
    "categorical_w_probabilities": ("values", "probabilities"),
    "int_uniform": RANGE,
    "inv_log_uniform": RANGE,
    "inv_log_uniform_values": RANGE,
    **ROUNDABLE,
    **{f"q_{name}": (*keys, "q") for name, keys in ROUNDABLE.items()},
}
DIGITS = 4  # A drawn number is rounded, so that the table shows the very value that was tried.
LARGEST_EXPONENT, LONGEST_GRID, TINY = 700, 1000, 1e-9


class Parameter(Settings):
    """One setting's values. A search picks a place in `choices`, or else a quantile of the distribution."""

    distribution: str = ""
    value: Any = None
    values: list[Any] = []  # noqa: RUF012 (pydantic copies it)
    probabilities: list[NonNegativeFloat] = []  # noqa: RUF012
    min: StrictInt | float = 0
    max: StrictInt | float = 0
    q: StrictInt | float = 1
    mu: float = 0.0
    sigma: PositiveFloat = 1.0
    a: PositiveFloat = 1.0
    b: PositiveFloat = 1.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = self.model_fields_set - {"distribution"}
        self.distribution = name = self.distribution or self._implied(given)
        if name not in KEYS:
            raise ValueError(f"unknown distribution {name!r}. {suggest(name, KEYS)}")
        if unused := sorted(given - {*KEYS[name]}):
            raise ValueError(f"`{unused[0]}` means nothing to the distribution {name}")
        if missing := [key for key in KEYS[name] if key not in {*given, "q", *BELL, *SHAPE}]:
            raise ValueError(f"the distribution {name} needs `{missing[0]}`")
        if "values" in given and not self.values:
            raise ValueError("`values` is empty")
        if "probabilities" in given and (
            len(self.probabilities) != len(self.values) or not math.isclose(sum(self.probabilities), 1)
        ):
            raise ValueError("`probabilities` needs one for each of the `values`, and they must sum to 1")
        if "min" in given:
            self._check_range()
        if self.q <= 0:
            raise ValueError("`q` must be above 0")
        return self

    def _implied(self, given: set[str]) -> str:
        if "value" in given:
            return "constant"
        if "values" in given:
            return "categorical_w_probabilities" if "probabilities" in given else "categorical"
        if not given & {*RANGE}:
            raise ValueError("give `value`, `values`, `min` and `max`, or a `distribution`")
        return "int_uniform" if isinstance(self.min, int) and isinstance(self.max, int) else "uniform"

    def _check_range(self) -> None:
        name = self.distribution
        if self.min > self.max:
            raise ValueError(f"`min` is {self.min}, which is above `max`")
        if name == "int_uniform" and not (isinstance(self.min, int) and isinstance(self.max, int)):
            raise ValueError("int_uniform needs whole numbers as `min` and `max`")
        if name.endswith("_values") and self.min <= 0:
            raise ValueError(f"{name} needs a `min` above 0")
        if name.endswith("log_uniform") and max(-self.min, self.max) > LARGEST_EXPONENT:
            raise ValueError(f"{name} takes logarithms as `min` and `max`; {name}_values takes the values")

    @property
    def choices(self) -> list[Any] | None:
        """The values, if they are listed and equally likely."""
        return {"constant": [self.value], "categorical": self.values}.get(self.distribution)

    @property
    def grid(self) -> Sequence[Any] | None:
        """All values, if there are few enough to list."""
        if self.distribution in ("int_uniform", "q_uniform"):
            counts = range(round(self.min / self.q), round(self.max / self.q) + 1)
            return None if counts[LONGEST_GRID:] else list(map(self._multiple, counts))
        return self.choices or self.values or None

    def at(self, quantile: float) -> Any:
        """The value with this share of the distribution below it."""
        quantile = min(max(quantile, TINY), 1 - TINY)
        if self.probabilities:
            shares = np.cumsum(self.probabilities)
            return self.values[int(np.searchsorted(shares, quantile * shares[-1]))]
        if self.distribution == "int_uniform":
            return self.min + int(quantile * (self.max - self.min + 1))
        number = self._number_at(quantile)
        if self.distribution.startswith("q_"):
            return self._multiple(round(number / self.q))
        rounded = float(f"{number:.{DIGITS}g}")
        # A narrow range needs all its digits.
        low, high = sorted([self._number_at(TINY), self._number_at(1 - TINY)])
        return rounded if low <= rounded <= high and high - low > abs(number) / 10 else number

    def _number_at(self, quantile: float) -> float:
        name, between = self.distribution.removeprefix("q_"), self.min + quantile * (self.max - self.min)
        if name == "uniform":
            return between
        if name.endswith("log_uniform"):
            return math.exp(-between if name.startswith("inv_") else between)
        if name.endswith("log_uniform_values"):  # The inverse of such a number has the same distribution.
            return self.min * (self.max / self.min) ** quantile
        if name == "beta":
            return float(stats.beta.ppf(quantile, self.a, self.b))
        normal = float(stats.norm.ppf(quantile, self.mu, self.sigma))
        return math.exp(min(normal, LARGEST_EXPONENT)) if name == "log_normal" else normal

    def _multiple(self, count: int) -> int | float:
        return count * self.q if isinstance(self.q, int) else float(f"{count * self.q:.12g}")


def read_parameters(section: Any) -> dict[str, Parameter]:
    """By their dotted keys in a config. Those that are nested under `parameters` get such keys too."""
    parameters: dict[str, Parameter] = {}
    for key, parameter in _walk(section, ""):
        if key in parameters:
            raise InputError(f"parameters.{key}: stands twice")
        parameters[key] = parameter
    return parameters


def _walk(section: Any, prefix: str) -> Iterator[tuple[str, Parameter]]:
    if not (isinstance(section, dict) and section):
        example = "`dim: {values: [64, 128]}`"
        raise InputError(f"parameters.{prefix}".rstrip(".") + f": name the settings to try, as in {example}")
    for name, entry in section.items():
        key = prefix + name
        if not isinstance(entry, dict):
            raise InputError(f"parameters.{key}: write `{{values: [...]}}`, or `{{value: ...}}` for just one")
        if list(entry) == ["parameters"]:
            yield from _walk(entry["parameters"], f"{key}.")
        else:
            yield key, Parameter.parse(entry, f"parameters.{key}")
