"""`one_to_one` from the config to the assigned matches."""

import json

import numpy as np
import pandas as pd
import pytest

import kglink
from tests.answering import invoke
from tests.launch import launch
from tests.ranking.matching.registers import SHARED, SPLITS, people, write_registers
from tests.toy import toy_trainer, write_table

TRUE = {(f"o{number}", f"n{number}") for number in range(SHARED)}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Tests must not change it."""
    toy_trainer(write_registers(folder := tmp_path_factory.mktemp("registers"))).train()
    return folder / "run"


@pytest.fixture
def model(run):
    return kglink.LinkPredictor.from_pretrained(run)


def trained(config, *overrides):
    metrics = (trainer := toy_trainer(config, *overrides)).train()
    return trainer.model, metrics


def links_in(rows):
    return {(row["head"], row["tail"]) for row in rows}


def links_of(*splits):
    return {(f"o{number}", f"n{number}") for split in splits for number in SPLITS[split]}


def f1(found, true=TRUE):
    return 2 * len(found & true) / (len(found) + len(true))


def test_a_plain_config_beats_the_baseline_and_measures_its_assignment(run, model):
    metrics = json.loads((run / "metrics.json").read_text())
    test = metrics["test"]
    assert metrics["train"]["steps"] == 0 and metrics["train"]["second_stage"]["same"]["measured"]
    assert test["hits@1"] >= 0.98 and test["mrr"] >= test["baselines"]["word_overlap"]["mrr"] > 0.8
    found, true = links_in(model.assign(include_known=True)), links_of("test")
    ends = {end for link in true for end in link}
    assert test["assignment"]["same"]["f1"] == f1({link for link in found if ends & set(link)}, true)
    assert model.evaluate("test") == test


def test_evaluate_predict_score_and_explain_agree(run, model, tmp_path):
    invoke("evaluate", run, "--ranks", tmp_path / "ranks.csv")
    for query in pd.read_csv(tmp_path / "ranks.csv")[::17].to_dict("records"):
        given = "head" if query["side"] == "tail" else "tail"
        rows = model.predict(**{given: query[given]}, top_k=1000, include_known=True)
        assert [row[query["side"]] for row in rows].index(query[query["side"]]) + 1 == query["rank"]
        assert sum(row["probability"] for row in rows) <= 1.01
    rows = model.predict("o100", top_k=1000, include_known=True)[::30]
    scored = model.score([(row["head"], "same", row["tail"]) for row in rows])
    for key in ("score", "probability"):
        assert [row[key] for row in scored] == pytest.approx([row[key] for row in rows])
    why = model.explain("o100", "same", "n100")
    assert why["score"] == rows[0]["score"] == pytest.approx(sum(why["terms"].values()))
    assert why["terms"]["word_overlap"] > 0 and "road" in why["reasons"][0]["text"]


def test_each_entity_gets_one_partner_or_none(run, model):
    result = invoke("predict", run, "--pair", "same", "--assign", "--include-known", "--json")
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    assert rows == model.assign(include_known=True) and f1(links_in(rows)) > 0.98
    assert len({row["head"] for row in rows}) == len({row["tail"] for row in rows}) == len(rows)
    assert links_in(row for row in rows if row["known"]) == links_of("train", "valid")
    assert "On 40 validation matches, that threshold gives precision" in result.stderr
    assert model.assign(hide="train,valid") == [row for row in rows if not row["known"]]


def test_known_matches_are_offered_no_second_partner(model):
    known = {end for link in links_of(*SPLITS) for end in link}
    listed = model.predict_many([(f"o{n}", "same", None) for n in people()[0]], top_k=1, min_probability=1e-9)
    for rows in (model.assign(min_probability=0), [row for row in listed if row["tail"]]):
        assert len(rows) >= 50 and not known & {end for link in links_in(rows) for end in link}


def test_test_matches_change_nothing_and_are_never_copied(model, tmp_path):
    other, metrics = trained(write_registers(tmp_path, partner=lambda number: 100 + (number + 7) % 60))
    assert other.assign(include_known=True) == model.assign(include_known=True)
    assert metrics["test"]["assignment"]["same"]["recall"] == 0


@pytest.mark.parametrize("labels", [0, 5])
def test_few_labels_or_none_will_do(labels, tmp_path):
    result = invoke("train", write_registers(tmp_path, {"train": range(labels)} if labels else {}))
    assert "Nothing was measured" in result.stderr and "warning" not in result.stderr
    metrics = json.loads((tmp_path / "run" / "metrics.json").read_text())
    assert list(metrics) == ["train"] and not metrics["train"]["second_stage"]["same"]["measured"]
    result = invoke(
        "predict", tmp_path / "run", "--assign", "--include-known", "--output", tmp_path / "m.csv"
    )
    assert "Nothing was measured" in result.stderr
    assert f1(links_in(pd.read_csv(tmp_path / "m.csv").to_dict("records"))) > 0.97
    assert "is finished" in invoke("train", tmp_path / "run").stderr


def test_a_new_column_fits_the_stage_of_a_finished_run_again(tmp_path):
    config, rows, header = (
        write_registers(tmp_path, {}),
        people()[0].values(),
        ["id", "name", "address", "born"],
    )
    for count in (3, 4):
        write_table(tmp_path / "old.csv", header[:count], [row[:count] for row in rows])
        assert ("born=dob" in trained(config)[1]["train"]["second_stage"]["same"]["importance"]) == (
            count == 4
        )


def test_new_entities_and_links_join_the_competition(model, tmp_path):
    _, name, address, born = people()[0][303]
    assert model.predict_text(f"{name}, {address}", side="head")[0]["head"] == "o303"
    assert model.predict_text(people()[0][3][1])[0]["tail"] == "n3"  # A text minds no known partner.
    model.add_entities("new", pd.DataFrame([{"id": "late", "dob": born, "street": address, "person": name}]))
    assert {("o303", "late"), ("o200", "n200")} <= links_in(model.assign())
    model.add_triples([("o304", "same", "n200"), ("blank", "same", "n300")])
    rows = model.assign(include_known=True)
    assert ("o304", "n200") in links_in(rows) and ("o200", "n200") not in links_in(rows)
    assert links_in(row for row in rows if not row["known"]) >= links_of("test")
    assert model.score([("o200", "same", "n200")])[0]["probability"] < 1e-6
    model.save_pretrained(tmp_path / "grown")
    assert kglink.LinkPredictor.from_pretrained(tmp_path / "grown").assign(include_known=True) == rows


def test_duplicates_within_one_table(tmp_path):
    old, new = people()
    rows = [*(row[:3] for row in old.values()), *((id, name, street) for id, _, street, name in new.values())]
    write_table(tmp_path / "all.csv", ["id", "name", "address"], rows)
    pair = {"head": "person", "tail": "person", "one_to_one": True, "symmetric": True}
    config = write_registers(tmp_path, {}, entities={"person": {"file": "all.csv"}}, pairs={"same": pair})
    found = links_in(trained(config)[0].assign())
    assert f1(found) > 0.85 and len({end for link in found for end in link}) == 2 * len(found)


def test_vectors_match_what_shares_no_words(tmp_path):
    config, random = write_registers(tmp_path), np.random.default_rng(0)
    points = random.normal(size=(SHARED, 6))
    for type, vectors in (("old", points), ("new", points[:, ::-1] + random.normal(0, 0.3, points.shape))):
        table = pd.DataFrame({"id": [f"{type[0]}{n}" for n in range(SHARED)], "point": vectors.tolist()})
        table.to_parquet(tmp_path / f"{type}.parquet")
    types = [f"entities.{type}={{file: {type}.parquet, encoders: [features]}}" for type in ("old", "new")]
    settings = ["dim=32", "train.epochs=60", "train.eval_epochs=60", "train.learning_rate.networks=0.01"]
    model, metrics = trained(config, *types, "pairs.same.decoder=dot", *settings)
    assert metrics["train"]["second_stage"]["same"]["importance"] == {"first_stage": 1}
    assert metrics["test"]["hits@1"] > metrics["test"]["first_stage"]["hits@1"] > 0.2
    assert kglink.LinkPredictor.from_pretrained(tmp_path / "run").assign() == model.assign() != []


def test_two_processes_give_the_same(run, model, tmp_path):
    launch(["-m", "kglink", "train", write_registers(tmp_path)], 2)
    one, two = (json.loads((own / "metrics.json").read_text()) for own in (run, tmp_path / "run"))
    assert (two["train"]["processes"], two["train"]["second_stage"]) == (2, one["train"]["second_stage"])
    assert (two["valid"], two["test"]) == (one["valid"], one["test"])
    assert kglink.LinkPredictor.from_pretrained(tmp_path / "run").assign() == model.assign()


def test_what_cannot_be_matched_is_refused(run, tmp_path):
    with pytest.raises(kglink.InputError, match="cannot go with --candidates"):
        invoke("predict", run, "--assign", "--candidates", run.parent / "new.csv")
    config = write_registers(tmp_path, {"train": range(20)})
    for change, message in (
        ("train.rerank=false", "no second stage"),
        ("pairs.same.one_to_one=false", "one_to_one=true"),
    ):
        model, _ = trained(config, change, "train.epochs=0", f"output={tmp_path / change}")
        with pytest.raises(kglink.InputError, match=message):
            model.assign()
    write_table(
        tmp_path / "train.csv", ["head", "relation", "tail"], [("o0", "is", "n0"), ("o1", "was", "n1")]
    )
    with pytest.raises(kglink.InputError, match="one relation without times"):
        toy_trainer(config)
    write_table(tmp_path / "train.csv", ["head", "tail"], [("o0", "n0"), ("o1", "n0")])
    assert "tails with several partners: 1 ('n0')" in toy_trainer(config).graph.report()["warnings"][0]
    with pytest.raises(kglink.InputError, match="nothing to match by"):
        toy_trainer(
            write_registers(tmp_path, {}),
            "entities.new.file=train.csv",
            "entities.new.id=head",
            "entities.new.where={tail: n0}",
        ).train()
