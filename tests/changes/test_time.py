"""What a query may see, and what is made of it."""

import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

import kglink
from kglink.data.history.moments import NOW
from kglink.data.history.snapshot import History
from kglink.data.history.timetable import Timetable
from kglink.data.values.times import read_time
from kglink.evaluation.evaluator import evaluate
from kglink.prediction.rows import rank_rows
from kglink.ranking.evidence.base import Queries
from kglink.ranking.evidence.timed.recency import Activity, Recurrence, Succession
from tests.changes.shop import END, ITEMS, TEST, VALID, day, shop_log, train_shop
from tests.toy import toy_trainer, write_table

BUYS = shop_log()["buys"]


def ranks_of(model, split):
    with model.catalogue() as catalogue:
        tables = rank_rows(model.graph, evaluate(catalogue, split))
        return [row for table in tables for row in table.to_pylist()]


def rank_among(scores, answer, no_rivals):
    rivals = [score for item, score in scores.items() if item not in no_rivals]
    return 1 + sum((score > scores[answer]) + (score == scores[answer]) / 2 for score in rivals)


def bought(user, relation, when):
    return [(f"i{i}", t) for u, r, i, t in BUYS if (f"u{u}", r) == (user, relation) and when(day(t))]


def test_changing_the_future_changes_no_earlier_score(shop, tmp_path):
    cut, other = TEST + 3, shop_log(seed=1)
    log = {
        name: [e for e in events if e[3] < cut] + [e for e in other[name] if e[3] >= cut]
        for name, events in shop_log().items()
    }
    log["likes"] = list({event[:3]: event for event in reversed(log["likes"])}.values())
    changed = kglink.LinkPredictor.from_pretrained(train_shop(tmp_path, log=log))
    assert ranks_of(shop, "valid") == ranks_of(changed, "valid")
    tests = [[row for row in ranks_of(model, "test") if row["pair"] == "buys"] for model in (shop, changed)]
    before, after = ([[row for row in own if (row["time"] < day(cut)) == x] for own in tests] for x in (1, 0))
    assert len(before[0]) > 100 and before[0] == before[1] and after[0] != after[1]

    queries = [(f"u{user}", relation, None) for user in range(60) for relation in ("buys", "likes")]
    then, now = (
        [list(model.predict_many(queries, as_of=as_of)) for model in (shop, changed)]
        for as_of in (day(cut), None)
    )
    assert then[0] == then[1] and now[0] != now[1]


def test_a_rank_is_that_of_predict_as_of_its_time_filtered_by_that_time_alone(shop):
    assert "buys" in shop.second_stages
    rows = [row for row in ranks_of(shop, "test") if (row["pair"], row["side"]) == ("buys", "tail")]
    for row in rows[::8]:
        found = shop.predict(row["head"], row["relation"], top_k=ITEMS, as_of=row["time"])
        same_day = [item for item, _ in bought(row["head"], row["relation"], row["time"].__eq__)]
        assert row["rank"] == rank_among({own["tail"]: own["score"] for own in found}, row["tail"], same_day)


def test_the_recurrency_baseline_is_a_decayed_count_and_then_popularity(shop):
    rows = [row for row in ranks_of(shop, "test") if (row["pair"], row["side"]) == ("buys", "tail")]
    for row in rows:
        links = {e[:3] for e in BUYS if e[1] == row["relation"] and day(e[3]) < row["time"]}
        popular, counts = Counter(f"i{item}" for *_, item in links), Counter()
        for user, relation, item, today in BUYS:
            if (f"u{user}", relation) == (row["head"], row["relation"]) and day(today) < row["time"]:
                counts[f"i{item}"] += 2 ** (today * 30 / (VALID - 1))
        scores = {f"i{n}": (counts[f"i{n}"], popular[f"i{n}"]) for n in range(ITEMS)}
        same_day = [f"i{e[2]}" for e in BUYS if (f"u{e[0]}", e[1], day(e[3])) == key_of(row)]
        assert row["recurrency_rank"] == rank_among(scores, row["tail"], same_day)


def key_of(row):
    return row["head"], row["relation"], row["time"]


def test_a_run_shows_its_baselines_and_recency_beats_them(shop_run):
    metrics = json.loads((shop_run / "metrics.json").read_text())
    test = metrics["test"]
    assert test["mrr"] > test["baselines"]["recurrency"]["mrr"] > test["baselines"]["popularity"]["mrr"]
    assert next(iter(metrics["train"]["second_stage"]["buys"]["importance"])) == "recency"
    assert "recurrency</td>" in (shop_run / "report.html").read_text(encoding="utf-8")


def test_a_model_that_loses_to_a_baseline_says_so(tmp_path, capsys):
    train_shop(tmp_path, "train.rerank=null", "train.epochs=1")
    assert "the recurrency baseline beats this model" in capsys.readouterr().err


@pytest.mark.parametrize("source", [Recurrence, Activity, Succession])
def test_recency_reads_no_event_at_or_after_a_querys_own_time(shop, source):
    """One view in which each query has a clock gives what a view that ends at each clock gives."""
    pair, given, relations = shop.schema.pairs["buys"], np.arange(12), np.zeros(12, int)
    times = np.array([read_time(day(VALID + n), "dates") for n in given.tolist()])
    fitted, every = source().fit(shop.graph, shop.world, pair), np.arange(ITEMS)[None]
    with shop.catalogue() as catalogue:
        clocked = catalogue.history.at(NOW).with_clock(NOW, given * len(pair.relations), times)
        queries = Queries(clocked, pair, "tail", given, relations)
        features, (proposed, _) = fitted.features(queries, every), fitted.propose(queries)
        for n in given:
            own = Queries(
                catalogue.history.at(NOW.before(times[n])), pair, "tail", given[[n]], relations[[n]]
            )
            np.testing.assert_array_equal(fitted.features(own, every)[0], features[n])
            np.testing.assert_array_equal(fitted.propose(own)[0][0], proposed[n])
    assert features.any()


def test_recurrence_counts_the_earlier_events_of_a_link(shop):
    pair = shop.schema.pairs["buys"]
    with shop.catalogue() as catalogue:
        query = Queries(
            catalogue.history.at(NOW), pair, "tail", np.array([4]), np.array([pair.relations.index("buys")])
        )
        found = Recurrence().fit(shop.graph, shop.world, pair).features(query, np.arange(ITEMS)[None])[0]
    ever, decayed = np.zeros((2, ITEMS))
    for item, today in bought("u4", "buys", bool):
        ever[int(item[1:])] += 1
        decayed[int(item[1:])] += np.exp((today - END + 1) / ((VALID - 1) / 10))
    columns = dict(zip(Recurrence.names, found.T, strict=True))
    assert ever.max() > 1 and (columns["same_ever"] == ever).all()
    np.testing.assert_allclose(columns["same_long"], decayed, rtol=1e-5)


def test_predict_answers_for_now_and_a_link_that_repeats_is_an_answer_again(shop):
    assert shop.predict("u4", "buys") == shop.predict("u4", "buys", as_of=day(END))
    assert shop.predict("u4", "buys") != shop.predict("u4", "buys", as_of=day(END - 3))
    first = shop.predict("u4", "buys")[0]
    assert first["tail"] in dict(bought("u4", "buys", bool))
    liked = {f"i{item}" for user, _, item, _ in shop_log()["likes"] if user == 4}
    assert {row["tail"] for row in shop.predict("u4", "likes", top_k=ITEMS)}.isdisjoint(liked)
    why = shop.explain("u4", "buys", first["tail"])
    assert why["score"] == first["score"] == shop.score([("u4", "buys", first["tail"])])[0]["score"]
    assert any("The latest was at 2024-02" in reason["text"] for reason in why["reasons"])


def test_a_time_that_does_not_fit_is_refused_and_one_within_training_is_warned_of(shop, library_run, capsys):
    with pytest.raises(kglink.InputError, match=r"as_of: .*times are dates"):
        shop.predict("u4", "buys", as_of=17)
    with pytest.raises(kglink.InputError, match="as_of: no pair of this model has a `time`"):
        library = kglink.LinkPredictor.from_pretrained(library_run)
        library.missing_links("led", as_of=17)
    shop.predict("u4", "buys", as_of=day(VALID))
    assert not capsys.readouterr().err
    shop.predict("u4", "buys", as_of=day(VALID - 1))
    assert f"learned from links up to {day(VALID - 1)}" in capsys.readouterr().err


def test_test_queries_see_the_validation_links_of_users_whom_training_never_saw(shop):
    late = [row for row in ranks_of(shop, "test") if row["pair"] == "likes" and int(row["head"][1:]) >= 54]
    assert len(late) > 5 and not any(row["seen"] for row in late)
    assert np.mean([row["rank"] <= ITEMS / 3 for row in late]) > 0.6  # By chance it would be a third.


def test_false_rows_are_cut_where_the_true_ones_are():
    rows = [(f"u{n % 7}", f"i{n % 11}", n, int(n % 10 != 3)) for n in range(77)]
    table = pa.table(list(zip(*rows, strict=True)), names=["head", "tail", "t", "label"])
    pair = {"head": "user", "tail": "item", "file": table, "time": "t", "split": {"valid": 50, "test": 70}}
    graph = kglink.Graph.from_tables({"user": {}, "item": {}}, {"p": pair})
    users, items = (graph.entities[type].ids.to_pylist() for type in ("user", "item"))
    for split, times in {"train": range(3, 50, 10), "valid": (53, 63), "test": (73,)}.items():
        found = {(users[head], items[tail]) for head, _, tail in graph.false_triples("p", split)}
        assert found == {rows[time][:2] for time in times}


@pytest.mark.parametrize("history", ["split", "rolling"])
def test_a_cut_for_each_head_leaves_all_earlier_links_out_of_test_ranks_and_lists(tmp_path, history):
    """The cut of `buys` moves some of them to `later`, and some have the very time of a test link."""
    log = shop_log()
    log["likes"] = [(*event[:3], event[3] // 14 * 14) for event in log["likes"]]
    changes = {"split": {"by": "time", "valid": 0.2, "test": 0.2, "per": "head"}, "history": history}
    run = train_shop(tmp_path, "train.rerank=null", "train.epochs=2", log=log, **changes)
    model = kglink.LinkPredictor.from_pretrained(run)
    graph, pair = model.graph, model.schema.pairs["likes"]
    assert len(graph.later("likes")[0])
    earlier = np.concatenate(
        [*(graph.triples("likes", s) for s in ("train", "valid")), graph.later("likes")[0]]
    )
    timetable = Timetable(History(graph), pair, "tail", "test")
    for round in timetable.rounds(timetable.queries_of(timetable.links)):
        own = earlier[np.isin(earlier[:, 0], round.queries.given)]
        assert (
            timetable.earlier(round).contains(*own.T).all()
            and timetable.no_rivals(round).contains(*own.T).all()
        )


def test_on_another_graph_recency_still_beats_the_recurrency_baseline(tmp_path):
    days = {"train": range(VALID), "valid": range(VALID, TEST), "test": range(TEST, END)}
    for seed, name in enumerate("ab"):
        (tmp_path / name).mkdir()
        for split, own in days.items():
            rows = [(f"{name}u{u}", r, f"{name}i{i}", t) for u, r, i, t in shop_log(seed)["buys"] if t in own]
            write_table(tmp_path / name / f"{split}.csv", ["head", "relation", "tail", "when"], rows)
    pair = {"head": "user", "tail": "item", "time": "when", "repeats": True, "predict": "tail"}
    config = {
        "entities": {"user": {}, "item": {}},
        "pairs": {"buys": pair | {split: f"a/{split}.csv" for split in days}},
        "dim": 16,
        "train": {"epochs": 1, "rerank": {"shortlist": 30, "evidence": ["recency"], "other_graphs": True}},
    }
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    trainer = toy_trainer(tmp_path / "config.yaml", f"output={tmp_path / 'run'}", "wandb.mode=disabled")
    trainer.train()
    metrics = trainer.model.on_graph(tmp_path / "b").evaluate(lists=[])
    assert metrics["mrr"] > metrics["baselines"]["recurrency"]["mrr"]
