"""`train.rerank`: one order everywhere, nothing from the test split, and the same on any processes."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import kglink
from kglink.ranking.second_stage import learning
from kglink.ranking.second_stage.stage import fold_of, query_keys
from kglink.ranking.second_stage.trees import Examples, ListLoss
from tests.answering import invoke, json_lines
from tests.launch import launch
from tests.towns import PEOPLE, SHORTLIST, NextDoor, read_links, train_towns, write_towns
from tests.toy import WORDS, toy_trainer

RING = 300


@pytest.fixture(scope="module")
def model(towns_run):
    return kglink.LinkPredictor.from_pretrained(towns_run)


def metrics_of(run):
    return json.loads((run / "metrics.json").read_text())


def trees_of(run):
    files = (run / "model" / "second_stage").rglob("trees-*.txt")
    return {f"{file.parent.name}/{file.name}": file.read_text().partition("parameters:")[0] for file in files}


def copy_of(run, folder):
    """The config of a finished run that a test may go on with."""
    shutil.copytree(run, folder / "run")
    return write_towns(folder)


def test_it_beats_the_first_stage_and_says_what_mattered(towns_run):
    metrics = metrics_of(towns_run)
    for split in ("valid", "test"):
        assert metrics[split]["mrr"] > metrics[split]["first_stage"]["mrr"] + 0.2
        # The filter shortens a list, so an answer that is not on it can still be among the first ten.
        assert metrics[split]["hits@3"] < metrics[split]["shortlist_recall"] < 1
    kin, speaks, lives = metrics["train"]["second_stage"].values()
    assert (kin["kept"], kin["learned_from"], next(iter(kin["importance"]))) == (True, "valid", "paths")
    assert (speaks["kept"], speaks["learned_from"]) == (True, "train")
    assert not lives["kept"] and "validation triples" in lives["reason"]
    assert "first stage alone" in invoke("evaluate", towns_run).stdout


@pytest.mark.parametrize("split", ["valid", "test"])
def test_the_reported_ranks_are_those_of_predict_and_score(model, towns_run, split, tmp_path):
    known = set(read_links(towns_run.parent))
    known |= {(t, r, h) for h, r, t in known if r == "friend"}
    invoke("evaluate", towns_run, "--split", split, "--ranks", tmp_path / "ranks.csv")
    reported = pd.read_csv(tmp_path / "ranks.csv")
    assert (1 / reported["rank"]).mean() == pytest.approx(metrics_of(towns_run)[split]["mrr"])
    assert (reported["rank"] > SHORTLIST).any()

    asked = reported[["head", "relation", "tail", "side", "rank"]].to_dict("records")
    queries = [{**row, row["side"]: None} for row in asked]
    listed = pd.DataFrame(model.predict_many(queries, top_k=PEOPLE, include_known=True))
    scored = model.score(asked)
    for (_, rows), row, own in zip(listed.groupby("query"), asked, scored, strict=True):
        scores = {(h, r, t): s for h, r, t, s in rows[["head", "relation", "tail", "score"]].values}
        target = scores[row["head"], row["relation"], row["tail"]]
        rivals = [score for link, score in scores.items() if link not in known]
        assert row["rank"] == 1 + sum(s > target for s in rivals) + rivals.count(target) / 2
        assert row["side"] == "head" or own["score"] == target
        assert rows["score"].is_monotonic_decreasing


def test_training_answers_lead_and_the_rest_follow_in_the_first_stages_order(model, towns_run):
    head, _, tail = next(link for link in read_links(towns_run.parent, "kin", "train") if link[1] == "parent")
    options = {"head": head, "relation": "parent", "top_k": PEOPLE, "include_known": True}
    final, first = model.predict(**options), model.predict(**options, first_stage=True)
    assert final[0]["tail"] == tail and final[0]["score"] > 1
    assert 0 < np.exp([row["score"] for row in final[1 : SHORTLIST + 1]]).sum() < 1
    assert final[SHORTLIST]["score"] - 1 >= final[SHORTLIST + 1]["score"]
    rest = [row["tail"] for row in final[SHORTLIST + 1 :]]
    assert len(final) == PEOPLE and rest == [row["tail"] for row in first if row["tail"] in rest]


def test_options_change_no_score_or_probability(model):
    every = model.predict(head="p3", relation="friend", top_k=PEOPLE)
    assert model.predict(head="p3", relation="friend", top_k=3) == every[:3]
    some = [row["tail"] for row in every[::7]]
    assert model.predict(head="p3", relation="friend", top_k=PEOPLE, candidates=some) == every[::7]


def test_ranks_among_candidates_are_exact(model, towns_run):
    allowed, known = [f"p{n}" for n in range(0, PEOPLE, 2)], set(read_links(towns_run.parent))
    ranks = []
    for link in read_links(towns_run.parent, "kin", "test"):
        for end, query in ((2, {"head": link[0]}), (0, {"tail": link[2]})):
            if link[1] == "grandparent" and link[end] in allowed:
                options = {"top_k": PEOPLE, "include_known": True, "candidates": allowed}
                rows = model.predict(relation=link[1], **query, **options)
                links = [(row["head"], row["relation"], row["tail"]) for row in rows]
                ranks.append(1 + sum(other not in known for other in links[: links.index(link)]))
    found = model.evaluate(candidates={"person": allowed})["by_relation"]["grandparent"]
    assert found["mean_rank"] == pytest.approx(np.mean(ranks))


def test_the_first_stage_alone_is_the_model_without_rerank(towns_run, tmp_path):
    metrics = toy_trainer(copy_of(towns_run, tmp_path), "train.rerank=false").train()
    assert metrics["train"]["resumed_from"] == metrics["train"]["steps"] and not trees_of(tmp_path / "run")
    assert metrics["test"]["mrr"] == metrics_of(towns_run)["test"]["first_stage"]["mrr"]
    query = ["--head", "p3", "--relation", "friend"]
    plain = json_lines("predict", tmp_path / "run", *query)
    assert json_lines("predict", towns_run, *query, "--first-stage") == plain
    assert json_lines("predict", towns_run, *query) != plain
    assert "first stage" in invoke("embed", towns_run, "--output", tmp_path / "vectors").stderr


def test_a_finished_run_answers_with_its_saved_stage(model, towns_run, tmp_path, monkeypatch):
    monkeypatch.setattr(learning, "grow", None)
    trainer = toy_trainer(copy_of(towns_run, tmp_path))
    assert trainer.train() == metrics_of(towns_run)
    assert trainer.model.predict("p3", "friend") == model.predict("p3", "friend")


def test_other_test_triples_change_no_tree_and_no_score(model, towns_run, tmp_path):
    other, metrics = train_towns(tmp_path, other_test=True)
    assert metrics["test"]["queries"] != metrics_of(towns_run)["test"]["queries"]
    assert trees_of(tmp_path / "run") == trees_of(towns_run) != {}
    triples = [
        (h, r, f"p{n}") for h, r, _ in read_links(tmp_path, "kin", "valid")[:20] for n in range(PEOPLE)
    ]
    assert [row["score"] for row in other.score(triples)] == [row["score"] for row in model.score(triples)]


def test_a_validation_query_is_scored_by_trees_that_never_saw_it(model, towns_run, tmp_path, monkeypatch):
    learned, grow = {}, learning.grow

    def spy(examples, fold):
        learned.setdefault(fold, len(np.unique(examples.lists[examples.folds != fold])))
        return grow(examples, fold)

    monkeypatch.setattr(learning, "grow", spy)
    toy_trainer(copy_of(towns_run, tmp_path), "train.rerank.shortlist=400").train()
    stage, valid = model.second_stages["kin"], model.graph.triples("kin", "valid")
    keys = query_keys(model.schema.pairs["kin"], "tail", valid[:, 0], valid[:, 1])
    assert np.array_equal(stage.shares(keys), np.eye(4)[fold_of(keys)])
    # With every answer on its list, each fold's trees see exactly the queries of the other folds.
    assert learned == {fold: (fold_of(stage.learned) != fold).sum() for fold in range(4)}


def test_a_stage_that_does_not_beat_the_first_is_dropped(towns_run, tmp_path, monkeypatch):
    monkeypatch.setattr(learning.Trees, "__call__", lambda _, features: -features[:, 1])
    metrics = toy_trainer(copy_of(towns_run, tmp_path), "train.rerank={shortlist: 400, evidence: []}").train()
    assert "does not beat" in metrics["train"]["second_stage"]["kin"]["reason"]
    assert metrics["test"]["by_pair"]["kin"]["mrr"] < 0.2 and "0/trees-0.txt" not in trees_of(
        tmp_path / "run"
    )


def test_two_processes_fit_the_same_stage_after_a_kill(towns_run, tmp_path_factory):
    one, two = (tmp_path_factory.mktemp(name) for name in ("one", "two"))
    own = "train.rerank.evidence=[paths, constant_rules, item_to_item, link_counts, tests.towns:NextDoor]"
    expected = toy_trainer(copy_of(towns_run, one), own).train()
    command, flag = ["-m", "kglink", "train", copy_of(towns_run, two), own], two / "flag"
    flag.touch()
    assert launch(command, 2, check=False, KILL_IF_THERE=str(flag)).returncode and not flag.exists()
    assert trees_of(two / "run") == trees_of(towns_run)
    launch(command, 2)
    found = metrics_of(two / "run")
    assert (found["train"]["processes"], found["train"]["resumed_from"]) == (2, found["train"]["steps"])
    assert trees_of(two / "run") == trees_of(one / "run") != trees_of(towns_run)
    assert found["test"]["by_relation"] == expected["test"]["by_relation"]

    custom = ["--custom", "tests.towns:NextDoor", "--json"]
    for name, *query in (
        ["predict", "--head", "p3", "--relation", "friend", "--include-known", "--top-k", "30"],
        ["explain", "--head", "p3", "--relation", "friend", "--tail", "p23"],
    ):
        launched = launch(["-m", "kglink", name, one / "run", *query, *custom], 2).stdout
        assert launched == invoke(name, one / "run", *query, *custom).stdout != ""


def test_a_source_of_ones_own_is_saved_and_needs_its_class(towns_run, tmp_path):
    trainer = toy_trainer(copy_of(towns_run, tmp_path), "train.rerank.evidence=[tests.towns:NextDoor]")
    assert trainer.train()["train"]["second_stage"]["kin"]["importance"]["NextDoor"] > 0.05
    with pytest.raises(kglink.InputError, match=r"custom=\[NextDoor\]"):
        kglink.LinkPredictor.from_pretrained(tmp_path / "run")
    loaded = kglink.LinkPredictor.from_pretrained(tmp_path / "run", custom=[NextDoor])
    assert loaded.predict("p3", "friend") == trainer.model.predict("p3", "friend")
    assert loaded.explain("p3", "friend", "p23")["reasons"][0]["text"] == "They live next door."


class Ahead(kglink.Evidence):
    """Proposes nothing but the entity that is `step` numbers ahead."""

    def __init__(self, step):
        self.names, self.step = {"ahead": 0.0}, step

    def propose(self, queries):
        return (queries.given[:, None].astype(int) + self.step) % RING, np.ones((len(queries.given), 1, 1))


def train_on(folder, entities, triples, held_out, rerank, **others):
    """A pair with those triples that predicts tails, beside `others` that only train."""
    rows = pd.DataFrame(triples, columns=["head", "tail"]).sample(frac=1, random_state=0)
    splits = {"valid": rows[:held_out], "test": rows[held_out : 2 * held_out], "train": rows[2 * held_out :]}
    first, *_, last = [*entities] * 2
    graph = kglink.Graph.from_tables(
        {type: pd.DataFrame({"id": ids}) for type, ids in entities.items()},
        {"has": {"head": first, "tail": last, "predict": "tail", **splits}, **others},
    )
    model, output = kglink.LinkPredictor(graph.schema, dim=8), str(folder / "run")
    args = kglink.TrainingArguments(epochs=2, output=output, wandb={"mode": "disabled"}, rerank=rerank)
    return model, splits, kglink.Trainer(model, graph, args).train()


def train_ring(folder, source):
    ids = [f"e{n:03}" for n in range(RING)]
    triples = [(ids[n], ids[(n + 7) % RING]) for n in range(RING)]
    return train_on(folder, {"e": ids}, triples, 20, {"evidence": [source], "shortlist": 20})


def test_a_source_that_is_always_right_is_learned_and_keeps_its_arguments(tmp_path):
    *_, metrics = train_ring(tmp_path, Ahead(np.int64(7)))
    assert metrics["train"]["second_stage"]["has"]["learned_from"] == "train"
    loaded = kglink.LinkPredictor.from_pretrained(tmp_path / "run", custom=[Ahead])
    assert loaded.evaluate()["mrr"] == metrics["test"]["mrr"] > 0.9
    assert len({row["score"] for row in loaded.predict("e000", top_k=10)}) == 10


def test_a_source_that_would_not_load_as_it_is_is_refused(tmp_path):
    (source := Ahead(7)).seen = {1: 2}
    with pytest.raises(kglink.InputError, match="Ahead: cannot save 'seen', a dict"):
        train_ring(tmp_path, source)


def test_the_last_candidate_of_a_query_that_lacks_nothing_is_no_missing_link(tmp_path):
    people, sides = [f"p{n}" for n in range(900)], ["left", "right"]
    lives = pd.DataFrame({"head": people, "tail": [f"t{n % 30}" for n in range(900)]})
    entities = {"person": people, "town": sorted(set(lives["tail"])), "side": sides}
    triples = [(person, sides[n % 2]) for n, person in enumerate(people)]
    model, splits, metrics = train_on(
        tmp_path, entities, triples, 120, True, lives={"head": "person", "tail": "town", "train": lives}
    )
    assert metrics["train"]["second_stage"]["has"]["kept"]
    false = [(person, "has", sides[side == "left"]) for person, side in splits["train"].values[:100]]
    true = [(person, "has", side) for person, side in splits["test"].values]
    of_false, of_true = ([row["probability"] for row in model.score(rows)] for rows in (false, true))
    assert max(of_false) < 0.5 < min(of_true)


class Misshapen(NextDoor):
    def fit(self, graph, world, pair):
        return self

    def propose(self, queries):
        return np.zeros((len(queries.given), 3), int), np.zeros((len(queries.given), 3))


def test_a_source_with_misshapen_features_is_named(towns_run, tmp_path):
    trainer = toy_trainer(copy_of(towns_run, tmp_path))
    args = kglink.TrainingArguments(**dict(trainer.args) | {"rerank": {"evidence": [Misshapen]}})
    with pytest.raises(kglink.InputError, match=r"Misshapen.propose: must give features of shape"):
        kglink.Trainer(trainer.model, trainer.graph, args).train()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.rerank.evidence=[path]", "unknown kind 'path'.*paths"),
        ("train.rerank.evidence=[json:loads]", "no kglink.Evidence"),
        ("train.rerank.shortlist=1", "train.rerank.shortlist"),
        ("train.rerank=maybe", "train.rerank"),
    ],
)
def test_a_bad_setting_is_refused_before_training(tmp_path, override, message):
    with pytest.raises(kglink.InputError, match=message):
        toy_trainer(write_towns(tmp_path), override)


def test_damaged_trees_are_refused(towns_run, tmp_path):
    folder = shutil.copytree(towns_run / "model", tmp_path / "model")
    file = folder / "second_stage" / "0" / "trees-1.txt"
    file.write_text(file.read_text().replace("leaf_value=", "leaf_value=1", 1))
    with pytest.raises(kglink.InputError, match=r"trees-1\.txt is missing or damaged"):
        kglink.LinkPredictor.from_pretrained(folder)


def test_new_entities_ask_and_answer(towns_run, tmp_path):
    model = kglink.LinkPredictor.from_pretrained(towns_run)
    assert len(model.predict_text(WORDS[3], "speaks", top_k=3)) == 3
    model.add_entities("person", pd.DataFrame({"id": ["new"], "name": ["New"], "accent": [WORDS[3]]}))
    options = {"relation": "friend", "top_k": PEOPLE + 1, "include_known": True}
    rows = [model.predict(head=head, **options) for head in ("new", "p3")]
    assert [len({row["tail"] for row in own}) for own in rows] == [PEOPLE + 1] * 2
    model.save_pretrained(tmp_path / "grown")
    loaded = kglink.LinkPredictor.from_pretrained(tmp_path / "grown")
    assert [loaded.predict(head=head, **options) for head in ("new", "p3")] == rows


def test_the_derivatives_of_the_list_loss():
    random, lists = np.random.default_rng(0), np.repeat([0, 1], 5)
    is_answer, logits = np.isin(np.arange(10), [0, 3, 7]), random.normal(size=10)
    loss = ListLoss(Examples(np.empty((10, 0)), lists, lists, is_answer, random.random(10) * ~is_answer))
    first, second = loss.derivatives(logits, None)
    up, down = (np.array([3 * loss(logits + step) for step in sign * 1e-4 * np.eye(10)]) for sign in (1, -1))
    assert first == pytest.approx((up - down) / 2e-4, abs=1e-6)
    assert second == pytest.approx((up + down - 6 * loss(logits)) / 1e-8, abs=1e-4)
