"""A run's own config.yaml resumes it, wherever the run is now."""

import shutil

import pytest

from kglink.config import load_config
from kglink.support.files import read_json
from kglink.support.yaml_reader import dump_yaml, parse_yaml
from tests.faults import snapshot
from tests.toy import toy_trainer, write_table


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The n-grams get 256 automatic negatives, which is more than the 20 entities. `1e3` is a relation."""
    folder = tmp_path_factory.mktemp("project")
    links = [(f"e{n}", name, f"e{(n + k) % 20}") for n in range(20) for k, name in ((1, "1e3"), (7, "far"))]
    write_table(folder / "links.csv", ["head", "relation", "tail"], links)
    settings = ["entities.entity.encoders=[{kind: ngrams, buckets: 64}]", "pairs.links.symmetric=['1e3']"]
    settings += ["dim=8", "train.max_steps=1", "wandb.mode=disabled", f"output={folder / 'run'}"]
    toy_trainer(folder / "links.csv", *settings).train()
    return folder / "run"


@pytest.mark.parametrize("released", [False, True])
def test_a_copy_trains_the_copy(released, trained, tmp_path):
    before, copy = snapshot(trained), shutil.copytree(trained, tmp_path / "copy")
    if released:
        (copy / ".place").unlink()
    (copy / "train.log").touch()
    mine = shutil.copy(copy / "config.yaml", copy / "mine.yaml")
    for steps, source in enumerate([copy, copy / "config.yaml"] if released else [mine, copy], start=2):
        assert toy_trainer(source, f"train.max_steps={steps}").train()["train"]["resumed_from"] == steps - 1
        assert read_json(copy / "metrics.json")["train"]["steps"] == steps
    assert snapshot(trained) == before


def test_a_copy_leaves_the_wandb_run_to_its_original_and_a_moved_run_keeps_it(trained, tmp_path):
    def keeps_id(run, steps):
        (run / "wandb").mkdir(exist_ok=True)
        (run / "wandb" / "run-id.txt").write_text("first")
        toy_trainer(run, f"train.max_steps={steps}").train()
        return (run / "wandb" / "run-id.txt").exists()

    copy = shutil.copytree(trained, tmp_path / "copy")
    assert not keeps_id(copy, 2)
    assert keeps_id(copy.rename(tmp_path / "moved"), 3)


def test_a_run_finds_the_data_that_moved_with_it(trained, tmp_path):
    first = shutil.copytree(trained.parent, tmp_path / "first")
    toy_trainer(first / "run", f"data_dir={first}", "train.max_steps=2").train()
    second = first.rename(tmp_path / "second")
    assert toy_trainer(second / "run", "train.max_steps=3").train()["train"]["resumed_from"] == 2
    assert not first.exists()


def test_an_output_that_a_person_gave_stays(trained, tmp_path):
    copy = shutil.copytree(trained, tmp_path / "copy")
    assert load_config(copy, ["output=elsewhere"]).output == "elsewhere"
    text = (copy / "config.yaml").read_text("utf-8")
    (copy / "config.yaml").write_text(text.replace(str(trained), str(tmp_path / "new")), "utf-8")
    assert load_config(copy).output == str(tmp_path / "new")


def test_texts_that_look_like_numbers_stay_texts():
    values = {"1e3": ["1e3", "-.5", "1.5e3", "007", "no", "", "<<", "1_0"], "n": [1e-5, 1e22, 3, None, True]}
    assert parse_yaml(dump_yaml(values), "config") == values
