import pandas as pd
import pytest

from kglink import InputError, LinkPredictor
from tests.toy import toy_trainer, write_toy


@pytest.fixture
def model(library_run):
    return LinkPredictor.from_pretrained(library_run)


def test_a_triple_has_the_score_that_predict_gives_it(model):
    rows = [
        row for query in [("007", "led"), ("p3", "about"), ("a9", "knows")] for row in model.predict(*query)
    ]
    rows = rows[::2] + rows[1::2]
    for triples in (rows, pd.DataFrame(rows), [(row["head"], row["relation"], row["tail"]) for row in rows]):
        scored = model.score(triples)
        assert [(r["head"], r["tail"], r["score"]) for r in scored] == [
            (r["head"], r["tail"], r["score"]) for r in rows
        ]
        assert [row["query"] for row in scored] == list(range(len(rows)))


def test_the_relation_may_be_given_once_or_inferred(model):
    assert model.score([("a9", "p3")], "led") == model.score([("a9", "led", "p3")])
    assert model.score([("p3", "t1")])[0]["relation"] == "about"
    assert model.score([]) == []


def test_a_pair_that_predicts_only_heads_scores_by_them(tmp_path):
    trainer = toy_trainer(write_toy(tmp_path), "pairs.about.predict=head", "train.epochs=1")
    trainer.train()
    rows = trainer.model.predict(tail="t2")
    assert [row["score"] for row in trainer.model.score(rows)] == [row["score"] for row in rows]


@pytest.mark.parametrize(
    ("triples", "message"),
    [
        ([("a9", "led", "p3"), ("a9", "led", "t3")], "row 2: 't3' is no entity of 'paper'"),
        ([("a9", "led", None)], "row 1: a triple needs a head and a tail"),
        (["a9", "led", "p3"], "row 1: expected"),
    ],
)
def test_a_bad_triple_is_named(model, triples, message):
    with pytest.raises(InputError, match=message):
        model.score(triples)
