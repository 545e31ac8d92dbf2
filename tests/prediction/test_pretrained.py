import json
import shutil
import sys
from types import SimpleNamespace

import huggingface_hub
import pandas as pd
import pytest

import kglink
from kglink import InputError, KglinkError, LinkPredictor
from kglink.prediction import pretrained
from tests.toy import WORDS, tiny_transformer, toy_trainer, write_toy


@pytest.fixture
def folder(tmp_path, library_run):
    return shutil.copytree(library_run / "model", tmp_path / "model")


def edit_config(folder, change):
    config = json.loads((folder / "config.json").read_text())
    change(config)
    (folder / "config.json").write_text(json.dumps(config))


@pytest.mark.parametrize("setting", ["frozen=false", "frozen=true", "lora=2"])
def test_a_model_loads_without_its_data_its_cache_and_its_transformer(tmp_path, monkeypatch, setting):
    work = tmp_path / "work"
    monkeypatch.setenv("KGLINK_CACHE", str(work / "cache"))
    shared = [f"entities.{type}.encoders.0.{setting}" for type in ("paper", "topic")]
    trainer = toy_trainer(write_toy(work, tiny_transformer(work / "bert")), "train.epochs=1", *shared)
    metrics = trainer.train()

    def answers(model):
        model.add_entities("paper", pd.DataFrame({"id": ["new"], "title": [WORDS[3]], "year": [1993]}))
        return [
            *model.predict("a1", "led"),
            *model.predict("new", "about"),
            *model.predict_text(WORDS[1], "about"),
        ]

    expected = answers(trainer.model)
    shutil.move(work / "run" / "model", tmp_path / "moved")
    shutil.rmtree(work)
    model = LinkPredictor.from_pretrained(tmp_path / "moved")
    assert model.evaluate() == metrics["test"]
    assert answers(model) == expected
    assert model.encoders["paper"]["text"].backbone is model.encoders["topic"]["text"].backbone
    suffixes = {path.suffix for path in (tmp_path / "moved").rglob("*") if path.is_file()}
    assert suffixes <= {".json", ".safetensors", ".arrow", ".npy", ".md", ".txt"}


def test_loading_imports_nothing_that_the_folder_names(folder, monkeypatch):
    (folder / "their_decoder.py").write_text("import kglink\nclass Theirs(kglink.Dot): pass\n")
    monkeypatch.syspath_prepend(folder)
    expected = LinkPredictor.from_pretrained(folder).predict("p3")
    edit_config(
        folder, lambda c: c["pairs"]["about"]["scorers"][0]["decoder"].update(kind="their_decoder:Theirs")
    )
    with pytest.raises(InputError, match=r"custom=\[Theirs\]"):
        LinkPredictor.from_pretrained(folder)

    class Theirs(kglink.Dot):
        pass

    assert LinkPredictor.from_pretrained(folder, custom=[Theirs]).predict("p3") == expected
    assert "their_decoder" not in sys.modules


def test_a_later_format_and_a_damaged_file_are_named(folder):
    (folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(KglinkError, match=r"model\.safetensors is missing or damaged"):
        LinkPredictor.from_pretrained(folder)
    edit_config(folder, lambda config: config.update(format_version=99))
    with pytest.raises(InputError, match="Upgrade kglink"):
        LinkPredictor.from_pretrained(folder)


def test_saving_replaces_a_model_and_nothing_else(folder, tmp_path):
    model = LinkPredictor.from_pretrained(folder)
    model.save_pretrained(folder)
    assert LinkPredictor.from_pretrained(folder).predict("p3") == model.predict("p3")
    with pytest.raises(InputError, match="holds no kglink model"):
        model.save_pretrained(tmp_path)


def test_a_model_goes_to_the_hub_and_comes_back(folder, tmp_path, monkeypatch):
    hub, calls = tmp_path / "hub", []

    def create_repo(self, repo_id, **arguments):
        calls.append(arguments["private"])
        return SimpleNamespace(repo_id=repo_id)

    def upload_folder(self, *, repo_id, folder_path, **arguments):
        return str(shutil.copytree(folder_path, hub / repo_id))

    def snapshot_download(name, **arguments):
        calls.append(arguments)
        return str((hub / name).resolve(strict=True))

    monkeypatch.setattr(huggingface_hub.HfApi, "create_repo", create_repo)
    monkeypatch.setattr(huggingface_hub.HfApi, "upload_folder", upload_folder)
    monkeypatch.setattr(pretrained, "snapshot_download", snapshot_download)
    model = LinkPredictor.from_pretrained(folder)
    model.push_to_hub("owner/name", private=True)

    assert LinkPredictor.from_pretrained("owner/name", revision="v1").predict("p3") == model.predict("p3")
    assert calls == [True, {"revision": "v1"}]
    card = huggingface_hub.ModelCard((hub / "owner/name/README.md").read_text())
    assert card.data.library_name == "kglink"
    assert f"{model.evaluate()['mrr']:.4f}" in card.text
    with pytest.raises(InputError, match="no such model could be downloaded"):
        LinkPredictor.from_pretrained("owner/other")


def test_no_argument_is_ignored(folder, tmp_path):
    with pytest.raises(InputError, match="map_location"):
        LinkPredictor.from_pretrained(folder, map_location="cpu")
    with pytest.raises(InputError, match="device"):
        LinkPredictor.from_pretrained(folder, device="cpu", distributed=True)
    with pytest.raises(InputError, match="call push_to_hub"):
        LinkPredictor.from_pretrained(folder).save_pretrained(tmp_path / "m", push_to_hub=True, repo_id="a/b")


def test_saving_through_a_link_replaces_what_it_points_to(folder, tmp_path):
    (link := tmp_path / "latest").symlink_to(folder)
    model = LinkPredictor.from_pretrained(link)
    model.add_entities("paper", pd.DataFrame({"id": ["new"], "title": [WORDS[3]], "year": [1993]}))
    model.save_pretrained(link)
    assert link.is_symlink()
    assert LinkPredictor.from_pretrained(folder).predict("new") == model.predict("new")
