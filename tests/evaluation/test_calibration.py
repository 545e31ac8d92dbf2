import json
from dataclasses import replace

import numpy as np
import pytest

from kglink import LinkPredictor
from kglink.evaluation.calibration.matching import examples_in, matching_metrics
from kglink.evaluation.calibration.probabilities import calibration_of
from kglink.ranking.logistic import Logistic, calibration_error
from tests.answering import links_of
from tests.toy import toy_trainer, write_toy


@pytest.fixture
def model(library_run):
    return LinkPredictor.from_pretrained(library_run)


def test_the_fit_recovers_true_probabilities_and_shares_them_with_rare_relations():
    random = np.random.default_rng(0)
    scores, relations = random.normal(size=(8000, 1)), random.integers(2, size=8000)
    truth = 1 / (1 + np.exp(-2 * scores[:, 0] - np.array([1, -1])[relations]))
    logistic = Logistic.fit(scores, relations, random.random(8000) < truth, count=3, rising=1)
    assert np.abs(logistic(scores, relations) - truth).max() < 0.04
    assert logistic(np.zeros((1, 1)), np.array([2])) == pytest.approx(0.5, abs=0.03)


def test_a_few_perfect_examples_give_no_certainty():
    scores = np.array([[-5.0], [-4], [4], [5]])
    relations = np.zeros(4, int)
    assert (
        0.6
        < Logistic.fit(scores, relations, scores[:, 0] > 0, count=1, rising=1)(scores, relations)[3]
        < 0.85
    )


def test_calibration_error_weighs_each_bin_by_its_size():
    found, labels = np.array([0.95, 0.95, 0.95, 0.25]), np.array([True, True, False, False])
    assert calibration_error(found, labels) == pytest.approx(0.75 * (0.95 - 2 / 3) + 0.25 * 0.25)


def test_reported_classification_follows_from_the_probabilities(model, library_run):
    run = library_run
    true = [row["probability"] for row in model.score(links_of(model.graph, "wrote", ["test"]))]
    false = {
        (r["head"], r["relation"], r["tail"]): r["probability"]
        for r in model.score(run.parent / "false-test.csv")
    }
    right = [p >= 0.5 for p in true] + [p < 0.5 for p in false.values()]
    reported = json.loads((run / "metrics.json").read_text())["test"]
    assert reported == model.evaluate()
    assert reported["classification"]["triples"] == len(right)
    assert reported["classification"]["accuracy"] == pytest.approx(np.mean(right))
    assert np.mean(right) > 0.9


def test_sampled_false_triples_serve_where_none_are_given(model):
    true, false = (row["probability"] for row in model.score([("p3", "t3"), ("p3", "t4")]))
    assert false < 0.5 < true


def test_none_is_the_answer_where_no_link_is_missing(model):
    # Each paper has one topic, and it is known.
    rows = list(model.predict_many([{"head": f"p{n}"} for n in range(24)], min_probability=0.5))
    assert [(row["tail"], row["score"], row["probability"]) for row in rows] == [(None, None, None)] * 24
    rows = model.predict("p3", min_probability=0.5, include_known=True)
    assert [row["tail"] for row in rows] == ["t3"]


def test_reported_precision_and_recall_follow_from_predictions(model, monkeypatch):
    answers = {}
    for head, relation, tail in links_of(model.graph, "wrote", ["test"]):
        answers.setdefault((head, relation, None), set()).add(tail)
    with model.catalogue() as catalogue:
        matchers = {("wrote", "tail"): calibration_of(catalogue, "wrote")["tail"]}
        reported = matching_metrics(catalogue, matchers, "test", examples_in(catalogue))

    absent = list(model.predict_many(list(answers), top_k=1))
    # A graph that knows no test triple has those among its candidates.
    known = model.graph.known("wrote", "tail", "all")
    hidden = known.packing.pack(*model.graph.triples("wrote", "test").T)
    monkeypatch.setattr(
        model.graph, "known", lambda *_: replace(known, keys=np.setdiff1d(known.keys, hidden))
    )
    present = list(model.predict_many(list(answers), top_k=1))
    right = [row["tail"] in tails for row, tails in zip(present, answers.values(), strict=True)]
    found, right = np.array([r["probability"] for r in present + absent]), np.pad(right, (0, len(absent)))
    assert reported["calibration_error"] == pytest.approx(calibration_error(found, right))
    assert reported["by_threshold"]["0.1"] == pytest.approx(
        {"precision": right[found >= 0.1].mean(), "recall": right[found >= 0.1].sum() / len(present)}
    )


def test_probabilities_fall_with_the_scores(model):
    found = [row["probability"] for row in model.predict("a9", "led", top_k=999)]
    assert found == sorted(found, reverse=True)
    assert 0 <= found[-1] < found[0] <= 1


def test_without_validation_triples_there_is_no_probability(model):
    rows = model.predict("a9", "knows")
    assert {row["probability"] for row in rows + model.score(rows)} == {None}


def test_a_failed_calibration_leaves_a_finished_run(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("kglink.training.run.results.fit_calibration", lambda *_: 1 / 0)
    metrics = toy_trainer(write_toy(tmp_path), "train.epochs=1").train()
    assert "calibration failed" in capsys.readouterr().err
    assert LinkPredictor.from_pretrained(tmp_path / "run").evaluate() == metrics["test"]
