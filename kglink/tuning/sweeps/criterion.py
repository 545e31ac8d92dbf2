"""The figure of validation by which trials are judged."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from kglink.config import Config
from kglink.errors import InputError
from kglink.evaluation.metrics import Metric, look_up
from kglink.model.specs import from_config
from kglink.tuning.sweeps.sweep_file import SweepMetric


class Criterion(NamedTuple):
    """Dashboards know it as `name`, and a config as `monitor`. Times `sign`, a higher value is better."""

    name: str
    monitor: str
    sign: int
    target: float | None

    def of(self, valid: Mapping[str, Any]) -> float:
        return look_up(dict(valid), self.monitor)

    def is_reached(self, value: float) -> bool:
        return self.target is not None and self.sign * value >= self.sign * self.target


def criterion_of(metric: SweepMetric | None, config: Config) -> Criterion:
    """Without a `metric`, it is the config's `train.monitor`."""
    metric = metric or SweepMetric(name=f"valid/{config.train.monitor}")
    monitor = _monitor(metric.name)
    custom = [from_config(Metric, spec.model_dump(), f"metrics.{n}") for n, spec in enumerate(config.metrics)]
    lower_is_better = ["mean_rank", *(own.key for own in custom if not own.higher_is_better)]
    sign = -1 if monitor.rpartition(".")[2] in lower_is_better else 1
    if metric.goal not in (None, goal := "maximize" if sign > 0 else "minimize"):
        raise InputError(f"metric.goal: must be {goal} for {metric.name}, or the worst trial would win")
    return Criterion(metric.name, monitor, sign, metric.target)


def _monitor(name: str) -> str:
    """From the key of a dashboard's curve to a path in the metrics of validation."""
    section, _, key = name.partition("/")
    if re.match(r"(results/)?test($|[/_.])", name):
        raise InputError(
            f"metric.name: {name} is of the test split. A model that was chosen by it has no honest test "
            "left, so name a metric of validation, such as valid/mrr."
        )
    if re.match(r"(popularity|baselines)\.|(.*\.)?(queries|sampled_from)$", key):
        raise InputError(f"metric.name: {name} is the same for every trial")
    if group := re.fullmatch(r"valid_mrr_(by_\w+)", section):
        return f"{group[1]}.{key.replace('|', '/')}.mrr"
    if section not in ("valid", "valid_classification") or not key:
        raise InputError(
            "metric.name: trials are judged on validation, by a name such as valid/mrr, valid/recall@20 or "
            f"valid_mrr_by_pair/NAME (got {name!r})"
        )
    return key
