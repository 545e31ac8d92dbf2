from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import torch

import kglink
from kglink import InputError, LinkPredictor
from tests.toy import WORDS, tiny_transformer, write_table

NEW = pd.DataFrame(
    {"id": ["n0", "n1"], "title": [f"{WORDS[4]} again", f"more {WORDS[7]}"], "year": [1991, 2030]}
)


@pytest.fixture
def model(library_run):
    return LinkPredictor.from_pretrained(library_run)


def test_new_entities_ask_and_answer_by_their_content(model):
    before, vectors = model.predict("a9", "led", top_k=999), model.embed("paper").vectors
    model.add_entities("paper", NEW[:1])
    model.add_entities("paper", NEW[1:])
    assert [model.predict(id)[0]["tail"] for id in ("n0", "n1")] == ["t4", "t7"]
    after = model.predict("a9", "led", top_k=999)
    assert len(after) == len(before) + 2
    assert [r["score"] for r in after if r["tail"][0] == "p"] == [row["score"] for row in before]
    np.testing.assert_array_equal(model.embed("paper").vectors[:-2], vectors)
    assert model.score([("a16", "led", "n0")])[0]["score"] > model.score([("a16", "led", "n1")])[0]["score"]


def test_new_entities_are_saved_with_the_model(model, tmp_path):
    model.add_entities("paper", NEW)
    model.save_pretrained(tmp_path / "grown")
    assert LinkPredictor.from_pretrained(tmp_path / "grown").predict("n1") == model.predict("n1")
    with pytest.raises(InputError, match="warm_start"):
        kglink.Trainer(model, model.graph, kglink.TrainingArguments(output=tmp_path / "run"))


def test_a_text_is_an_entity_for_one_call(model):
    schema = model.schema
    tails, heads = model.predict_text(WORDS[5], "about"), model.predict_text(WORDS[5], "led", side="head")
    assert model.schema == schema
    assert (tails[0]["head"], tails[0]["tail"]) == (WORDS[5], "t5")
    model.add_entities("paper", pd.DataFrame({"id": ["n"], "title": [WORDS[5]], "year": [None]}))
    assert tails == [row | {"head": WORDS[5]} for row in model.predict("n")]
    assert heads == [row | {"tail": WORDS[5]} for row in model.predict(tail="n", relation="led")]


@pytest.mark.parametrize(
    ("type", "table", "message"),
    [
        ("author", NEW, "only an id embedding"),
        ("papers", NEW, "Did you mean 'paper'"),
        ("paper", NEW.assign(id=["n0", "p3"]), "'p3' is already an entity"),
    ],
)
def test_refused_entities_leave_the_model_as_it_was(model, type, table, message):
    before = model.predict("a9", "led", top_k=999)
    with pytest.raises(InputError, match=message):
        model.add_entities(type, table)
    assert model.predict("a9", "led", top_k=999) == before


def test_a_type_that_reads_no_text_takes_none(model):
    with pytest.raises(InputError, match="no encoder of 'author' reads text"):
        model.predict_text("Ada", "led")


class TokenLogits(kglink.Dot):
    def outputs(self, heads, relations, tails):
        return (heads.states @ tails.vectors[..., None])[..., 0].masked_fill(~heads.mask, -torch.inf)


def test_outputs_and_texts_work_for_new_entities_whose_ids_are_their_texts(tmp_path):
    triples = write_table(tmp_path / "t.csv", ["head", "tail"], pairwise(WORDS[:9]))
    pair = {"head": "word", "tail": "word", "train": triples}
    graph = kglink.Graph.from_tables({"word": {}}, {"next": pair})
    encoder = kglink.Transformer(tiny_transformer(tmp_path / "bert"), states=True)
    model = LinkPredictor(graph.schema, {"word": encoder}, {"next": TokenLogits()})
    arguments = kglink.TrainingArguments(
        output=tmp_path / "run", epochs=1, precision="fp32", wandb={"mode": "disabled"}
    )
    kglink.Trainer(model, graph, arguments).train()

    # Another letter case makes another id with the same tokens.
    model.add_entities("word", pd.DataFrame({"id": [WORDS[2].upper(), " ".join(WORDS[:3])]}))
    outputs = model.outputs(
        [(WORDS[2], WORDS[0]), (WORDS[2].upper(), WORDS[0]), (" ".join(WORDS[:3]), WORDS[0])]
    )
    assert outputs.isfinite().sum(1).tolist() == [3, 3, 5]
    torch.testing.assert_close(outputs[0], outputs[1])
    assert model.predict_text(WORDS[2], top_k=2)[0]["score"] == pytest.approx(20, abs=1e-3)
