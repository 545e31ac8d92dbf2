"""Whatever is added, removed or changed at a resume is applied, or else named."""

import json
import re
import shutil
from functools import partial
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.optim.lr_scheduler import ExponentialLR, StepLR

import kglink
from kglink import InputError, LinkPredictor
from kglink.model.encoders.features.columns import FeatureColumn
from kglink.support.files import read_json, write_json
from kglink.support.hashing import digest
from kglink.training.arguments import TrainSettings
from kglink.training.run.identity import sketch
from tests.faults import Fault, Network, checkpoints, history, snapshot
from tests.toy import WORDS, tiny_transformer, toy_trainer, write_table

FIXED = {
    "seed": 1,
    "warm_start": "other",
    "batch_size": 8,
    "batch_tokens": 99,
    "order": "by_head",
    "negatives.own": "true",
    "mining.depth": 3,
    "n3": 0.5,
    "l2": 0.5,
    "monitor": "hits@1",
    "eval_sample": 5,
}
UPDATES = {
    "learning_rate.tables": 0.9,
    "warmup": 99,
    "decay": "linear",
    "weight_decay": 0.5,
    "clip": 0.01,
    "eval_every": 1,
    "eval_epochs": 99,
}
INCIDENTAL = {
    "epochs": 9,
    "max_steps": 5,
    "patience": 1,
    "divide": "some:function",
    "accumulation": 2,
    "workers": 1,
    "precision": "bf16",
    "log_every": 2,
    "checkpoint_every": 2,
    "report_to": "none",
}
EITHER = pytest.mark.parametrize("which", ["finished", "crashed"])


class Hits(kglink.Metric):
    name = "hits"

    def __init__(self, k: int):
        self.k = k

    def of_ranks(self, ranks):
        return ranks <= self.k


def hits(k):
    return f"metrics=[{{kind: '{__name__}:Hits', k: {k}}}]"


@pytest.fixture
def small(tmp_path, monkeypatch):
    """Trains a graph of one type in `run`. Its table and its transformer are in the working directory."""
    monkeypatch.chdir(tmp_path)
    write_items("title", "kind")
    links = [(f"e{n}", "next", f"e{(n + k) % 20}", k) for n in range(20) for k in (1, 2, 3)]
    write_table("links.csv", ["head", "relation", "tail", "weight"], links)
    config = {
        "entities": {"e": {"file": "items.csv", "encoders": [{"kind": "ngrams", "buckets": 64}]}},
        "pairs": {"l": {"head": "e", "tail": "e", "file": "links.csv", "split": {"valid": 4, "test": 4}}},
        "dim": 8,
        "train": {"max_steps": 1, "precision": "fp32"},
        "wandb": {"mode": "disabled"},
        "output": "run",
    }
    write_json(tmp_path / "small.yaml", config)
    return lambda *overrides: toy_trainer("small.yaml", *overrides).train()


def write_items(*columns):
    rows = [(f"e{n}", *(WORDS[(n + len(column)) % 30] for column in columns)) for n in range(20)]
    write_table("items.csv", ["id", *columns], rows)


def refused(train, named, *overrides):
    """At the end of the run, and with steps to go. The run stays as it is."""
    before = snapshot("run")
    for steps in (1, 2):
        with pytest.raises(InputError, match=f"{named}.*--overwrite"):
            train(*overrides, f"train.max_steps={steps}")
    assert snapshot("run") == before


def forget(run, *keys):
    """Leave out of the checkpoints what an earlier kglink did not record. The first had no `settings`."""
    for folder in checkpoints(run):
        manifest = read_json(folder / "manifest.json")
        for key in keys:
            parts = manifest, manifest["identity"], manifest.get("settings")
            del next(part for part in parts if key in part)[key]
        content = {key: value for key, value in manifest.items() if key not in ("format_version", "digest")}
        write_json(folder / "manifest.json", manifest | {"digest": digest(content)})


def test_every_setting_of_training_is_tried_here():
    tried = {key.partition(".")[0] for key in FIXED | UPDATES | INCIDENTAL}
    assert tried | {"mix", "rerank"} == set(TrainSettings.model_fields)


@EITHER
def test_a_fixed_setting_is_refused(which, runs):
    for key, value in FIXED.items():
        with pytest.raises(InputError, match=f"train.{key} was .* and is now"):
            runs.trainer(getattr(runs, which), f"train.{key}={value}").train()


def test_a_change_of_the_updates_needs_steps_to_apply_to(runs, tmp_path):
    for key, value in UPDATES.items():
        with pytest.raises(InputError, match=f"no step left.*train.{key} was .* raise train.max_steps"):
            runs.trainer(runs.finished, f"train.{key}={value}").train()
    run = shutil.copytree(runs.finished, tmp_path / "run")
    longer = ["train.warmup=38", "train.max_steps=19"]
    metrics = runs.trainer(run, *longer).train()
    assert history(run)[-1]["learning_rate_factor"] == 0.5
    assert runs.trainer(run, *longer).train() == metrics
    with pytest.raises(InputError, match=r"train.warmup was 38 and is now 0"):
        runs.trainer(run, "train.max_steps=19").train()


def test_a_finished_run_names_what_has_no_effect(runs, tmp_path, capsys):
    run = shutil.copytree(runs.finished, tmp_path / "run")
    runs.trainer(run).train()
    assert "warning" not in capsys.readouterr().err
    changes = {f"train.{key}": value for key, value in INCIDENTAL.items()}
    changes |= {"wandb.name": "new", "callbacks": "[kglink:Callback]"}
    runs.trainer(run, *(f"{key}={value}" for key, value in changes.items())).train()
    (warning,) = re.findall("warning: (.*) That has no effect", capsys.readouterr().err)
    assert set(re.findall(r"(\S+) was ", warning)) == set(changes)


@pytest.mark.parametrize("released", [False, True])
def test_what_is_added_or_removed_is_refused(released, small):
    transformer = f"entities.e.encoders=[{{kind: transformer, model: {tiny_transformer('bert')}}}]"
    base, query = [transformer, "pairs.l.decoder=dot"], "pairs.l.query.encoder=transformer"
    small(*base)
    if released:
        forget("run", "settings")
    refused(small, r"pairs.l.extras.weight", *base, "pairs.l.extras=[weight]")
    refused(small, r"query was not set and is now \{'encoder'", *base, query)
    refused(small, r"train.warm_start was not set", *base, "train.warm_start=other")
    with pytest.raises(InputError, match=r"train.clip was not set and is now 1.0"):
        small(*base, "train.clip=1")
    write_items("title", "kind", "abstract")
    refused(small, r"entities.e.columns.abstract", *base)

    small(*base, query, "pairs.l.query.neighbours=1", "output=asked")
    shutil.rmtree("run")
    shutil.move("asked", "run")
    refused(small, r"query.encoder was 'transformer' and is now not set", *base)
    base += [query, "pairs.l.query.neighbours=1"]
    refused(small, r"query.relations.next was not set", *base, "pairs.l.query.relations={next: baran}")
    refused(small, r"entities.e.name was not set and is now 'title'", *base, "entities.e.name=title")


def test_columns_count_as_they_are_read(small):
    small()
    write_items("kind", "title")
    refused(small, r"entities.e.encoders.0 reads was \['title', 'kind'\] and is now \['kind', 'title'\]")
    shutil.rmtree("run")
    small(chosen := "entities.e.encoders.0.columns=[title]")
    write_items("abstract", "title", "kind")
    assert small(chosen, "train.max_steps=2")["train"]["resumed_from"] == 1


def test_keys_of_a_later_kglink_stand_for_their_defaults(small):
    later = ["train.l2", "data: pairs.l.weight", "entities.e.encoders.0.sizes"]
    later += ["pairs.l.scorers.0.loss.margin", "pairs.l.scorers.0.learn_temperature"]
    small()
    forget("run", "settings", *later)
    refused(small, r"train.l2 was 0.0 and is now 0.5", "train.l2=0.5")
    refused(small, r"margin was 0.0 and is now 0.5", "pairs.l.loss={kind: softmax, margin: 0.5}")
    assert small("train.max_steps=2")["train"]["resumed_from"] == 1


def test_a_run_of_the_first_release_keeps_its_dates_as_categories(small, monkeypatch, capsys):
    write_table("items.csv", ["id", "made"], [(f"e{n}", f"{n + 1}/01/2020") for n in range(20)])
    features = "entities.e.encoders=[features]"
    with monkeypatch.context() as released:
        released.setattr(FeatureColumn, "guess_kind", lambda *_: "category")
        small(features)
    forget("run", "settings")
    small(features, "train.max_steps=2")
    assert "goes on reading its dates as categories" in capsys.readouterr().err
    small(features, "train.max_steps=3")  # From a checkpoint of today's kind.
    assert '"kind": "category"' in Path("run/model/config.json").read_text()


def test_a_finished_run_applies_names_and_metrics(small, capsys):
    first = small()
    small("entities.e.name=title")
    assert LinkPredictor.from_pretrained("run").predict("e1", "next")[0]["head_name"] == WORDS[6]
    for k in (1, 10):
        metrics = small(hits(k))
        assert metrics["test"]["hits"] == first["test"][f"hits@{k}"]
        assert metrics["train"]["steps"] == 1
    assert LinkPredictor.from_pretrained("run").graph.entities["e"].name_column is None
    assert "is finished" not in capsys.readouterr().err
    assert small(hits(10)) == metrics and "is finished" in capsys.readouterr().err
    assert small()["test"] == first["test"]


def test_the_monitored_metric_must_stay(small):
    small(hits(1), "train.monitor=hits")
    refused(
        small, r"the metric of train.monitor was \{'k': 1.* is now \{'k': 3", hits(3), "train.monitor=hits"
    )


@pytest.mark.parametrize("kept", ["frozen: true", "lora: 2", "frozen: false"])
def test_a_changed_backbone_is_refused(kept, small):
    weights = tiny_transformer("bert") / "model.safetensors"
    small(encoder := f"entities.e.encoders=[{{kind: transformer, model: bert, {kept}}}]")
    original, changed = weights.read_bytes(), load_file(weights)
    changed["embeddings.word_embeddings.weight"][9, 3] += 0.1
    save_file(changed, weights, {"format": "pt"})
    refused(small, "the weight files of entities.e.encoders.0.model have changed, in bert", encoder)
    if kept != "frozen: false":
        # As for a model on the Hub, and then as in the first release.
        for forgotten in ("the weight files of entities.e.encoders.0.model", "settings"):
            forget("run", forgotten)
            refused(small, "the frozen weights of entities.e.encoders.0 have changed", encoder)
    weights.write_bytes(original)
    assert small(encoder, "train.max_steps=2")["train"]["resumed_from"] == 1


def test_a_pretrained_model_may_move_but_not_change(small, monkeypatch):
    path = tiny_transformer("bert").absolute() / "tokenizer.json"
    small(encoder := "entities.e.encoders=[{kind: transformer, model: bert}]")
    with monkeypatch.context() as elsewhere:
        elsewhere.chdir("run")
        assert toy_trainer(".", "train.max_steps=2").train()["train"]["resumed_from"] == 1
    shutil.copytree("bert", "moved")
    assert small(encoder.replace("bert", "moved"), "train.max_steps=3")["train"]["resumed_from"] == 2
    write_json(config := Path("moved/config.json"), read_json(config) | {"hidden_act": "relu"})
    refused(small, "hidden_act was 'gelu' and is now 'relu'", encoder.replace("bert", "moved"))
    tokenizer = read_json(path)
    numbers = tokenizer["model"]["vocab"]
    numbers[WORDS[7]], numbers[WORDS[8]] = numbers[WORDS[8]], numbers[WORDS[7]]
    path.write_text(json.dumps(tokenizer))
    refused(small, "the tokens of entities.e.encoders.0 have changed", encoder)


def test_a_sketch_tells_other_weights_from_rounding():
    weights = torch.randn(1000, 600, generator=torch.Generator().manual_seed(0))
    projection, norm = sketch([weights])
    rounded = torch.nextafter(weights, torch.zeros(()))
    assert abs(sketch([rounded])[0] - projection) < 1e-7 * norm
    assert abs(sketch([weights.flip(0)])[0] - projection) > 1e-3 * norm


def test_a_scheduler_must_stay_and_its_arguments_need_steps(small):
    def train(steps=2, rate=0.1, **own):
        graph = toy_trainer("small.yaml").graph
        args = kglink.TrainingArguments(output="run", max_steps=steps, checkpoint_every=1, report_to="none")
        model = LinkPredictor(graph.schema, {"e": Network()}, dim=8)
        return kglink.Trainer(model, graph, args, optimizer=partial(torch.optim.SGD, lr=rate), **own).train()

    halving = partial(ExponentialLR, gamma=0.5)
    with pytest.raises(ZeroDivisionError):
        train(scheduler=halving, callbacks=[Fault("error", 2)])
    with pytest.raises(InputError, match="scheduler was 'ExponentialLR' and is now not set"):
        train()
    with pytest.raises(InputError, match="scheduler was 'ExponentialLR' and is now 'StepLR'"):
        train(scheduler=partial(StepLR, step_size=1))
    with pytest.raises(InputError, match="started from Python"):
        toy_trainer("run")
    assert train(scheduler=halving) == train(scheduler=halving)
    with pytest.raises(InputError, match=r"optimizer.0.lr was 0.1 and is now 0.2.*scheduler.gamma was 0.5"):
        train(rate=0.2, scheduler=partial(ExponentialLR, gamma=0.9))
    assert train(steps=3, rate=0.2, scheduler=halving)["train"]["resumed_from"] == 2
