"""What an earlier kglink saved still opens. `make.py` writes the samples."""

import re
from pathlib import Path

import pytest

from kglink.support.files import read_json
from tests.formats.make import continued_losses, current_sample, predictions

each_sample = pytest.mark.parametrize(
    "sample", sorted(Path(__file__).parent.glob("model-*")), ids=lambda path: path.name
)


def test_the_current_format_has_a_sample():
    assert (current_sample() / "expected.json").exists(), "run: python -m tests.formats.make"


@each_sample
def test_a_saved_model_predicts_what_it_did(sample):
    expected = read_json(sample / "expected.json")
    for name, found in predictions(sample).items():
        assert found == pytest.approx(expected[name], rel=1e-4, abs=1e-4), name


@each_sample
def test_a_checkpoint_goes_on_as_it_did(sample, tmp_path):
    expected = read_json(sample / "expected.json")["losses"]
    assert continued_losses(sample, tmp_path) == pytest.approx(expected, rel=1e-3)


@each_sample
def test_a_sample_is_small_and_holds_no_absolute_path(sample):
    contents = {path: path.read_bytes() for path in sample.rglob("*") if path.is_file()}
    assert sum(map(len, contents.values())) < 300_000
    assert not [path for path, content in contents.items() if re.search(rb"""["' ]/\w{3,}/\w{3}""", content)]
