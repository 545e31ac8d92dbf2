"""Search through an index, against exact search."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kglink
from kglink.errors import InputError, KglinkError
from kglink.ranking.first_order import retriever_for
from kglink.ranking.index.cells import Effort
from kglink.training.mining import read_lists
from tests.answering import invoke, json_lines, links_of
from tests.launch import launch
from tests.toy import toy_trainer, write_table

ITEMS, USERS = 4000, 600
QUERIES = [{"head": f"u{n}", "relation": "likes"} for n in range(0, USERS, 3)]


def write_config(folder, **pair):
    """Users like the items near their own place in a plane of six dimensions. `u0` likes a great many."""
    random = np.random.default_rng(0)
    items, users = random.normal(size=(ITEMS, 6)), random.normal(size=(USERS, 6))
    nearest = np.linalg.norm(users[:, None] - items, axis=2).argsort(1)
    links = [(f"u{n}", f"i{item}") for n in range(USERS) for item in nearest[n, : 20 if n else 500]]
    write_table(folder / "likes.csv", ["head", "tail"], links)
    write_table(folder / "items.csv", ["id", *"abcdef"], [(f"i{n}", *row) for n, row in enumerate(items)])
    pair = {"head": "user", "tail": "item", "file": "likes.csv", "predict": "tail"} | pair
    config = {
        "entities": {"user": {}, "item": {"file": "items.csv", "encoders": ["features", "embedding"]}},
        "pairs": {"likes": pair | {"split": {"valid": 400, "test": 100}}},
        "dim": 16,
        "train": {"epochs": 2, "negatives": {"uniform": 64}, "precision": "fp32", "report_to": "none"},
        "output": str(folder / "run"),
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    return folder / "config.yaml"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    toy_trainer(write_config(folder := tmp_path_factory.mktemp("indexed"))).train()
    (folder / "built.json").write_text(json.dumps(json_lines("index", folder / "run", "--recall", 0.8)))
    return folder / "run"


@pytest.fixture
def model(run):
    return kglink.LinkPredictor.from_pretrained(run)


def scores_of(model, **options):
    return {(row["query"], row["tail"]): row["score"] for row in model.predict_many(QUERIES, **options)}


def recall_of(model, **options):
    exact, found = scores_of(model, **options), scores_of(model, index=True, **options)
    assert len(found) == len(exact)
    return len(found.keys() & exact.keys()) / len(exact)


def read_every_cell(model):
    with model.catalogue() as catalogue:
        for index in catalogue.built_indexes.values():
            index.efforts = dict.fromkeys(index.efforts, Effort(len(index.centres), 64))


def test_it_measures_the_recall_that_it_has_and_reads_few_cells(run, model):
    (built,) = json.loads((run.parent / "built.json").read_text())
    assert built["split"] == "valid"
    assert built["probes"] < built["cells"] / 4
    assert 0.78 < recall_of(model) < 1
    assert recall_of(model) == pytest.approx(built["recall@10"], abs=0.05)
    assert model.build_index(recall=0.99)[0]["probes"] > built["probes"]
    assert recall_of(model) > 0.97


def test_scores_are_exact_known_links_are_left_out_and_a_batch_changes_nothing(model):
    rows = list(model.predict_many(QUERIES, index=True))
    triples = [(row["head"], "likes", row["tail"]) for row in rows]
    assert [row["score"] for row in rows] == [row["score"] for row in model.score(triples)]
    assert not set(triples) & set(links_of(model.graph, "likes"))
    alone = [
        row | {"query": n}
        for n, query in enumerate(QUERIES[:40])
        for row in model.predict(**query, index=True)
    ]
    assert alone == rows[:400]


@pytest.mark.parametrize(
    "options",
    [{}, {"include_known": True}, {"hide": "train"}, {"top_k": 300}, {"candidates": ["i5", "i77"]}],
    ids=str,
)
def test_with_every_cell_read_it_is_exact(model, options):
    read_every_cell(model)
    assert list(model.predict_many(QUERIES, index=True, **options)) == list(
        model.predict_many(QUERIES, **options)
    )


def test_a_list_longer_than_the_candidates_has_them_all(model):
    assert model.predict("u0", top_k=ITEMS + 9, index=True)[0]["tail"] == model.predict("u0")[0]["tail"]
    assert len(model.predict("u0", top_k=ITEMS + 9, index=True)) == ITEMS - 500


@pytest.mark.parametrize("fixture", ["library_run", "towns_run"])
def test_it_serves_mixed_scorers_both_sides_and_the_shortlist(fixture, request):
    model = kglink.LinkPredictor.from_pretrained(request.getfixturevalue(fixture))
    queries = [
        {"head": h, "relation": r}
        for pair in model.schema.pairs
        for h, r, _ in links_of(model.graph, pair)[:20]
    ]
    queries += [
        {"tail": t, "relation": r} for _, r, t in links_of(model.graph, next(iter(model.schema.pairs)))[:20]
    ]
    assert {row["side"] for row in model.build_index()} == {"head", "tail"}
    read_every_cell(model)
    assert list(model.predict_many(queries, index=True)) == list(model.predict_many(queries))


def test_the_shortlist_goes_through_it_and_exact_answers_stay_exact(tmp_path):
    trainer = toy_trainer(
        write_config(tmp_path), "train.rerank={shortlist: 10, evidence: [item_to_item]}", "train.mix.paths=1"
    )
    trainer.train()
    model, exact = trainer.model, scores_of(kglink.LinkPredictor.from_pretrained(tmp_path / "run"))
    assert model.second_stages
    model.build_index(recall=0.3)
    assert scores_of(model, index=True) != exact
    assert scores_of(model) == exact
    best = model.predict("u3", index=True)[0]
    assert model.explain("u3", None, best["tail"], index=True)["score"] == best["score"]
    model.build_index(recall=1)
    read_every_cell(model)
    assert scores_of(model, index=True) == exact


def test_distances_are_searched_and_other_scores_are_refused(tmp_path):
    trainer = toy_trainer(write_config(tmp_path, decoder="transe"))
    trainer.train()
    (built,) = trainer.model.build_index(recall=0.9)
    assert built["probes"] < built["cells"] / 2
    assert recall_of(trainer.model) > 0.87
    trainer.model.scorers["likes"][0].decoder.norm = 1
    with pytest.raises(InputError, match="no inner product and no single L2 distance"):
        trainer.model.build_index()


def test_new_entities_are_found_and_saved_in_it(tmp_path):
    """Items are known by their cells alone here, so a copy of one scores as it does."""
    (trainer := toy_trainer(write_config(tmp_path), "entities.item.encoders=[features]")).train()
    (model := trainer.model).build_index()
    best = model.predict("u3", index=True)[0]["tail"]
    cells = pd.read_csv(tmp_path / "items.csv", dtype=str).set_index("id").loc[[best] * 2]
    model.add_entities("item", cells.set_axis(pd.Index(["new", "newer"], name="id")).reset_index())
    model.add_triples([("u3", "newer"), ("visitor", best)])
    model.save_pretrained(tmp_path / "grown")
    for own in (model, kglink.LinkPredictor.from_pretrained(tmp_path / "grown")):
        found = [row["tail"] for row in own.predict("u3", index=True)]
        assert (set(found[:2]), "newer" in found, len(set(found))) == ({best, "new"}, False, 10)
        read_every_cell(own)
        assert own.predict("visitor", index=True) == own.predict("visitor")
    with own.catalogue() as catalogue:  # Now they are in cells, and are not compared with every query.
        retriever = retriever_for(catalogue.searching(True), own.schema.pairs["likes"], "tail", None)
        assert (retriever.index.cells.total, len(retriever.changed)) == (ITEMS + 2, 0)


def test_evaluation_is_exact_unless_asked_and_then_says_so(model, run):
    exact, rough = model.evaluate(), model.evaluate(index=True)
    assert exact["mrr"] == json.loads((run / "metrics.json").read_text())["test"]["mrr"]
    assert ("index" in exact, rough["index"]) == (False, {"pairs": ["likes"], "ranked": 100})
    assert rough["mean_rank"] > exact["mean_rank"]
    assert "NOT EXACT" in invoke("evaluate", run, "--index").stdout
    assert "NOT EXACT" not in invoke("evaluate", run).stdout
    read_every_cell(model)
    assert model.evaluate(index=True)["hits@10"] == exact["hits@10"] > 0


def test_mining_through_it_finds_most_of_the_hardest(tmp_path):
    found = []
    for index in (False, True):
        overrides = (
            f"output={tmp_path / str(index)}",
            "train.negatives.hard=1",
            f"train.mining={{depth: 10, index: {index}}}",
        )
        (trainer := toy_trainer(write_config(tmp_path), "train.max_steps=1", *overrides)).train()
        folder = next((tmp_path / str(index) / "checkpoints").glob("mined*"))
        found.append(np.load(folder / "0-tail.npy"))
        assert read_lists(trainer.graph, folder.parent, folder.name)
    assert 0.9 < np.mean([np.isin(*rows).mean() for rows in zip(*found, strict=True)]) < 1
    with pytest.raises(InputError, match="has none"):  # That of a round is not the model's.
        trainer.model.predict("u1", index=True)


def test_its_files_are_checked_and_only_searching_needs_faiss(run, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    model = kglink.LinkPredictor.from_pretrained(run)
    assert model.predict("u1")
    with pytest.raises(InputError, match=r"pip install 'kglink\[index\]'"):
        model.predict("u1", index=True)
    with pytest.raises(InputError, match="recall: must be"):
        model.build_index(recall=95)
    next(shutil.copytree(run / "model", tmp_path / "model").rglob("cells-*")).write_bytes(b"")
    with pytest.raises(KglinkError, match=r"cells-0.* damaged"):
        kglink.LinkPredictor.from_pretrained(tmp_path / "model")


def what_it_finds(model):
    model.add_triples([("u3", "new")])
    rows = list(model.predict_many(QUERIES, index=True))
    return {"rows": [[row["tail"], row["score"]] for row in rows], "mrr": model.evaluate(index=True)["mrr"]}


def test_each_process_indexes_its_own_shard_and_the_answers_are_those_of_one(run, model, tmp_path):
    launch([__file__, run], 3, cwd=tmp_path)
    found = json.loads((tmp_path / "found.json").read_text())
    assert found.pop("shards") == [1334, 1333, 1333]
    assert found == what_it_finds(model)
    assert recall_of(kglink.LinkPredictor.from_pretrained(tmp_path / "rebuilt")) > 0.92


if __name__ == "__main__":
    shared = kglink.LinkPredictor.from_pretrained(sys.argv[1], distributed=True)
    result = what_it_finds(shared)
    with shared.catalogue() as whole:
        result["shards"] = shared.world.gather_objects(whole.built_indexes["likes", "item"].lists.ntotal)
    shared.build_index()
    shared.save_pretrained("rebuilt")
    if shared.world.is_main:
        Path("found.json").write_text(json.dumps(result))
