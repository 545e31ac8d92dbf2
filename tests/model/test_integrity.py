"""Loading a saved model names what is damaged, stays in its folder, and writes nothing."""

import json
import re
import shutil
from pathlib import Path

import pytest
import transformers.integrations.hub_kernels
from typer.testing import CliRunner

from kglink import InputError, KglinkError, LinkPredictor
from kglink.cli import app
from kglink.support.files import read_json, write_json
from tests.formats.make import current_sample

CURRENT, FIRST = current_sample(), current_sample().with_name("model-1-checkpoint-1")


def copy_of(sample, tmp_path):
    return shutil.copytree(sample / "run" / "model", tmp_path / "model")


def edit(path, **changes):
    write_json(path, read_json(path) | changes)


def answers(folder):
    return LinkPredictor.from_pretrained(folder, device="cpu").predict_text("baran kodil", "about")


def one_file_of_each_kind(folder):
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.name != "README.md")
    return {re.sub(r"\d+|train|valid|test|head|tail", "", str(path)): path for path in files}.values()


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    digits = [found.start() for found in re.finditer(rb"(?<=\d)\d", content)]  # JSON stays valid.
    content[digits[-1] if path.suffix == ".json" else -1] ^= 1
    path.write_bytes(content)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:100])


@pytest.mark.parametrize("damage", [Path.unlink, cut_short, flip_a_bit])
def test_each_missing_or_damaged_file_is_named(damage, tmp_path):
    folder = copy_of(CURRENT, tmp_path)
    files = [
        path
        for path in one_file_of_each_kind(folder)
        if (damage, path) != (flip_a_bit, folder / "config.json")
    ]
    assert len(files) > 10
    for path in files:
        content = path.read_bytes()
        damage(path)
        with pytest.raises(InputError, match=f"{path.relative_to(folder)} is (missing or )?damaged"):
            LinkPredictor.from_pretrained(folder)
        path.write_bytes(content)


@pytest.mark.parametrize("damage", [Path.unlink, cut_short, lambda path: path.write_text("[]")])
def test_without_checksums_the_readers_name_the_file(damage, tmp_path):
    folder = copy_of(FIRST, tmp_path)
    for path in one_file_of_each_kind(folder):
        if "pairs" not in path.parts:  # Those are read when they are needed.
            content = path.read_bytes()
            damage(path)
            with pytest.raises(KglinkError, match=str(path.relative_to(folder))):
                LinkPredictor.from_pretrained(folder)
            path.write_bytes(content)


def test_a_changed_setting_is_noticed_and_a_reformatted_config_is_not(tmp_path):
    folder = copy_of(CURRENT, tmp_path)
    expected, config = answers(folder), read_json(folder / "config.json")
    (folder / "config.json").write_text(json.dumps(config), newline="\r\n")
    (folder / "encoders" / ".DS_Store").touch()
    (folder / "README.md").unlink()
    assert answers(folder) == expected
    config["pairs"]["about"]["scorers"][0]["temperature"] *= 2
    for damaged in (config, {key: value for key, value in config.items() if key != "checksums"}):
        write_json(folder / "config.json", damaged)
        with pytest.raises(InputError, match=r"config\.json is missing or damaged"):
            answers(folder)


@pytest.mark.parametrize(
    ("file", "key"),
    [
        ("config.json", "attn_implementation"),
        ("config.json", "_attn_implementation"),
        ("config.json", "experts_implementation"),
        ("config.json", "configuration_files"),
        ("config.json", "auto_map"),
        ("tokenizer_config.json", "fast_tokenizer_files"),
        ("tokenizer_config.json", "tokenizer_file"),
        ("tokenizer_config.json", "vocab"),
    ],
)
def test_what_a_transformers_files_name_is_neither_read_nor_fetched(file, key, tmp_path, monkeypatch):
    """On the first format, as checksums would stop the edit sooner. Anyone can write those anew."""
    folder, fetched = copy_of(FIRST, tmp_path), []
    expected, files = answers(folder), folder / "encoders" / "0"
    for outside in (tokenizer := tmp_path / "tokenizer.1.0.json", config := tmp_path / "config.1.0.json"):
        outside.write_text("reading this would be an error")
    values = {
        "configuration_files": [str(config)],
        "auto_map": {"AutoModel": "theirs.Model"},
        "fast_tokenizer_files": [str(tokenizer)],
        "tokenizer_file": str(tokenizer),
        "vocab": str(tokenizer),
    }
    monkeypatch.setattr(
        transformers.integrations.hub_kernels, "get_kernel", lambda *a, **_: fetched.append(a)
    )
    edit(files / file, **{key: values.get(key, "owner/kernel@main")})
    if key == "vocab":  # The tokenizer's class declares it, so it cannot just be dropped.
        with pytest.raises(InputError, match=r"tokenizer_config\.json: vocab: .* outside the model's folder"):
            answers(folder)
    else:
        assert answers(folder) == expected
    assert not fetched


def test_a_model_that_would_download_gpu_kernels_is_refused(tmp_path, monkeypatch):
    folder = copy_of(FIRST, tmp_path)
    edit(folder / "encoders" / "0" / "config.json", model_type="yoso")
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr(transformers.AutoModel, "from_config", None)  # It must not come to that.
    with pytest.raises(InputError, match="'yoso' download code"):
        answers(folder)


@pytest.mark.parametrize("name", ["config.json", "encoders/0/tokenizer.json", "graph"])
def test_a_link_out_of_the_folder_is_refused(name, tmp_path):
    path = copy_of(CURRENT, tmp_path) / name
    path.symlink_to(path.rename(tmp_path / "outside"))
    with pytest.raises(InputError, match=f"{name} is a link"):
        answers(tmp_path / "model")


def test_the_links_of_the_hubs_cache_are_followed(tmp_path):
    folder = copy_of(CURRENT, tmp_path).rename(tmp_path / "0a1b")
    expected, (blobs, snapshots) = answers(folder), (tmp_path / "repo" / n for n in ("blobs", "snapshots"))
    blobs.mkdir(parents=True)
    folder = shutil.copytree(folder, snapshots / folder.name)
    for number, path in enumerate([path for path in folder.rglob("*") if path.is_file()]):
        path.symlink_to(path.rename(blobs / str(number)))
    assert answers(folder) == expected


def test_evaluating_and_predicting_need_no_cache(tmp_path, monkeypatch):
    (tmp_path / "file").touch()  # Nobody can make a folder in a file, not even root.
    monkeypatch.setenv("KGLINK_CACHE", str(tmp_path / "file" / "cache"))
    (topics := tmp_path / "topics.csv").write_text("id,label\nnew,baran kodil\n")
    (candidates := tmp_path / "candidates.csv").write_text("id\n" + "".join(f"t{n}\n" for n in range(7)))

    def output(command, *options):
        arguments = [command, str(CURRENT / "run"), "--json", *options]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    saved = read_json(CURRENT / "run" / "model" / "config.json")["records"]["metrics"]["test"]["mrr"]
    assert json.loads(output("evaluate"))["mrr"] == pytest.approx(saved)
    assert json.loads(output("evaluate", "--candidates", f"topic={candidates}"))["mrr"] == pytest.approx(
        saved
    )
    rows = output("predict", "--head", "p3", "--relation", "about", "--entities", f"topic={topics}")
    assert "new" in [json.loads(row)["tail"] for row in rows.splitlines()]
