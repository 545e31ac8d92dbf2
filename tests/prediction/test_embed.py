import json

import faiss
import numpy as np
import pyarrow.parquet as pq
import pytest

from kglink import InputError, LinkPredictor
from kglink.prediction import export
from tests.answering import AUTHOR_IDS, invoke
from tests.toy import toy_trainer, write_table, write_toy

METRICS = {"inner_product": faiss.METRIC_INNER_PRODUCT, "l2": faiss.METRIC_L2, "l1": faiss.METRIC_L1}
AS_SCORE = {"inner_product": lambda d: d, "l2": lambda d: -np.sqrt(d), "l1": lambda d: -d}


@pytest.fixture
def model(library_run):
    return LinkPredictor.from_pretrained(library_run)


def check_search(model, relation, side):
    queries, candidates, metric = model.embed_search(relation, side=side)
    index = faiss.IndexFlat(candidates.vectors.shape[1], METRICS[metric])
    index.add(candidates.vectors)
    distances, found = index.search(queries.vectors, 5)
    asked = [{"head" if side == "tail" else "tail": id} for id in queries.ids]
    rows = list(model.predict_many(asked, relation, top_k=5, include_known=True))
    assert [candidates.ids[number] for number in found.ravel()] == [row[side] for row in rows]
    assert AS_SCORE[metric](distances.ravel()) == pytest.approx([row["score"] for row in rows], abs=1e-3)
    return metric


@pytest.mark.parametrize(("relation", "side"), [("led", "tail"), ("led", "head"), ("about", "tail")])
def test_faiss_gives_the_answers_of_predict(model, relation, side):
    assert check_search(model, relation, side) == "inner_product"


def test_distances_are_searched_as_such_or_refused(tmp_path):
    trainer = toy_trainer(
        write_toy(tmp_path),
        "train.epochs=1",
        "pairs.wrote.scorers=[{decoder: {kind: rotate}, temperature: 0.5}]",
        "pairs.advises.decoder={kind: transe, norm: 1}",
        "pairs.about.decoder={kind: rotate, norm: 1}",
        "pairs.related.scorers=[{decoder: {kind: transe}}, {decoder: {kind: dot}}]",
    )
    trainer.train()
    assert check_search(trainer.model, "led", "tail") == "l2"
    assert check_search(trainer.model, "advises", "tail") == "l1"
    for relation in ("about", "cites"):
        with pytest.raises(InputError, match="no vector index"):
            trainer.model.embed_search(relation)


def test_files_hold_what_python_returns(model, tmp_path, library_run, monkeypatch):
    run, expected = library_run, model.embed("author")
    assert expected.ids == AUTHOR_IDS
    monkeypatch.setattr(export, "BLOCK_ROWS", 7)
    printed = invoke("embed", run, "--output", tmp_path).stdout.splitlines()
    assert printed == [str(tmp_path / f"{type}.parquet") for type in ("author", "paper", "topic")]
    table = pq.read_table(printed[0])
    assert table["id"].to_pylist() == expected.ids
    np.testing.assert_array_equal(table["vector"].to_pylist(), expected.vectors)

    queries = write_table(
        tmp_path / "q.csv", ["head", "relation", "tail"], [("7", "led", ""), ("nan", "led", "")]
    )
    invoke("embed", run, "--pair", "wrote", "--queries", queries, "--format", "npy", "--output", tmp_path)
    search = model.embed_search("led")
    np.testing.assert_allclose(np.load(tmp_path / "candidates.npy"), search.candidates.vectors, atol=1e-5)
    np.testing.assert_allclose(np.load(tmp_path / "queries.npy"), search.queries.vectors[[3, 0]], atol=1e-5)
    assert json.loads((tmp_path / "candidates.ids.json").read_text()) == search.candidates.ids
    assert json.loads((tmp_path / "queries.ids.json").read_text()) == ["7", "nan"]


def test_queries_for_other_candidates_are_refused(tmp_path, library_run):
    queries = write_table(
        tmp_path / "q.csv", ["head", "relation", "tail"], [("7", "led", ""), ("", "led", "p1")]
    )
    with pytest.raises(InputError, match="query 1 asks for a head"):
        invoke(
            "embed",
            library_run,
            "--pair",
            "wrote",
            "--queries",
            queries,
            "--output",
            tmp_path,
        )
    assert [path.name for path in tmp_path.iterdir()] == ["q.csv"]
