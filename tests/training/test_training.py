"""Training on one process. tests/processes shows that more give the same."""

import json
import math

import pyarrow as pa
import pytest
import torch

import kglink
from kglink.distributed.sharded import load_tensors
from tests.toy import WORDS, toy_trainer, write_toy


@pytest.fixture(scope="module")
def clusters():
    """Items of a cluster link to one another, and have its word in their text."""
    rows = [
        (h, "near", t)
        for h in range(96)
        for t in range(96)
        if h != t and h // 8 == t // 8 and (h + 2 * t) % 3
    ]
    items = pa.table({"id": range(96), "text": [f"{WORDS[n // 8]} {WORDS[12 + n % 5]}" for n in range(96)]})
    links = pa.table(list(zip(*rows, strict=True)), names=["head", "relation", "tail"])
    return kglink.Graph.from_tables({"item": items}, {"p": {"head": "item", "tail": "item", "file": links}})


def train(graph, output, encoders=None, scorer=None, callbacks=(), **settings):
    model = kglink.LinkPredictor(
        graph.schema, encoders and {"item": encoders}, scorer and {"p": scorer}, dim=32
    )
    settings = {"epochs": 12, "eval_epochs": 12, "wandb": {"mode": "disabled"}} | settings
    return model, kglink.Trainer(
        model, graph, kglink.TrainingArguments(output=output, **settings), callbacks=callbacks
    ).train()


def history(output):
    return [json.loads(line) for line in (output / "history.jsonl").read_text().splitlines()]


SCORERS = {
    **{
        cls.kind: cls
        for cls in (
            kglink.Dot,
            kglink.DistMult,
            kglink.ComplEx,
            kglink.TransE,
            kglink.RotatE,
            kglink.Rescal,
            kglink.MLP,
        )
    },
    "margin": lambda: kglink.Scorer(loss=kglink.Margin()),
    "adversarial": lambda: kglink.Scorer(kglink.TransE(), loss=kglink.Adversarial(margin=3)),
    "two": lambda: [kglink.ComplEx(), kglink.Scorer(kglink.Dot(), normalize=True, weight=0.1)],
}


@pytest.mark.parametrize("name", SCORERS)
def test_each_decoder_and_loss_learns(clusters, tmp_path, name):
    metrics = train(clusters, tmp_path, scorer=SCORERS[name]())[1]["test"]
    assert metrics["hits@10"] > 0.9 and metrics["popularity"]["hits@10"] < 0.3


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("kind", ["ngrams", "transformer", "frozen"])
def test_each_text_encoder_learns(clusters, tmp_path, transformer_folder, kind, precision):
    encoder = (
        kglink.Ngrams(buckets=999)
        if kind == "ngrams"
        else kglink.Transformer(transformer_folder, frozen=kind == "frozen")
    )
    rates = {"transformer": 3e-3, "networks": 1e-2}
    model, metrics = train(clusters, tmp_path, encoder, precision=precision, learning_rate=rates)
    assert metrics["test"]["hits@10"] > (0.6 if kind == "frozen" else 0.9)
    assert kglink.LinkPredictor.from_pretrained(tmp_path).evaluate("test")["mrr"] == metrics["test"]["mrr"]
    assert model.evaluate("valid")["mrr"] == history(tmp_path)[-1]["valid"]["mrr"]


def test_training_stops_early_and_keeps_the_best_model(clusters, tmp_path):
    class Spoil(kglink.Callback):
        def on_step(self, trainer):
            if trainer.step > 20:
                trainer.model.encoders["item"]["embedding"].table.rows.local.normal_()

    _, metrics = train(
        clusters,
        tmp_path,
        callbacks=[Spoil()],
        epochs=99,
        eval_every=20,
        patience=2,
        monitor="by_pair.p.mean_rank",
    )
    first, *later = [record["valid"] for record in history(tmp_path) if "valid" in record]
    assert (metrics["train"]["steps"], metrics["train"]["best_step"], len(later)) == (60, 20, 2)
    assert metrics["valid"]["mrr"] == first["mrr"] > later[-1]["mrr"]


def test_a_callback_sees_the_run_and_can_stop_it(clusters, tmp_path):
    calls = []

    class Watch(kglink.Callback):
        def on_start(self, trainer):
            calls.append("start")

        def on_step(self, trainer):
            if trainer.step == 3:
                trainer.stop()

        def on_log(self, trainer, record):
            calls.append((record["step"], "valid" in record))

        def on_end(self, trainer, metrics):
            calls.append(metrics["train"]["steps"])

    train(clusters, tmp_path, callbacks=[Watch()], log_every=2)
    assert calls == ["start", (2, False), (3, True), 3]


@pytest.mark.parametrize(
    ("encoders", "loss", "given", "expected"),
    [
        (None, kglink.Softmax, {}, (False, True)),
        (None, kglink.Softmax, {"mask": True, "weighted": False}, (True, False)),
        (None, kglink.Margin, {}, (True, False)),
        (kglink.Ngrams, kglink.Softmax, {}, (True, False)),
    ],
)
def test_only_ids_under_a_softmax_default_to_no_mask_and_weights(clusters, encoders, loss, given, expected):
    model = kglink.LinkPredictor(
        clusters.schema, encoders and {"item": encoders()}, {"p": kglink.Scorer(loss=loss())}
    )
    negatives = kglink.Trainer(model, clusters, kglink.TrainingArguments(negatives=given)).args.negatives
    assert (negatives.mask, negatives.weighted) == expected


@pytest.mark.parametrize(
    ("encoders", "given", "decay", "rate"),
    [
        (None, {}, "linear", 0.3),
        (None, {"decay": "none"}, "none", 0.2),
        (None, {"epochs": 3}, "none", 0.2),
        (None, {"max_steps": 3}, "none", 0.2),
        (None, {"learning_rate": 0.1}, "none", 0.1),
        (kglink.Ngrams, {}, "none", 0.05),
    ],
)
def test_rates_start_higher_and_decay_only_for_ids_with_no_schedule(clusters, encoders, given, decay, rate):
    model = kglink.LinkPredictor(clusters.schema, encoders and {"item": encoders()})
    args = kglink.Trainer(model, clusters, kglink.TrainingArguments(**given)).args
    assert (args.decay, args.learning_rate.tables) == (decay, pytest.approx(rate, rel=0.1))


def test_the_weights_of_the_candidates_reach_the_loss(clusters, tmp_path):
    """At first all scores are about 0, so the loss is the log of the number that the candidates stand for."""
    for weighted, candidates in ((True, 96), (False, 8)):
        negatives = {"uniform": 8, "in_batch": False, "weighted": weighted}
        train(clusters, output := tmp_path / str(weighted), max_steps=1, n3=0, negatives=negatives)
        assert math.exp(history(output)[0]["loss"]) == pytest.approx(candidates, abs=1.5)


def test_warm_up_and_decay(clusters, tmp_path):
    train(clusters, tmp_path, max_steps=5, warmup=2, decay="linear", log_every=1)
    assert [r["learning_rate_factor"] for r in history(tmp_path)] == pytest.approx([0.5, 0.8, 0.6, 0.4, 0.2])


def test_a_failure_of_evaluation_shows_before_the_first_step(clusters, tmp_path):
    with pytest.raises(kglink.InputError, match=r"train.monitor: .* Did you mean 'by_relation.near.mrr'"):
        train(clusters, tmp_path, monitor="by_relation.nera.mrr")
    with pytest.raises(kglink.InputError, match=r"train.monitor: .* raise train.eval_sample"):
        train(clusters, tmp_path, monitor="by_side.head.mrr", eval_sample=1)
    assert history(tmp_path) == []


@pytest.mark.parametrize(
    "override", ["pairs.about.scorers=[{encoders: [text]}]", "entities.unlinked={file: topics.csv}"]
)
def test_a_table_that_no_scorer_uses_is_left_alone(runs, tmp_path, override):
    assert runs.trainer(tmp_path, "train.max_steps=2", "train.clip=1", override).train()["test"]["mrr"]


def saved_weights(run):
    files = [run / "model" / "model.safetensors", *(run / "model" / "tables").iterdir()]
    return {name: tensor for path in files for name, tensor in load_tensors(path).items()}


@pytest.mark.parametrize(
    ("part", "names"),
    [
        ("tables", "012"),
        ("relations", ["decoder.relations"]),
        ("networks", ["encoders.1.table", "about"]),
        ("transformer", ["backbone"]),
    ],
)
def test_each_part_has_its_own_learning_rate(toy_config, tmp_path, part, names):
    toy_trainer(toy_config, f"output={tmp_path}/before", "train.epochs=0").train()
    rates = dict.fromkeys(["tables", "relations", "networks", "transformer"], 0) | {part: 0.01}
    toy_trainer(
        toy_config, f"output={tmp_path}/after", "train.max_steps=1", f"train.learning_rate={rates}"
    ).train()
    before, after = saved_weights(tmp_path / "before"), saved_weights(tmp_path / "after")
    changed = [name for name in before if not torch.equal(before[name], after[name])]
    assert changed and all(any(part in name for part in names) for name in changed)
    assert all(name.isdigit() == (part == "tables") for name in changed)


def test_held_out_triples_do_not_reach_the_weights(tmp_path):
    for name in ("first", "second"):
        config = write_toy(tmp_path / name)
        if name == "second":
            (config.parent / "wrote-test.csv").write_text(
                "head,relation,tail,weight\na0,led,p3,1\na5,helped,p9,1\n"
            )
        toy_trainer(config, "train.negatives.hard=2", "train.order=neighbourhood", "train.epochs=1").train()
    torch.testing.assert_close(
        *(saved_weights(tmp_path / n / "run") for n in ("first", "second")), rtol=0, atol=0
    )


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_training_on_a_gpu(clusters, tmp_path, transformer_folder, precision):
    encoders = [kglink.Transformer(transformer_folder), kglink.Ngrams(buckets=999), kglink.Embedding()]
    model, metrics = train(
        clusters, tmp_path, encoders, precision=precision, negatives={"hard": 1}, accumulation=2
    )
    assert model.world.device.type == "cuda" and metrics["test"]["hits@10"] > 0.9
