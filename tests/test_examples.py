"""Each script in scripts/examples, on several processes."""

import re
import shutil

import torch
from transformers import AutoConfig, AutoModel, AutoTokenizer

from kglink.example import write_example
from tests.launch import ROOT, launch
from tests.questions import write_questions
from tests.toy import WORDS


def run(name, folder, *arguments, processes=2):
    """The standard output, and the test MRR in it."""
    output = launch(
        [ROOT / "scripts" / "examples" / name, *arguments], processes, cwd=folder, HOME=str(folder)
    ).stdout
    (mrr,) = re.findall(rf"test MRR (\S+) on {processes} processes", output)
    return output, float(mrr)


def test_a_custom_schema(tmp_path):
    output, mrr = run("custom_schema.py", tmp_path)
    assert mrr > 0.2 and output.count("'head': '7'") == 3  # Chance is 0.03.


def test_a_layer_of_ones_own(tmp_path):
    output, mrr = run("own_layer.py", tmp_path)
    films = [int(film) for film in re.findall(r"'tail': '(\d+)'", output)]
    assert mrr > 0.15 and len(films) == 3 and max(films) < 15  # Chance is 0.02. Viewer 0 likes genre 0.


def test_a_loop_of_ones_own_gives_one_result_on_any_number_of_processes(tmp_path):
    data = write_example(tmp_path / "example").parent
    alone, shared = (run("own_loop.py", tmp_path, data, processes=count)[1] for count in (1, 3))
    assert alone == shared > 0.15  # Chance is 0.02.


def test_answer_positions(tmp_path, transformer_folder):
    write_questions(tmp_path)
    assert len(AutoTokenizer.from_pretrained(transformer_folder).tokenize(" ".join(WORDS))) == len(WORDS)

    # A word has like states in any text only if the random model mixes little and ignores positions.
    torch.manual_seed(0)
    config = AutoConfig.from_pretrained(transformer_folder, hidden_size=64, initializer_range=0.02)
    model = AutoModel.from_config(config)
    model.embeddings.position_embeddings.weight.data.zero_()
    model.embeddings.token_type_embeddings.weight.data.zero_()
    model.save_pretrained(shutil.copytree(transformer_folder, tmp_path / "bert"))

    output, _ = run("answer_positions.py", tmp_path, ".", "--model", "bert", "--max-tokens", 32)
    (exact,) = re.findall(r"exact start (\S+)", output)
    assert float(exact) > 0.8  # Always guessing the first word gives 0.3.
    assert re.search(r"^d\d+, from character \d+: ", output, re.MULTILINE)
