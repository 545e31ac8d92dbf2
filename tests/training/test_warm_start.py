import csv
import shutil

import pytest
import torch

from kglink import InputError, LinkPredictor
from tests.answering import links_of, write_library
from tests.toy import toy_trainer, write_table


def grown_library(folder):
    """The library with its entities in another order, and a new author, paper, year and relation."""
    config = write_library(folder)
    more = {
        "authors": ["new", "New"],
        "papers": ["fresh", "novel words", 2999],
        "wrote": ["new", "edited", "fresh"],
    }
    for name, row in more.items():
        with (folder / f"{name}.csv").open(encoding="utf-8", newline="") as file:
            header, *rows = csv.reader(file)
        write_table(folder / f"{name}.csv", header, [row, *reversed(rows)])
    return config


def test_old_links_score_as_before_on_a_grown_graph(tmp_path, library_run, capsys):
    run = library_run
    trainer = toy_trainer(grown_library(tmp_path), f"train.warm_start={run}", "train.epochs=0")
    trainer.train()
    said = capsys.readouterr().err
    assert "copied 36 of 37 entities" in said
    assert "for 2 of 3 relations" in said

    old, new = LinkPredictor.from_pretrained(run), trainer.model
    assert new.encoders["paper"]["features"].fitted == old.encoders["paper"]["features"].fitted
    for model in (old, new):
        with model.catalogue() as catalogue:
            catalogue.score_weights = {}  # Each has fitted its own, to another validation split.
    triples = [triple for pair in old.schema.pairs for triple in links_of(old.graph, pair, ["train"])[::9]]
    expected = [row["score"] for row in old.score(triples)]
    assert [row["score"] for row in new.score(triples)] == pytest.approx(expected, abs=1e-4)
    heads = [
        {row["head"]: row["score"] for row in m.predict(None, "led", "p3", top_k=99, include_known=True)}
        for m in (old, new)
    ]
    assert heads[1] == pytest.approx(heads[0] | {"new": heads[1]["new"]}, abs=1e-4)


def test_a_resume_needs_no_source_and_does_not_copy_again(tmp_path, library_run):
    source = shutil.copytree(library_run / "model", tmp_path / "source")
    config, start = grown_library(tmp_path / "data"), [f"train.warm_start={source}", "train.decay=none"]
    # Validation is of no use here, and could pick an earlier model.
    start += ["pairs.wrote.split=none", "pairs.about.split=none"]
    whole = toy_trainer(config, *start, "train.max_steps=4", f"output={tmp_path / 'whole'}")
    whole.train()
    toy_trainer(config, *start, "train.max_steps=2").train()
    shutil.rmtree(source)
    resumed = toy_trainer(config, *start, "train.max_steps=4")
    assert resumed.train()["train"]["resumed_from"] == 2
    torch.testing.assert_close(resumed.model.weights(), whole.model.weights())
    torch.testing.assert_close(resumed.model.embed("paper").vectors, whole.model.embed("paper").vectors)


def test_a_changed_encoder_starts_afresh(tmp_path, library_run, capsys):
    start = f"train.warm_start={library_run}"
    toy_trainer(write_library(tmp_path), start, "entities.paper.encoders.1.bins=3", "train.epochs=0").train()
    said = capsys.readouterr().err
    assert "entities.paper.encoders.1: starts afresh" in said
    assert "entities.paper.encoders.0: copied" in said


def test_a_source_that_cannot_serve_is_refused(tmp_path, library_run):
    config, run = write_library(tmp_path), library_run
    for overrides, message in [
        ([f"train.warm_start={run}", "dim=8"], "has dim 24"),
        ([f"train.warm_start={tmp_path / 'absent'}"], "no such run"),
        ([f"train.warm_start={tmp_path / 'run' / 'model'}"], "this run's `output`"),
    ]:
        with pytest.raises(InputError, match=f"train.warm_start: .*{message}"):
            toy_trainer(config, *overrides).train()


def test_a_shared_transformer_with_lora_is_copied(tmp_path, toy_config):
    settings = [f"entities.{type}.encoders.0.lora=2" for type in ("paper", "topic")]
    old = toy_trainer(toy_config, *settings, "train.epochs=1", f"output={tmp_path / 'old'}")
    old.train()
    start = [f"train.warm_start={tmp_path / 'old'}", "train.epochs=0", "train.seed=1"]
    new = toy_trainer(toy_config, *settings, *start, f"output={tmp_path / 'new'}")
    new.train()
    torch.testing.assert_close(new.model.weights(), old.model.weights())
    torch.testing.assert_close(new.model.embed("topic").vectors, old.model.embed("topic").vectors)


def test_old_triples_keep_their_splits_also_in_a_resume(tmp_path, library_run, capsys):
    source = shutil.copytree(library_run / "model", tmp_path / "source")
    config, start = grown_library(tmp_path / "data"), [f"train.warm_start={source}"]
    anew = [f"pairs.{pair}.split.keep=false" for pair in ("wrote", "about")]
    toy_trainer(config, *start, *anew, "train.epochs=0", f"output={tmp_path / 'anew'}").train()
    assert "the model of train.warm_start was trained on" in capsys.readouterr().err

    toy_trainer(config, *start, "train.max_steps=1").train()
    assert "was trained on" not in capsys.readouterr().err
    shutil.rmtree(source)
    resumed = toy_trainer(config, *start, "train.max_steps=2")
    assert resumed.train()["train"]["resumed_from"] == 1
    old, new = (LinkPredictor.from_pretrained(run).graph for run in (library_run, resumed.args.output))
    for pair in old.schema.pairs:
        for split in ("train", "valid", "test"):
            assert set(links_of(old, pair, [split])) <= set(links_of(new, pair, [split]))
