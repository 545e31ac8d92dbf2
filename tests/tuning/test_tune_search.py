"""Sweep files, and the trials that they propose. Nothing is trained here."""

import math
import re

import numpy as np
import pytest
from scipy import stats

from kglink.errors import InputError
from kglink.tuning.sweeps.hyperband import Hyperband
from kglink.tuning.sweeps.parameters import Parameter
from kglink.tuning.sweeps.proposals import propose
from kglink.tuning.sweeps.sweep_file import read_sweep
from tests.launch import ROOT


@pytest.fixture
def sweep_of(tmp_path):
    def read(text):
        (tmp_path / "sweep.yaml").write_text(text)
        return read_sweep(tmp_path / "sweep.yaml")

    return read


def search(sweep, count, value_of=lambda parameters: 0.0, seed=0, sign=1):
    trials = []
    while len(trials) < count and (trial := propose(sweep, trials, seed, sign)):
        trials.append(trial.model_copy(update={"value": value_of(trial.parameters)}))
    return [trial.parameters for trial in trials]


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"min": -1, "max": 3.0}, stats.uniform(-1, 4)),
        ({"distribution": "log_uniform_values", "min": 1e-4, "max": 1}, stats.loguniform(1e-4, 1)),
        ({"distribution": "inv_log_uniform_values", "min": 0.1, "max": 9}, stats.loguniform(0.1, 9)),
        ({"distribution": "log_uniform", "min": -3, "max": 1}, stats.loguniform(math.exp(-3), math.e)),
        ({"distribution": "inv_log_uniform", "min": -3, "max": 1}, stats.loguniform(1 / math.e, math.exp(3))),
        ({"distribution": "normal", "mu": 5, "sigma": 2}, stats.norm(5, 2)),
        ({"distribution": "log_normal", "mu": 1}, stats.lognorm(1, scale=math.e)),
        ({"distribution": "beta", "a": 2, "b": 5}, stats.beta(2, 5)),
        ({"min": 0.99991, "max": 0.99999}, stats.uniform(0.99991, 0.00008)),
    ],
)
def test_numbers_have_their_distribution(entry, expected):
    quantiles = np.linspace(0.05, 0.95, 19)
    drawn = sorted(map(Parameter.parse(entry).at, quantiles.tolist()))
    assert expected.cdf(drawn) == pytest.approx(quantiles, abs=0.002)


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"min": 1, "max": 4}, [1, 1, 2, 2, 3, 3, 4, 4]),
        ({"values": ["a", "b", "c"], "probabilities": [0.25, 0, 0.75]}, [*"aacccccc"]),
        ({"distribution": "q_uniform", "min": 0, "max": 64, "q": 32}, [0, 0, 32, 32, 32, 32, 64, 64]),
        ({"distribution": "q_log_uniform_values", "min": 1, "max": 4}, [1, 1, 2, 2, 2, 3, 3, 4]),
    ],
)
def test_discrete_values_have_their_shares(entry, expected):
    drawn = [Parameter.parse(entry).at((place + 0.5) / 8) for place in range(8)]
    assert repr(drawn) == repr(expected)


def test_a_grid_has_every_combination_once(sweep_of):
    nested = "train: {parameters: {seed: {min: 1, max: 2}, l2: {value: 0.5}}}"
    sweep = sweep_of(f"method: grid\nprogram: x\nparameters: {{dim: {{values: [8, 4, 8]}}, {nested}}}")
    expected = [{"dim": dim, "train.seed": seed, "train.l2": 0.5} for dim in (8, 4) for seed in (1, 2)]
    assert search(sweep, 10) == expected


@pytest.mark.parametrize("method", ["random", "bayes"])
def test_a_search_repeats_no_trial_and_ends_when_none_is_left(sweep_of, method):
    sweep = sweep_of(f"method: {method}\nrun_cap: 20\nparameters: {{dim: {{min: 1, max: 7}}}}")
    assert sorted(trial["dim"] for trial in search(sweep, 20)) == [*range(1, 8)]


@pytest.mark.parametrize("sign", [1, -1])
def test_bayes_closes_in_on_the_best_and_avoids_failures(sweep_of, sign):
    def value_of(parameters):
        return None if parameters["x"] > 0.6 else -sign * abs(parameters["x"] - 0.2)

    sweep = sweep_of("method: bayes\nrun_cap: 25\nparameters: {x: {min: 0.0, max: 1.0}}")
    late = np.array([trial["x"] for trial in search(sweep, 25, value_of, sign=sign)[13:]])
    assert np.median(abs(late - 0.2)) < 0.1  # Random draws would have 0.3.


def test_the_bundled_sweep_depends_on_the_seed_alone():
    sweep = read_sweep(ROOT / "configs" / "sweep.yaml")
    first, again, other = (search(sweep, 7, lambda own: own["train.n3"], seed) for seed in (0, 0, 1))
    assert first == again != other


def test_hyperband_stops_the_worse_two_thirds_at_its_brackets():
    rule = Hyperband(type="hyperband", min_iter=2)
    assert [count for count in range(30) if rule.is_bracket(count)] == [2, 6, 18]
    from_the_end = Hyperband(type="hyperband", max_iter=27, s=2)
    assert [count for count in range(30) if from_the_end.is_bracket(count)] == [3, 9]
    earlier = [[0, 9, 9], [0, 5, 9], [0, 1], [8]]
    assert [rule.is_poor(curve, earlier) for curve in ([0, 4], [0, 5], [6, 0])] == [True, False, False]
    assert rule.model_copy(update={"strict": True}).is_poor([6, 0], earlier)
    assert not any([rule.is_poor([0, 4, 4], earlier), rule.is_poor([0, 4], earlier[:1])])


GRID, DIM = "method: grid\nparameters: ", "\nparameters: {dim: {values: [4]}}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[1]", "a sweep file is a mapping"),
        ("method: grid", "parameters: name the settings to try"),
        ("method: genetic" + DIM, "method: Input should be 'grid', 'random' or 'bayes'"),
        ("method: bayes" + DIM, "run_cap: give the number of trials"),
        ("method: grid\ncontroller: {type: local}" + DIM, "controller: unknown key"),
        ("method: grid\nmetric: {name: valid/mrr, impute: best}" + DIM, "metric.impute: unknown key"),
        ("method: grid\nearly_terminate: {type: hyperband, max_iter: 9}" + DIM, "or `max_iter` and `s`"),
        (GRID + "{dim: [4, 8]}", "parameters.dim: write `{values: [...]}`"),
        (GRID + "{dim: {values: []}}", "parameters.dim: `values` is empty"),
        (GRID + "{dim: {vales: [4]}}", "Did you mean 'values'"),
        (GRID + "{dim: {values: [4], min: 2}}", "`min` means nothing to the distribution categorical"),
        (GRID + "{dim: {min: 2}}", "needs `max`"),
        (GRID + "{dim: {min: 8, max: 2}}", "above `max`"),
        (GRID + "{dim: {values: [1, 2], probabilities: [0.5, 0.6]}}", "must sum to 1"),
        (GRID + "{dim: {distribution: zipf}}", "unknown distribution 'zipf'"),
        (GRID + "{x: {distribution: log_uniform_values, min: 0, max: 1}}", "needs a `min` above 0"),
        (GRID + "{train.n3: {min: 0.0, max: 0.5}}", "parameters.train.n3: a grid needs `values`"),
        (GRID + "{train.seed: {min: 0, max: 10000000000}}", "a range of at most 1,000"),
        (GRID + "{train.eval_sample: {values: [9]}}", "must be measured on the same queries"),
        (GRID + "{a.b: {value: 1}, a: {parameters: {b: {value: 2}}}}", "parameters.a.b: stands twice"),
    ],
)
def test_a_faulty_file_is_refused(sweep_of, text, message):
    with pytest.raises(InputError, match=rf"sweep\.yaml: .*{re.escape(message)}"):
        sweep_of(text)
