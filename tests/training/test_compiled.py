"""A run with the compiled kernels against the same run with torch's own operations."""

import sys
from functools import cache

import numpy as np
import pyarrow as pa
import pytest
import torch

import kglink
from kglink.model import kernel_loading
from kglink.training import kernels
from tests.faults import history

KERNELS = ("complex_forward", "complex_backward", "exponentiate", "adagrad")


@pytest.fixture(scope="module")
def graph():
    """`aa` has loops and a symmetric relation, `ab` and `ba` are stacked, and `bb` asks only for tails."""
    random, pairs = np.random.default_rng(0), {}
    for head, tail in ("aa", "ab", "ba", "bb"):
        heads, relations, tails = random.integers(0, [20, 3, 20], (150, 3)).T
        table = pa.table({"head": heads, "relation": [f"r{r}" for r in relations], "tail": tails})
        pairs[head + tail] = {"head": head, "tail": tail, "train": table, "split": "none"}
    pairs["aa"] |= {"symmetric": ["r0"], "weight": 2}
    pairs["bb"]["predict"] = "tail"
    return kglink.Graph.from_tables(dict.fromkeys("ab"), pairs)


def train(graph, output, mask):
    encoders = {type: kglink.Embedding(scale=0.3) for type in "ab"}
    scorers = {"bb": kglink.Scorer(kglink.ComplEx(), temperature=0.5)}
    model = kglink.LinkPredictor(graph.schema, encoders, scorers, dim=22)
    negatives = {"uniform": 7, "mask": mask, "weighted": not mask}
    settings = {"max_steps": 8, "log_every": 1, "n3": 0.05, "l2": 0.02, "precision": "fp32"}
    args = kglink.TrainingArguments(
        output=output, batch_size=50, negatives=negatives, report_to=[], **settings
    )
    kglink.Trainer(model, graph, args).train()
    losses = torch.tensor([line["loss"] for line in history(output)])
    return [losses, *model.weights().values(), *(table.rows.local for table in model.tables().values())]


@pytest.mark.skipif(torch.cuda.is_available(), reason="the kernels are for CPUs")
@pytest.mark.parametrize("mask", [True, False])
def test_the_kernels_change_no_result(graph, tmp_path, monkeypatch, mask):
    called = set()
    for name in KERNELS:
        real = getattr(kernels, name)
        monkeypatch.setattr(kernels, name, lambda *a, name=name, real=real: called.add(name) or real(*a))
    monkeypatch.setattr(kernel_loading, "MOST_THREADS", torch.get_num_threads())
    plain = train(graph, tmp_path / "plain", mask)
    assert not called
    monkeypatch.setattr(kernel_loading, "FEWEST_NUMBERS", 1)
    torch.testing.assert_close(train(graph, tmp_path / "compiled", mask), plain, rtol=1e-4, atol=1e-4)
    assert called == set(KERNELS)


def test_the_powers_are_as_exact_as_fp32_and_a_nan_stays():
    exponents = np.linspace(-59.9, 0, 1001, dtype=np.float32)
    scores = np.stack([exponents, exponents, exponents])
    scores[1, :2], scores[2, 5] = [-np.inf, -61], np.nan
    top, sums = np.full(3, -1, np.float32), np.empty(3, np.float32)
    kernels.exponentiate(scores, np.zeros(1001, np.float32), np.float32(-60), top, sums)
    np.testing.assert_allclose(scores[0], np.exp2(exponents.astype(float)), rtol=4e-7)
    assert scores[1, :2].tolist() == [0, 0] and top[:2].tolist() == [0, 0] and np.isnan(sums[2])
    assert sums[0] == pytest.approx(np.exp2(exponents.astype(float)).sum())


def test_without_numba_a_run_warns_and_goes_on(graph, tmp_path, monkeypatch, capfd):
    monkeypatch.setitem(sys.modules, "numba", None)
    monkeypatch.delitem(sys.modules, "kglink.training.kernels")
    monkeypatch.delattr("kglink.training.kernels")
    monkeypatch.setattr(kernel_loading, "load_kernels", cache(kernel_loading.load_kernels.__wrapped__))
    monkeypatch.setattr(kernel_loading, "FEWEST_NUMBERS", 1)
    monkeypatch.setattr(kernel_loading, "MOST_THREADS", torch.get_num_threads())
    assert train(graph, tmp_path, mask=True)[0].isfinite().all()
    assert capfd.readouterr().err.count("slower without Numba") == (not torch.cuda.is_available())
