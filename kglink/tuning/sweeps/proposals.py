"""The next trial follows from the seed and the trials before it, so a resume needs no sampler's state."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from kglink.support.hashing import digest, seed_of
from kglink.tuning.sweeps.ledger import Trial
from kglink.tuning.sweeps.sweep_file import Sweep

RANDOM_TRIALS = 5  # Of the method bayes, before it has anything to learn from.
GUIDED_DRAWS, RANDOM_DRAWS = 10, 2000
Draw = dict[str, int | float]


def propose(sweep: Sweep, trials: Sequence[Trial], seed: int, sign: int) -> Trial | None:
    """The same settings would give the same result, so none is tried twice. None if no other is found."""
    number, tried = len(trials) + 1, {digest(trial.parameters) for trial in trials}
    for draw in _draws(sweep, trials, seed_of(seed, "sweep", number) % 2**32, sign):
        parameters = parameters_at(sweep, draw)
        if digest(parameters) not in tried:
            return Trial(number=number, parameters=parameters, draw=draw)
    return None


def parameters_at(sweep: Sweep, draw: Draw) -> dict[str, Any]:
    parameters = {}
    for key, parameter in sweep.parameters.items():
        listed = parameter.grid if sweep.method == "grid" else parameter.choices
        parameters[key] = listed[int(draw[key])] if listed else parameter.at(draw[key])
    return parameters


def grid_size(sweep: Sweep) -> int:
    return math.prod(len(parameter.grid or ()) for parameter in sweep.parameters.values())


def random_draws(sweep: Sweep, seed: int) -> Iterator[Draw]:
    random = np.random.default_rng(seed)
    lists = {key: p.grid if sweep.method == "grid" else p.choices for key, p in sweep.parameters.items()}
    while True:
        yield {key: int(random.integers(len(own))) if own else random.random() for key, own in lists.items()}


def _draws(sweep: Sweep, trials: Sequence[Trial], seed: int, sign: int) -> Iterator[Draw]:
    if sweep.method == "grid":
        places = product(*(range(len(parameter.grid or ())) for parameter in sweep.parameters.values()))
        for point in places:
            yield dict(zip(sweep.parameters, point, strict=True))
        return
    if sweep.method == "bayes" and len(trials) >= RANDOM_TRIALS:
        yield from _guided_draws(sweep, trials, seed, sign)
    yield from islice(random_draws(sweep, seed), RANDOM_DRAWS)


def _guided_draws(sweep: Sweep, trials: Sequence[Trial], seed: int, sign: int) -> list[Draw]:
    """By Optuna's TPE. A trial without a result counts as the worst, so that the search avoids its like."""
    space: dict[str, BaseDistribution] = {
        key: CategoricalDistribution(range(len(own.choices))) if own.choices else FloatDistribution(0, 1)
        for key, own in sweep.parameters.items()
    }
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for trial in trials:
            value = -math.inf if trial.value is None else sign * trial.value
            study.add_trial(optuna.trial.create_trial(params=trial.draw, distributions=space, value=value))
        return [study.ask(space).params for _ in range(GUIDED_DRAWS)]
    finally:
        optuna.logging.set_verbosity(verbosity)
