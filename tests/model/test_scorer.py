"""Queries that a transformer reads, and the further settings of a scorer."""

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F

import kglink
from kglink.build import build_graph, build_model
from kglink.config import load_config
from kglink.schema import Pair
from kglink.training.objective import query_losses
from tests.toy import WORDS, toy_trainer

TEXTS = f"{{cites: {WORDS[0]}, like: {WORDS[1]}}}"
QUERY = f"pairs.related.query={{encoder: text, neighbours: 2, relations: {TEXTS}}}"


class OwnSoftmax(kglink.Softmax):
    """A subclass does not take the fused path."""


def scorer_of(decoder, **settings):
    torch.manual_seed(0)
    scorer = kglink.Scorer(decoder, **{"normalize": False} | settings)
    scorer.bind(Pair("p", "e", "e", ("a", "b", "c"), symmetric=("b",)))
    decoder.build(6, 8)
    return scorer


def test_a_query_has_its_relation_and_neighbours_but_no_answer(transformer_folder):
    people = pd.DataFrame({"id": [*"abcde"], "bio": [f"{id} one two three" for id in "ABCDE"]})
    links = [
        ("a", "_has_part", "b"),
        ("a", "_has_part", "c"),
        ("c", "near", "a"),
        ("a", "near", "d"),
        ("a", "in", "e"),
    ]
    train, test = (
        pd.DataFrame(rows, columns=["head", "relation", "tail"]) for rows in (links[:4], links[4:])
    )
    graph = kglink.Graph.from_tables(
        {"e": {"file": people}}, {"p": {"head": "e", "tail": "e", "train": train, "test": test}}
    )
    scorer = kglink.Scorer(query={"neighbours": 2})
    model = kglink.LinkPredictor(graph.schema, {"e": kglink.Transformer(transformer_folder)}, {"p": scorer})
    model.fit(graph)
    pair = graph.schema.pairs["p"]

    def text(side, entity, relation):
        numbers = np.array(["abcde".index(entity)]), np.array([pair.relations.index(relation)])
        return model.query_reader(scorer, pair, side).texts(*numbers)[0]

    assert text("tail", "a", "_has_part") == "has part (D one two): A one two three"
    assert text("head", "a", "near") == "inverse near (B one two, D one two): A one two three"
    assert text("tail", "a", "in") == "in (B one two, C one two): A one two three"
    assert text("head", "e", "in") == "inverse in: E one two three"


def test_a_saved_model_scores_by_the_text_of_the_query(toy_config, tmp_path):
    only_text = "pairs.related.scorers=[{encoders: [text], learn_temperature: true}]"
    toy_trainer(
        toy_config, only_text, QUERY.replace(".query", ".scorers.0.query"), f"output={tmp_path}"
    ).train()
    model = kglink.LinkPredictor.from_pretrained(tmp_path)
    (scorer,), encoder, pair = (
        model.scorers["related"],
        model.encoders["paper"]["text"],
        model.schema.pairs["related"],
    )
    (query,) = model.query_reader(scorer, pair, "tail").texts(
        np.array([3]), np.array([pair.relations.index("cites")])
    )
    assert query.startswith(f"{WORDS[0]} (") and scorer.log_sharpness != 0

    def vector(text):
        return encoder.backbone(**encoder.tokenizer([text], return_tensors="pt")).last_hidden_state[0].mean(0)

    with torch.no_grad():
        asked = vector(query) + scorer.decoder.relations[pair.relations.index("cites")]
        cosine = F.cosine_similarity(asked, vector(model.graph.entities["paper"].texts(["title"])[7]), 0)
        expected = float(cosine * scorer.log_sharpness.exp() / 0.05)
    assert model.score([("p3", "cites", "p7")])[0]["score"] == pytest.approx(expected, abs=1e-3)
    assert len(model.predict_text(WORDS[4], "cites")) == 10


def test_a_query_encoder_of_its_own_is_trained_and_reads_no_catalogue(
    toy_config, transformer_folder, tmp_path
):
    tower = f"{{kind: transformer, model: {transformer_folder}, columns: [title], name: asking}}"
    scorers = "pairs.about.scorers=[{encoders: [text], query: {encoder: asking}}]"
    others = [f"pairs.{pair}.scorers=[{{encoders: [embedding]}}]" for pair in ("wrote", "related")]
    trainer = toy_trainer(
        toy_config, f"entities.paper.encoders.1={tower}", scorers, *others, f"output={tmp_path}"
    )
    layer = trainer.model.encoders["paper"]["asking"].backbone.encoder.layer[0].output.dense.weight
    before = layer.detach().clone()
    metrics = trainer.train()
    assert not torch.equal(layer, before) and not list((tmp_path / "model" / "catalogue").glob("1.*"))
    assert kglink.LinkPredictor.from_pretrained(tmp_path).evaluate()["mrr"] == metrics["test"]["mrr"]


@pytest.mark.parametrize(
    "table",
    ["cites\tleans on\nlike\tis like", 'relation,text\ncites,leans on\nlike,"is like"\nunused,x\n'],
    ids=["bare", "header"],
)
def test_relation_texts_come_from_a_table(toy_config, tmp_path, table):
    (tmp_path / "texts.txt").write_text(table)
    config = load_config(toy_config, [QUERY, f"pairs.related.query.relations={tmp_path}/texts.txt"])
    texts = build_model(config, build_graph(config)).scorers["related"][0].query.relations
    assert (texts["cites"], texts["like"]) == ("leans on", "is like")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("pairs.related.query.encoder=txt", r"related.*query\.encoder.*'text'"),
        ("pairs.related.query.encoder=features", "must be a transformer"),
        ("pairs.related.query.relations={cites: x}", "no text for the relation 'like'"),
        ("pairs.related.query.relations=nowhere.tsv", r"nowhere\.tsv"),
        ("pairs.related.query.neighbors=1", "neighbours"),
        ("pairs.related.decoder={kind: complex, scale: 0}", "scale"),
    ],
)
def test_bad_settings_are_named(toy_config, override, message):
    with pytest.raises(kglink.InputError, match=message):
        toy_trainer(toy_config, QUERY, override)


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.1)])
def test_a_margin_is_taken_off_the_answers_score(precision, tolerance):
    scorer = scorer_of(kglink.Dot(), loss=kglink.Softmax(margin=2))
    given, answers, pool = torch.randn(1024, 8) / 2, torch.randn(1024, 8), torch.randn(2048, 8)
    scores = torch.cat([(given * answers).sum(1, keepdim=True) - 2, given @ pool.T], 1)
    known = torch.zeros(2, 0, dtype=torch.int64)
    losses = query_losses(scorer, given, (given * answers).sum(1), pool, known, None, precision)
    torch.testing.assert_close(losses, -scores.log_softmax(1)[:, 0], atol=tolerance, rtol=0)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("loss", [kglink.Softmax, OwnSoftmax, kglink.Margin])
def test_a_softmax_counts_a_candidate_of_weight_three_as_three(precision, loss):
    scorer = scorer_of(kglink.Dot(), loss=loss())
    given, answers, pool = torch.randn(1024, 8) / 2, torch.randn(1024, 8), torch.randn(2048, 8)
    positives, known = (given * answers).sum(1), torch.zeros(2, 0, dtype=torch.int64)
    weights = torch.tensor([1, 3]).repeat(1024)
    repeated = pool if loss is kglink.Margin else pool.repeat_interleave(weights, 0)
    torch.testing.assert_close(
        query_losses(scorer, given, positives, pool, known, weights.log(), precision),
        query_losses(scorer, given, positives, repeated, known, None, precision),
        atol=0.1 if precision == "bf16" else 1e-4,
        rtol=0,
    )


def test_own_adds_each_querys_entity_to_the_pool(toy_graph):
    negatives = kglink.Negatives(uniform=0, in_batch=False, own=True)
    (share,) = kglink.Sampler(toy_graph, 1000, negatives=negatives)
    assert (
        share.candidates["paper"][0].tolist()
        == np.unique(toy_graph.triples("related", "train")[:, ::2]).tolist()
    )
    assert not len(share.candidates["topic"][0])


def test_own_false_masks_each_querys_entity_and_nothing_else(toy_graph):
    def masked(own):
        (share,) = kglink.Sampler(toy_graph, 1000, negatives=kglink.Negatives(uniform="all", own=own))
        batch = kglink.Collate(toy_graph)(share)
        return batch, {(*key, *place) for key, places in batch.known.items() for place in places.T.tolist()}

    (batch, with_own), (_, without) = masked(False), masked(None)
    assert with_own - without == {
        (pair, side, row, entity)  # Every entity is attached and in the pool, so its number is its place.
        for pair in ("related", "advises")
        for side, column in (("tail", 0), ("head", 2))
        for row, entity in enumerate(batch.pairs[pair][:, column].tolist())
    }
