import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from kglink import Entities, InputError, LinkPredictor
from kglink.prediction import answers
from kglink.prediction.requests.lookup import why_not_found
from tests.answering import AUTHOR_IDS, ODD_IDS, all_scores, links_of


@pytest.fixture
def model(library_run):
    return LinkPredictor.from_pretrained(library_run)


def column(rows, name):
    return [row[name] for row in rows]


@pytest.mark.parametrize("side", ["tail", "head"])
def test_answers_are_the_best_unknown_candidates(model, side):
    given, end = ("a9", "head") if side == "tail" else ("p9", "tail")
    scores = all_scores(model, "wrote", "led", side)[given]
    ranked = sorted(scores, key=scores.get, reverse=True)
    known = {
        t if side == "tail" else h
        for h, r, t in links_of(model.graph, "wrote")
        if r == "led" and given in (h, t)
    }
    assert known

    everything = model.predict(**{end: given}, relation="led", top_k=10**9, include_known=True)
    assert column(everything, side) == ranked
    assert column(everything, "score") == pytest.approx([scores[id] for id in ranked], abs=1e-4)
    rows = model.predict(**{end: given}, relation="led", top_k=7)
    assert rows == [row for row in everything if row[side] not in known][:7]


def test_candidates_restrict_the_answers_and_change_nothing_else(model):
    allowed = ["p3", "p4", "p200", "p17"]
    expected = [row for row in model.predict("a9", "led", top_k=999) if row["tail"] in allowed]
    for form in (allowed, {"paper": set(allowed)}, pd.DataFrame({"price": 1, "id": allowed})):
        assert model.predict("a9", "led", candidates=form) == expected
    assert len(expected) == 4


def test_a_name_stands_for_its_id(model):
    rows = model.predict("Author, no. 9", "led")
    assert rows == model.predict("a9", "led")
    assert (rows[0]["head"], rows[0]["head_name"], rows[0]["tail_name"]) == ("a9", "Author, no. 9", None)


def test_the_only_pair_and_relation_that_fit_are_inferred(model):
    # Papers are the heads of one pair only.
    assert model.predict("p3") == model.predict("p3", "about", pair="about")


def test_odd_ids_stay_distinct(model):
    firsts = [model.predict(id, "led")[0] for id in ODD_IDS]
    assert column(firsts, "head") == ODD_IDS
    assert len(set(column(firsts, "score"))) == len(ODD_IDS)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"head": "Kim", "relation": "led"}, "name of 2 entities.*'a10', 'a11'"),
        ({"head": "Autor, no. 9", "relation": "led"}, "no entity of 'author'. Did you mean 'Author, no. 9'"),
        ({"head": "a9", "relation": "lead"}, "no relation 'lead'. Did you mean 'led'"),
        ({"head": "a9", "pair": "write"}, "no pair 'write'. Did you mean 'wrote'"),
        ({"head": "a9"}, "several pairs fit: 'wrote', 'peers'"),
        ({"head": "a9", "pair": "wrote"}, "name the relation.*'helped', 'led'"),
        ({"tail": "t1"}, "trained to predict tails only"),
        ({"head": "a9", "tail": "p9"}, "not both"),
        ({}, "needs a head or a tail"),
        ({"head": "p1", "top_k": 0}, "top_k"),
        ({"head": "p1", "candidates": ["t1", "t111"]}, "row 2: 't111' is no entity"),
        ({"head": "p1", "candidates": []}, "no candidates"),
        ({"head": "p1", "candidates": {"topics": ["t1"]}}, "Did you mean 'topic'"),
        ({"head": "a9", "relation": "knows", "min_probability": 0.5}, "has no probabilities"),
    ],
)
def test_a_bad_query_is_explained(model, query, message):
    with pytest.raises(InputError, match=message):
        model.predict(**query)


def test_the_nearest_id_is_found_among_very_many():
    ids = pa.table({"id": [f"item-{n * 7919:010d}" for n in range(200_000)]})
    entities = Entities("item", ids, "id", np.zeros(len(ids)))
    assert f"'item-{123_456 * 7919:010d}'" in why_not_found(f"itme-{123_456 * 7919:010d}", [entities])


def test_mixed_queries_are_answered_in_row_order_whatever_the_chunks(model, monkeypatch):
    queries = [("a9", "led", None), (None, "helped", "p4"), ("p7", None, None), ("7", "knows", None)] * 3
    expected = [
        row | {"query": number}
        for number, query in enumerate(queries)
        for row in model.predict(*query, top_k=3)
    ]
    monkeypatch.setattr(answers, "CHUNK_ROWS", 50)
    rows = list(model.predict_many(queries, top_k=3))
    assert rows == [pytest.approx(row) for row in expected]


@pytest.mark.parametrize(("pair", "relation"), [("wrote", "led"), ("peers", "knows"), ("peers", "cites")])
@pytest.mark.parametrize("include_known", [False, True])
def test_missing_links_are_the_best_of_all(model, monkeypatch, pair, relation, include_known):
    known = set() if include_known else set(links_of(model.graph, pair))
    links = [(s, h, t) for h, row in all_scores(model, pair, relation).items() for t, s in row.items()]
    links = sorted((link for link in links if (link[1], relation, link[2]) not in known), reverse=True)
    if relation == "knows":  # It is symmetric and has no self-links, while `cites` has some.
        firsts = {}
        links = [link for link in links if firsts.setdefault(frozenset(link[1:]), link) is link]
        links = [link for link in links if link[1] != link[2]]

    monkeypatch.setattr(answers, "QUERY_CHUNK", 7)
    rows = model.missing_links(relation, top_k=40, include_known=include_known)
    assert column(rows, "score") == pytest.approx([score for score, *_ in links[:40]], abs=1e-4)
    found = {frozenset((row["head"], row["tail"])) for row in rows}
    assert found == {frozenset(link[1:]) for link in links[:40]}


def test_evaluation_can_be_restricted_to_candidates(model):
    allowed = AUTHOR_IDS[:12]
    metrics = model.evaluate(candidates=allowed)
    assert metrics == model.evaluate(candidates={"author": allowed})
    outside = sum(head not in allowed for head, *_ in links_of(model.graph, "wrote", ["test"]))
    assert metrics["outside_candidates"] == outside > 0


def test_a_missing_value_is_a_blank_and_not_the_id_nan(model):
    """pandas gives NaN for the blank cells of a row. This graph has an author "nan"."""
    assert model.predict(np.nan, "led", "p9") == model.predict(None, "led", "p9")
    with pytest.raises(InputError, match="needs a head and a tail"):
        model.score([(np.nan, "led", "p9")])
    assert model.score([("nan", "led", "p9")])[0]["head"] == "nan"


def test_candidates_may_be_an_iterator(model):
    allowed = AUTHOR_IDS[:12]
    assert model.evaluate(candidates=iter(allowed)) == model.evaluate(candidates=allowed)
    queries = [(None, "led", "p9"), ("a9", "knows", None)]  # Each pair reads the candidates.
    expected = list(model.predict_many(queries, candidates=allowed))
    for form in (iter(allowed), {"author": iter(allowed)}):
        assert list(model.predict_many(queries, candidates=form)) == expected
