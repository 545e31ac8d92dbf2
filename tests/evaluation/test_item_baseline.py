import numpy as np
import pyarrow as pa
import pytest

import kglink
from kglink.evaluation import item_baseline
from kglink.ranking.evidence.item_to_item import PENALTY

USERS, FILMS = 60, 40


@pytest.fixture(scope="module")
def graph():
    """Four tastes, each for ten films."""
    random = np.random.default_rng(0)
    likes = [(u, 10 * (u % 4) + f) for u in range(USERS) for f in random.choice(10, 8, replace=False)]
    table = {"head": [f"u{u}" for u, _ in likes], "tail": [f"f{f}" for _, f in likes]}

    pair = {"head": "user", "tail": "film", "file": pa.table(table), "split": {"valid": 40, "test": 40}}
    return kglink.Graph.from_tables({"user": {}, "film": {}}, {"likes": pair | {"predict": "tail"}})


def plain_ranks(graph, items, allowed):
    holds, known = np.zeros((2, USERS, FILMS))
    holds[tuple(graph.triples("likes", "train")[:, ::2].T)] = 1
    for split in ("train", "valid", "test"):
        known[tuple(graph.triples("likes", split)[:, ::2].T)] = 1
    kept = np.sort(np.argsort(-holds.sum(0), kind="stable")[:items])
    together = holds[:, kept].T @ holds[:, kept]
    inverse = np.linalg.inv(together + PENALTY * together.diagonal().mean() * np.eye(len(kept)))
    scores = np.zeros((USERS, FILMS))
    scores[:, kept] = holds[:, kept] @ (np.eye(len(kept)) - inverse / inverse.diagonal()).round(5)
    for user, _, film in graph.triples("likes", "test"):
        if film in allowed:
            rivals = scores[user, [other for other in allowed if not known[user, other]]]
            yield 1 + (rivals > scores[user, film]).sum() + (rivals == scores[user, film]).sum() / 2


@pytest.mark.parametrize(("items", "allowed"), [(FILMS, None), (25, None), (25, np.arange(0, FILMS, 2))])
def test_it_ranks_as_a_dense_ease_does(graph, monkeypatch, items, allowed):
    monkeypatch.setattr(item_baseline, "ITEMS", items)
    item_baseline._FITTED.clear()
    (model := kglink.LinkPredictor(graph.schema, dim=4)).fit(graph)
    model.build()
    model.place(kglink.World())
    with model.catalogue() as catalogue:
        found = kglink.evaluate(catalogue, candidates=None if allowed is None else {"film": allowed})
    expected = list(plain_ranks(graph, items, range(FILMS) if allowed is None else allowed))
    assert found.results[0].baselines["item_to_item"].tolist() == expected
    assert items < FILMS or found.metrics["baselines"]["item_to_item"]["mrr"] > 0.5


def test_a_run_that_loses_to_it_says_so(graph, tmp_path, capsys):
    item_baseline._FITTED.clear()
    args = kglink.TrainingArguments(epochs=0, output=tmp_path, report_to="none")
    kglink.Trainer(kglink.LinkPredictor(graph.schema, dim=4), graph, args).train()
    assert "the item_to_item baseline beats this model" in capsys.readouterr().err
