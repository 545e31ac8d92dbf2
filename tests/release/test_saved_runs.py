"""The saved runs of each release open, and resume with the same losses. `pin.py` takes the snapshots."""

import functools
import re

import pytest

from tests.release.saved_runs import saved_scores
from tests.release.snapshots import RELEASES, WAYS, label, read_yaml, resume_copies

SAMPLES = [sample for release in RELEASES for sample in sorted(release.glob("runs/*"))]
FINISHED = [sample for sample in SAMPLES if "scores" in read_yaml(sample / "expected.yaml")]


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    """One launch for each number of processes serves all the samples."""
    return functools.cache(
        lambda processes: resume_copies(SAMPLES, processes, tmp_path_factory.mktemp("runs"))
    )


def dotted(settings, key=""):
    if not isinstance(settings, dict):
        return {key: settings}
    return {k: v for name, inner in settings.items() for k, v in dotted(inner, f"{key}.{name}").items()}


@pytest.mark.parametrize("sample", SAMPLES, ids=label)
@pytest.mark.parametrize(("processes", "config"), [(n, config) for n in WAYS for config in WAYS[n]])
def test_a_run_goes_on_with_the_same_settings_and_losses(sample, processes, config, launched):
    expected = read_yaml(sample / "expected.yaml")["resumed"][processes]
    found = launched(processes)(sample, config)
    assert found["processes"] == processes
    assert found["resumed_from"] == expected["resumed_from"] > 0

    # The automatic values are among these. Later releases may have more settings.
    settings, expected_settings = dotted(found["settings"]), dotted(expected["settings"])
    assert {key: settings.get(key) for key in expected_settings} == expected_settings

    assert len(expected["losses"]) >= 5
    assert found["losses"] == pytest.approx(expected["losses"], rel=1e-4)


@pytest.mark.parametrize("sample", FINISHED, ids=label)
def test_a_saved_model_scores_as_it_did(sample):
    expected = read_yaml(sample / "expected.yaml")["scores"]
    assert saved_scores(sample) == pytest.approx(expected, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("sample", SAMPLES, ids=label)
def test_a_sample_is_small_and_holds_no_absolute_path(sample):
    contents = {path: path.read_bytes() for path in sample.rglob("*") if path.is_file()}
    assert sum(map(len, contents.values())) < 250_000
    assert not [path for path, content in contents.items() if re.search(rb"""["' ]/\w{3,}/\w{3}""", content)]
