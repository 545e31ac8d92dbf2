"""`explain`, `similar`, and the rules and probabilities that a run reports."""

import json
import re

import numpy as np
import pytest

import kglink
from kglink.prediction.explaining import explanation
from kglink.prediction.explaining.rules import best_rules
from tests.answering import invoke, json_lines
from tests.towns import PEOPLE, SHORTLIST, neighbours_in, read_links, train_towns

MODELS = {"plain": ["train.rerank=false"], "mix": ["train.rerank=false", "train.mix.paths=2"]}


@pytest.fixture(scope="module")
def model(towns_run):
    return kglink.LinkPredictor.from_pretrained(towns_run)


@pytest.fixture(scope="module")
def training(towns_run):
    return read_links(towns_run.parent, split="train")


def held_out(run, relation):
    return [link for link in read_links(run.parent, split="test") if link[1] == relation]


def steps_of(head, links):
    """A path as (relation, forwards) steps, and the entities that it visits."""
    steps, visited = [], [head]
    for first, relation, second in links:
        assert visited[-1] in (first, second)
        steps.append((relation, visited[-1] == first or relation == "friend"))
        visited.append(second if visited[-1] == first else first)
    return steps, visited


def joined_by(steps, training):
    near = neighbours_in(training)
    paths = [[entity] for entity in near]
    for step in steps:
        paths = [[*p, other] for p in paths for *own, other in near[p[-1]] if tuple(own) == step]
    return {(path[0], path[-1]) for path in paths if len(set(path)) == len(path)}


@pytest.mark.parametrize("kind", [*MODELS, "second stage"])
@pytest.mark.parametrize("side", ["tail", "head"])
def test_the_terms_sum_to_the_score_of_predict(model, kind, side, tmp_path):
    model = train_towns(tmp_path, *MODELS[kind])[0] if kind in MODELS else model
    given = {"head" if side == "tail" else "tail": "p3"}
    rows = model.predict(relation="parent", top_k=PEOPLE, include_known=True, **given)
    found = [model.explain(row["head"], "parent", row["tail"], side=side) for row in rows[: SHORTLIST + 3]]
    for own, row in zip(found, rows, strict=False):
        assert own["score"] == row["score"] == pytest.approx(sum(own["terms"].values()), abs=1e-5)
    last = [list(own["terms"])[-1] for own in found]
    if kind == "second stage":
        assert last == ["training_link", *["rivals"] * SHORTLIST, *["not_shortlisted"] * 2]
        # The sources' terms account for every difference within a shortlist.
        assert np.ptp([own["terms"]["rivals"] for own in found[1 : SHORTLIST + 1]]) < 1e-4
    else:
        assert set(last) == {"scorer_0" if kind == "plain" else "links"}


@pytest.mark.parametrize("relation", ["grandparent", "friend", "speaks"])
def test_paths_are_in_the_graph_and_their_records_are_right(model, towns_run, training, relation):
    linked = joined_by([(relation, True)], training)
    for head, _, tail in held_out(towns_run, relation)[:3]:
        found = model.explain(head, relation, tail, paths=6)
        assert found["paths"] and json.loads(json.dumps(found)) == found
        for path in found["paths"]:
            steps, visited = steps_of(head, path["links"])
            assert visited[-1] == tail and len(set(visited)) == len(visited)
            joined = joined_by(steps, training)
            assert (path["hits"], path["tries"], path["sampled"]) == (
                len(joined & linked),
                len(joined),
                False,
            )
        shown = [*found["paths"], *found["similar_answers"], *found["reasons"]]
        assert {tuple(link) for row in shown for link in row["links"]} <= set(training)
        confidences = [path["confidence"] for path in found["paths"]]
        assert confidences == sorted(confidences, reverse=True)


def test_a_training_link_is_not_its_own_reason(model, training):
    link = next(link for link in training if link[1] == "grandparent")
    paths = model.explain(*link, paths=100)["paths"]
    assert paths and all(list(link) not in path["links"] for path in paths)


def test_a_rule_with_too_many_paths_is_counted_on_a_sample(model, towns_run, monkeypatch):
    link = held_out(towns_run, "speaks")[0]
    whole = {path["rule"]: path for path in model.explain(*link, paths=50)["paths"]}
    monkeypatch.setattr(explanation, "MOST_PATHS", 2000)
    rule = "person X lives in town A, person B lives in town A, person B speaks language Y"
    sampled = next(path for path in model.explain(*link, paths=50)["paths"] if path["rule"] == rule)
    assert sampled["sampled"] and 0 < sampled["tries"] < whole[rule]["tries"]
    assert sampled["confidence"] == pytest.approx(whole[rule]["confidence"], abs=0.1)


def test_the_command_gives_names_and_rules_in_words(model, towns_run):
    head, relation, tail = held_out(towns_run, "grandparent")[0]
    asked = ["explain", towns_run, "--head", f"Person {head[1:]}", "--relation", relation, "--tail", tail]
    assert json_lines(*asked) == [model.explain(head, relation, tail)]
    path = rf"Person {head[1:]} parent Person (\d+); Person \1 parent Person {tail[1:]}"
    rule = r"person X parent person A, person A parent person Y +\d+ of \d+"
    assert re.search(f"{path} +{rule}", invoke(*asked).stdout)
    with pytest.raises(kglink.InputError, match="'p9999' is no entity"):
        model.explain(head, relation, "p9999")


def test_similar_entities_and_answers_are_the_nearest_by_cosine(model, towns_run, training):
    ids, vectors = model.embed("person")
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = dict(zip(ids, vectors @ vectors[ids.index("p3")], strict=True))
    rows = json_lines("similar", towns_run, "Person 3", "--top-k", "5")
    assert rows == model.similar("p3", top_k=5)
    assert [row["id"] for row in rows] == sorted(ids, key=lambda id: -cosines[id])[1:6]
    assert [row["similarity"] for row in rows] == pytest.approx([cosines[r["id"]] for r in rows], abs=1e-5)

    found = model.explain("p3", "lives in", "t3", side="head")["similar_answers"]
    neighbours = sorted((h for h, _, t in training if t == "t3" and h != "p3"), key=lambda id: -cosines[id])
    assert [row["links"][0][0] for row in found] == neighbours[:5]
    with pytest.raises(kglink.InputError, match="'p3' is no entity of 'town'"):
        model.similar("p3", "town")


def test_the_report_lists_rules_evidence_and_calibration(model, towns_run):
    rules = [row for row in best_rules(model.graph, model.world) if row["relation"] == "grandparent"]
    assert rules[0]["rule"] == "person X parent person A, person A parent person Y"
    page = (towns_run / "report.html").read_text()
    for text in (rules[0]["rule"], "first stage", "constant_rules", "calibration_error", "min probability"):
        assert text in page


def test_each_probability_says_what_it_is_of(towns_run):
    assert "missing link" in invoke("predict", towns_run, "--head", "p3", "--relation", "friend").stdout
    scored = invoke("score", towns_run, towns_run.parent / "kin-test.csv")
    assert "the triple is true" in scored.stderr and "probability:" not in scored.stdout
