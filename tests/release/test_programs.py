"""The code blocks and the example scripts of each release run unchanged. `pin.py` takes the snapshots."""

import contextlib
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from transformers import AutoConfig, AutoModel
from typer.testing import CliRunner

from kglink.cli import app
from kglink.config import load_config
from tests.questions import write_questions
from tests.release.pin import BLOCK
from tests.release.snapshots import RELEASES, label, run_in_turn

PAGES = [page for release in RELEASES for page in sorted(release.glob("pages/*.md"))]


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """A folder as the quick start leaves it, but for a shorter run."""
    folder = tmp_path_factory.mktemp("example")
    train = "train data/example/config.yaml output=runs/example train.max_steps=10 wandb.mode=disabled"
    with contextlib.chdir(folder):
        for line in ("example data/example", train):
            result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
            assert result.exit_code == 0, result.output
    return folder


@pytest.mark.parametrize("page", PAGES, ids=label)
def test_code_blocks(page, example, tmp_path, monkeypatch):
    shutil.copytree(example, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    names, blocks = {"__name__": "__main__"}, BLOCK.findall(page.read_text("utf-8"))
    assert blocks
    for language, code in blocks:
        if language == "sh":
            subprocess.run(["bash", "-ec", code], check=True)
        elif language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            Path("block.yaml").write_text(code, "utf-8")
            load_config("block.yaml")


def write_data_and_model(folder, transformer):
    write_questions(folder)

    # A word has like states in any text only if the random model mixes little and ignores positions.
    torch.manual_seed(0)
    model = AutoModel.from_config(
        AutoConfig.from_pretrained(transformer, hidden_size=64, initializer_range=0.02)
    )
    model.embeddings.position_embeddings.weight.data.zero_()
    model.embeddings.token_type_embeddings.weight.data.zero_()
    model.save_pretrained(shutil.copytree(transformer, folder / "bert"))


@pytest.fixture(scope="module", params=RELEASES, ids=label)
def script(request, example, transformer_folder, tmp_path_factory):
    """Runs a release's scripts on two processes. Gives a function from a name to its output and MRR."""
    scratch, scripts = tmp_path_factory.mktemp("scripts"), request.param / "examples"
    arguments = {
        "own_loop": [example / "data" / "example"],  # First, as it makes its own Accelerator.
        "custom_schema": [],
        "answer_positions": [".", "--model", "bert", "--max-tokens", "32"],
    }
    assert {path.stem for path in scripts.glob("*.py")} == set(arguments)
    for name in arguments:
        (scratch / name).mkdir()
    write_data_and_model(scratch / "answer_positions", transformer_folder)
    jobs = [[scratch / name, scripts / f"{name}.py", *given] for name, given in arguments.items()]
    printed = run_in_turn(jobs, 2, scratch)

    def outcome(name):
        output = printed(scratch / name)
        ((mrr, processes),) = re.findall(r"test MRR (\S+) on (\d+) processes", output)
        assert processes == "2"
        return output, float(mrr)

    return outcome


def test_a_loop_of_ones_own(script):
    _, mrr = script("own_loop")
    assert mrr > 0.15  # Chance is 0.02.


def test_a_custom_schema(script):
    output, mrr = script("custom_schema")
    assert mrr > 0.2 and output.count("'head': '7'") == 3  # Chance is 0.03.


def test_answer_positions(script):
    output, _ = script("answer_positions")
    (exact,) = re.findall(r"exact start (\S+)", output)
    assert float(exact) > 0.8  # Always guessing the first word gives 0.3.
    assert re.search(r"^d\d+, from character \d+: ", output, re.MULTILINE)
