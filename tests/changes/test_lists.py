"""The metrics of lists and of false triples, against those of libraries."""

import json

import numpy as np
import pytest
import pytrec_eval
from sklearn.metrics import average_precision_score, roc_auc_score

import kglink
from kglink.evaluation.calibration.classification import order_metrics
from tests.changes.shop import ITEMS, TEST, VALID, day, shop_log, train_shop, write_shop
from tests.toy import toy_trainer


def by_trec_eval(lists, answers, k):
    run = {query: {item: -float(place) for place, item in enumerate(own)} for query, own in lists.items()}
    names = {"recall": f"recall_{k}", "ndcg": f"ndcg_cut_{k}", "precision": f"P_{k}", "map": f"map_cut_{k}"}
    relevant = {query: dict.fromkeys(own, 1) for query, own in answers.items()}
    found = pytrec_eval.RelevanceEvaluator(relevant, set(names.values())).evaluate(run)
    for (
        query,
        values,
    ) in found.items():  # trec_eval divides by all answers, and we by those that fit the list.
        values[names["map"]] *= len(answers[query]) / min(len(answers[query]), k)
    means = {
        f"{ours}@{k}": np.mean([own[theirs] for own in found.values()]) for ours, theirs in names.items()
    }
    return means | {"queries": len(answers)}


@pytest.mark.parametrize("k", [2, 20])
@pytest.mark.parametrize(
    ("split", "hide", "days"), [("valid", "train", (VALID, TEST)), ("test", "train,valid", (TEST, 99))]
)
def test_lists_are_those_of_predict_hide_as_trec_eval_measures_them(shop, split, hide, days, k):
    answers = {}
    for user, _, item, today in shop_log()["likes"]:
        if today in range(*days):
            answers.setdefault(f"u{user}", []).append(f"i{item}")
    lists = {
        user: [row["tail"] for row in shop.predict(user, "likes", top_k=k, hide=hide)] for user in answers
    }
    found = shop.evaluate(split, lists=[k])["lists"]["by_pair"]["likes"]
    assert found == pytest.approx(by_trec_eval(lists, answers, k), abs=1e-9) and found[f"recall@{k}"] > 0


def test_with_repeats_a_query_at_another_time_is_another_query(shop):
    answers, lists = {}, {}
    for user, relation, item, today in (event for event in shop_log()["buys"] if event[3] >= TEST):
        for given, answer, side in ((f"u{user}", f"i{item}", "tail"), (f"i{item}", f"u{user}", "head")):
            answers.setdefault(key := f"{given} {relation} {today}", []).append(answer)
            query = {"head" if side == "tail" else "tail": given}
            lists[key] = [
                row[side] for row in shop.predict(relation=relation, **query, top_k=5, as_of=day(today))
            ]
    found = shop.evaluate(lists=[5])["lists"]["by_pair"]["buys"]
    assert found == pytest.approx(by_trec_eval(lists, answers, 5), abs=1e-9)


@pytest.mark.parametrize("first_stage", [False, True])
def test_hide_leaves_out_the_named_splits_and_no_others(towns_run, first_stage):
    model = kglink.LinkPredictor.from_pretrained(towns_run)
    pair = next(pair for pair in model.schema.pairs.values() if pair.name in model.second_stages)
    head, relation, _ = model.graph.triples(pair.name, "test")[0]
    query = model.graph.entities[pair.head].ids[head].as_py(), pair.relations[relation]
    options = {"pair": pair.name, "top_k": 10_000, "first_stage": first_stage}
    every, tails = model.predict(*query, include_known=True, **options), model.graph.entities[pair.tail].ids
    for hide in (["train"], ["test"], ["train", "valid"], ["train", "valid", "test"], []):
        links = [link for split in hide for link in pair.both_ways(model.graph.triples(pair.name, split))]
        hidden = {tails[t].as_py() for h, r, t in links if (h, r) == (head, relation)}
        assert model.predict(*query, hide=hide, **options) == [
            row for row in every if row["tail"] not in hidden
        ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hide": "train,vaild"}, r"no split 'vaild'.*valid"),
        ({"hide": "train", "include_known": True}, "cannot go"),
    ],
)
def test_a_wrong_hide_is_refused(shop, options, message):
    with pytest.raises(kglink.InputError, match=message):
        shop.predict("u1", "likes", **options)
    assert len(shop.predict("u1", "likes", hide="none", top_k=999)) == ITEMS


def test_monitor_can_name_a_list_metric(tmp_path):
    run = train_shop(
        tmp_path, "train.monitor=ndcg@7", "train.rerank=null", "train.epochs=4", "train.eval_epochs=1"
    )
    history = [json.loads(line) for line in (run / "history.jsonl").read_text().splitlines()]
    values = {record["step"]: record["valid"]["lists"]["ndcg@7"] for record in history if "valid" in record}
    metrics = json.loads((run / "metrics.json").read_text())
    assert len(values) == 4 and metrics["train"]["best_step"] == max(values, key=values.get)
    assert {"ndcg@7", "recall@10", "map@20"} <= metrics["test"]["lists"].keys()
    with pytest.raises(kglink.InputError, match=r"train\.monitor"):
        toy_trainer(write_shop(tmp_path / "other"), "train.monitor=ndgc@7").train()


@pytest.mark.parametrize("decimals", [0, 1, 8])
def test_auroc_and_average_precision_are_those_of_scikit_learn(decimals):
    random = np.random.default_rng(0)
    labels = random.random(500) < 0.3
    scores = (random.normal(size=500) + labels).round(decimals)
    wanted = {
        "auroc": roc_auc_score(labels, scores),
        "average_precision": average_precision_score(labels, scores),
    }
    assert order_metrics(scores, labels) == pytest.approx(wanted, abs=1e-12)
