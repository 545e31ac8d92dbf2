"""A model on a graph with the same relations and other entities."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import kglink
from kglink.prediction.on_graph import fit_for_other_graphs
from kglink.ranking.evidence.portable import walks
from kglink.ranking.second_stage import rehearsals, trees
from kglink.schema import SPLITS
from tests.answering import invoke, json_lines
from tests.launch import ROOT, launch
from tests.toy import WORDS, toy_trainer, write_table

PEOPLE, TOWNS, HELD_OUT = 120, 12, 20
HEADER = ["head", "relation", "tail"]


def write_land(folder, prefix, people=PEOPLE, other_test=False):
    """Two `parent` links make a `grandparent`. Only the `accent` tells where somebody lives."""
    random = np.random.default_rng(ord(prefix))
    parent, town = random.permutation(people), random.integers(TOWNS, size=people)
    names, everyone = [f"{prefix}{n}" for n in range(people)], range(people)
    folder.mkdir(exist_ok=True)
    write_table(folder / "person.csv", ["id", "accent"], [(names[n], WORDS[town[n]]) for n in everyone])
    towns = [f"{prefix}-town{n}" for n in random.permutation(TOWNS)]
    write_table(folder / "town.csv", ["id", "label"], zip(towns, WORDS, strict=False))
    kin = [(names[n], "grandparent", names[parent[parent[n]]]) for n in everyone]
    lives = [(names[n], "lives in", towns[town[n]]) for n in everyone]
    splits = {"test": [], "valid": [], "train": [(names[n], "parent", names[parent[n]]) for n in everyone]}
    for links in kin, lives:
        for rows, part in zip(
            splits.values(), np.split(np.array(links), [HELD_OUT, 2 * HELD_OUT]), strict=True
        ):
            rows += part.tolist()
    if other_test:
        splits["test"] = [(names[n], "grandparent", names[n + 1]) for n in range(2 * HELD_OUT)]
    for split, rows in splits.items():
        write_table(folder / f"{split}.csv", HEADER, rows)
        write_table(folder / f"kin-{split}.csv", HEADER, [row for row in rows if row[1] != "lives in"])
        write_table(folder / f"lives-{split}.csv", HEADER, [row for row in rows if row[1] == "lives in"])
    return folder


def train_on_land(folder, *overrides):
    kin, lives = ({split: f"{pair}-{split}.csv" for split in SPLITS} for pair in ("kin", "lives"))
    text = {"kind": "ngrams", "buckets": 211, "share": "text"}
    config = {
        "entities": {
            "person": {"file": "person.csv", "encoders": ["embedding", text | {"columns": ["accent"]}]},
            "town": {"file": "town.csv", "encoders": [text | {"columns": ["label"]}]},
        },
        "pairs": {
            "kin": {"head": "person", "tail": "person"} | kin,
            "lives": {"head": "person", "tail": "town", "predict": "tail"} | lives,
        },
        "dim": 16,
        "train": {"epochs": 10, "precision": "fp32", "rerank": {"shortlist": 12, "other_graphs": True}},
        "wandb": {"mode": "disabled"},
        "output": str(folder / "run"),
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    trainer = toy_trainer(folder / "config.yaml", *overrides)
    trainer.train()
    return trainer.model


def do_less(change):
    change(rehearsals, "SHARES", (0.3, 0.25))
    change(walks, "MOST_WALKS", 64)
    change(trees, "MOST_TREES", 20)


@pytest.fixture(scope="module", autouse=True)
def quickly():
    with pytest.MonkeyPatch.context() as patch:
        do_less(patch.setattr)
        yield


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return write_land(tmp_path_factory.mktemp("home"), "a")


@pytest.fixture(scope="module")
def model(home):
    return train_on_land(home)


@pytest.fixture(scope="module")
def abroad(tmp_path_factory):
    return write_land(tmp_path_factory.mktemp("abroad"), "b", 2 * PEOPLE)


@pytest.fixture(scope="module")
def moved(model, abroad):
    return model.on_graph(abroad)


def answers(model, prefix="b"):
    queries = [(f"{prefix}{n}", relation, None) for n in (1, 25) for relation in ("grandparent", "lives in")]
    return list(model.predict_many(queries, include_known=True, top_k=20))


def test_rules_and_texts_carry_over(moved):
    metrics = moved.evaluate()
    assert metrics["queries"] == 3 * HELD_OUT and set(moved.second_stages) >= {"kin"}
    assert metrics["by_pair"]["kin"]["mrr"] > 0.9 and metrics["by_pair"]["lives"]["mrr"] > 0.8


def test_the_commands_answer_from_the_saved_model(moved, home, abroad):
    options = [home / "run", "--graph", abroad]
    assert json.loads(invoke("evaluate", *options, "--json").stdout) == moved.evaluate()
    found = json_lines("predict", *options, "--head", "b1", "--relation", "grandparent")
    assert found == moved.predict("b1", "grandparent") and {row["tail"][0] for row in found} == {"b"}


def test_its_test_triples_change_no_score(model, moved, tmp_path):
    other = model.on_graph(write_land(tmp_path, "b", 2 * PEOPLE, other_test=True))
    assert other.evaluate()["mrr"] < 0.5 and other.records == moved.records
    scores = [[(row["tail"], row["score"]) for row in answers(own)] for own in (other, moved)]
    assert scores[0] == scores[1]


def test_the_model_stays_with_its_own_graph(model, moved, home):
    answers(moved)
    saved = kglink.LinkPredictor.from_pretrained(home / "run")
    assert answers(model, "a") == answers(saved, "a") and model.records == saved.records


def test_a_moved_model_is_saved_with_its_graph_and_moves_on(model, moved, home, tmp_path):
    moved.save_pretrained(tmp_path / "saved")
    loaded = kglink.LinkPredictor.from_pretrained(tmp_path / "saved")
    assert answers(loaded) == answers(moved)
    assert answers(loaded.on_graph(home), "a") == answers(model.on_graph(home), "a")


def test_links_may_be_added_before_and_after_the_move(moved, home, abroad):
    grown = kglink.LinkPredictor.from_pretrained(home / "run")
    grown.add_triples([("a-child", "parent", "a1")])
    there = grown.on_graph(abroad)
    assert answers(there) == answers(moved)
    there.add_triples([("b-child", "parent", "b1")])
    parent = there.predict("b1", "parent", include_known=True)[0]["tail"]
    assert there.predict("b-child", "grandparent")[0]["tail"] == parent


def test_an_explanation_sums_to_the_score(moved):
    best = moved.predict("b1", "grandparent", include_known=True)[0]
    why = moved.explain("b1", "grandparent", best["tail"])
    assert sum(why["terms"].values()) == pytest.approx(best["score"], abs=1e-4)
    assert [relation for _, relation, _ in why["paths"][0]["links"]] == ["parent", "parent"]


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("test.csv", "head,relation,tail\nb1,uncle,b2\n", "uncle"),
        ("person.csv", "id,height\nb1,2\n", "accent"),
        ("person.csv", None, "accent"),
    ],
)
def test_a_graph_that_does_not_fit_is_refused(model, abroad, tmp_path, file, content, message):
    folder = shutil.copytree(abroad, tmp_path / "other")
    (folder / file).write_text(content) if content else (folder / file).unlink()
    with pytest.raises(kglink.InputError, match=message):
        model.on_graph(folder)


def test_a_model_that_was_not_fitted_says_so_and_stays_as_it_is(model, home, abroad, capsys):
    plain = kglink.LinkPredictor.from_pretrained(home / "run")
    plain.portable = None
    assert plain.on_graph(abroad).evaluate()["by_pair"]["kin"]["mrr"] > 0.9 and plain.portable is None
    assert "train.rerank.other_graphs=true" in capsys.readouterr().err


def test_a_model_that_knows_nothing_but_ids_is_refused(tmp_path):
    write_table(tmp_path / "train.csv", HEADER, [(f"a{n}", "married", f"b{n}") for n in range(30)])
    trainer = toy_trainer(
        tmp_path, "dim=4", "train.epochs=1", "wandb.mode=disabled", f"output={tmp_path}/run"
    )
    trainer.train()
    with pytest.raises(kglink.InputError, match="cannot answer on another graph: its training links gave no"):
        trainer.model.on_graph(tmp_path)


def test_the_recipe_fits_trees_that_do_without_ids(home, abroad, tmp_path):
    for folder, land in (("here", home), ("there", abroad)):
        (tmp_path / folder).mkdir()
        for split in SPLITS:
            rows = (land / f"kin-{split}.csv").read_text().splitlines(keepends=True)[1:]
            (tmp_path / folder / f"{split}.txt").write_text("".join(rows).replace(",", "\t"))
    settings = [f"data_dir={tmp_path}/here", f"output={tmp_path}/run", "wandb.mode=disabled"]
    trainer = toy_trainer(ROOT / "configs" / "inductive.yaml", *settings, "train.rerank.shortlist=12")
    assert trainer.train()["train"]["other_graphs"]["links"]["mrr"] > 0.8
    assert trainer.model.on_graph(tmp_path / "there").evaluate()["mrr"] > 0.9


@pytest.mark.parametrize("processes", [2, 3])
def test_any_number_of_processes_fits_and_answers_alike(moved, home, abroad, tmp_path, processes):
    launch([__file__, home / "run", abroad], processes, cwd=tmp_path)
    found = json.loads((tmp_path / "found.json").read_text())
    assert found["processes"] == processes and found["mrr"] == pytest.approx(moved.evaluate()["mrr"])
    assert found["answers"] == [pytest.approx(row, abs=1e-4) for row in answers(moved)]


if __name__ == "__main__":
    do_less(setattr)
    loaded = kglink.LinkPredictor.from_pretrained(sys.argv[1], distributed=True)
    loaded.portable, _ = fit_for_other_graphs(loaded, size=12)
    there = loaded.on_graph(sys.argv[2])
    result = {"processes": there.world.size, "mrr": there.evaluate()["mrr"], "answers": answers(there)}
    if there.world.is_main:
        Path("found.json").write_text(json.dumps(result))
