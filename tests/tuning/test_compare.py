import csv
import json
import re
import shutil
from collections import defaultdict

import numpy as np
import pytest
from scipy import stats

from kglink.errors import InputError
from kglink.tuning.comparison.bootstrap import paired_intervals
from tests import offline_wandb
from tests.answering import invoke, json_lines
from tests.launch import ROOT
from tests.toy import toy_trainer, write_table
from tests.tuning.rings import write_rings

RATE = "train.learning_rate.tables"


def train(folder, *overrides, **data):
    toy_trainer(write_rings(folder, **data), *overrides).train()
    return folder / "run"


@pytest.fixture(scope="module")
def weak(tmp_path_factory):
    return train(tmp_path_factory.mktemp("weak"), f"{RATE}=0.001", "train.eval_sample=20")


@pytest.fixture(scope="module")
def strong(tmp_path_factory):
    """Its entities have other numbers, and its triples another order. It spells out a default."""
    return train(tmp_path_factory.mktemp("strong"), f"{RATE}=0.3", "pairs.links.decoder=complex", order=1)


@pytest.fixture(scope="module")
def comparison(weak, strong):
    return json_lines("compare", weak, strong, "--custom", "tests.tuning.rings:TopTwo")[0]


def reciprocal_ranks(run, file):
    """For each test triple, the mean over its two sides."""
    invoke("evaluate", run, "--ranks", file)
    found = defaultdict(list)
    for row in csv.DictReader(file.read_text().splitlines()):
        ends = [row["head"], row["tail"]]
        found[row["relation"], *(sorted(ends) if row["relation"] == "knows" else ends)].append(
            1 / float(row["rank"])
        )
    return np.array([np.mean(found[triple]) for triple in sorted(found)])


def test_the_interval_is_that_of_scipy_over_the_same_triples(weak, strong, comparison, tmp_path):
    differences = reciprocal_ranks(strong, tmp_path / "a.csv") - reciprocal_ranks(weak, tmp_path / "b.csv")
    expected = stats.bootstrap(
        [differences], np.mean, method="percentile", random_state=0
    ).confidence_interval
    found = comparison["runs"][1]["differences"]["mrr"]
    assert found["difference"] == pytest.approx(differences.mean())
    assert found["interval"] == pytest.approx(expected, abs=0.05 * (expected.high - expected.low))


def test_every_difference_is_that_of_the_whole_splits_metrics(weak, comparison):
    first, second = (run["metrics"] | run["metrics"]["lists"] for run in comparison["runs"])
    assert comparison["runs"][0]["metrics"]["queries"] == 120  # The run itself had a sample of 20.
    assert first["mrr"] == json_lines("evaluate", weak)[0]["mrr"]
    differences = comparison["runs"][1]["differences"]
    assert {"mrr", "hits@1", "mean_rank", "top two", "recall@20", "ndcg@10"} <= differences.keys()
    for name, own in differences.items():
        assert own["difference"] == pytest.approx(second[name] - first[name])
        assert own["interval"][0] <= own["difference"] <= own["interval"][1]


def test_only_the_settings_that_differ_are_shown(comparison):
    assert comparison["settings"] == {RATE: [0.001, 0.3], "train.eval_sample": [20, None]}


def test_queries_are_paired_by_their_ids(tmp_path):
    """Untrained models that read only the text of an id rank alike, however entities are numbered."""
    overrides = "entities.thing.encoders=[{kind: ngrams, columns: [id], buckets: 997}]", "train.max_steps=0"
    runs = [
        train(tmp_path / str(order), *overrides, "train.mix.link_counts=false", order=order)
        for order in (0, 1)
    ]
    differences = json_lines("compare", *runs)[0]["runs"][1]["differences"]
    assert {"mrr", "recall@10"} <= differences.keys()
    assert all(own == {"difference": 0, "interval": [0, 0]} for own in differences.values())
    with pytest.raises(InputError, match="try without --sample"):
        invoke("compare", *runs, "--sample", 10)


def test_a_unit_is_drawn_whole_and_a_missing_value_is_left_out():
    values = np.random.default_rng(0).normal(size=(400, 1))
    alone = paired_intervals(values, np.arange(400))
    assert np.diff(alone).item() == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.08)
    twice = np.concatenate([np.tile(values, 2), np.column_stack([values, np.full(400, np.nan)])])
    assert paired_intervals(twice, np.tile(np.arange(400), 2)) == pytest.approx(np.tile(alone, (2, 1)))


def test_the_tables_are_printed_and_logged_with_names_as_text(weak, strong, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    shutil.copytree(weak, "[red]weak")
    config = tmp_path / "[red]weak" / "config.yaml"
    config.write_text(config.read_text().replace("mode: disabled", "mode: offline"))
    printed = invoke("compare", "[red]weak", strong, weak, "--split", "valid").stdout
    mrr = json.loads((strong / "metrics.json").read_text())["valid"]["mrr"]
    assert re.search(rf"\[red\]weak.*\n.*\n +mrr +\S+ +{mrr:.4f}", printed)
    assert "mrr of the popularity baseline" in printed
    assert re.search(rf"{strong} +mrr .* higher", printed)
    assert re.search(rf"{weak} +mrr +0.0000 +0.0000 +0.0000 +may be chance", printed)

    (run,) = offline_wandb.runs(tmp_path / "runs" / "comparisons")
    assert offline_wandb.table(run, "metrics", "comparison")[0][str(strong)] == pytest.approx(mrr)
    assert offline_wandb.table(run, "differences", "comparison")[0]["verdict"] == "higher"
    assert offline_wandb.table(run, "settings", "comparison")[1]["[red]weak"] == 0.001


@pytest.mark.parametrize(
    ("pair", "counts"),
    [
        ({"test": "valid.csv", "valid": "test.csv"}, "120 and 120, of which they share 0"),
        ({"predict": "tail"}, "120 and 60"),
    ],
)
def test_runs_with_other_queries_are_refused(weak, tmp_path, pair, counts):
    with pytest.raises(InputError, match=rf"different test queries: {counts}.* asks for the \w+ of \('e"):
        invoke("compare", weak, train(tmp_path, **pair))


def test_other_candidates_and_a_bare_model_get_warnings(weak, tmp_path):
    config = write_rings(tmp_path)
    with (tmp_path / "things.csv").open("a") as file:
        file.write("stranger\n")
    toy_trainer(config, "dim=4").train()
    shutil.move(tmp_path / "run" / "model", tmp_path / "bare")
    result = invoke("compare", weak, tmp_path / "bare", "--json")
    assert "have different candidates" in result.stderr and "has no config.yaml" in result.stderr
    assert json.loads(result.stdout)["settings"] == {"dim": [8, 4]}


def test_events_that_repeat_are_paired_by_their_times(tmp_path):
    events = np.random.default_rng(0).integers(5, size=(300, 2))
    rows = [(f"e{head}", "meets", f"e{tail}", time) for time, (head, tail) in enumerate(events)]
    write_table(tmp_path / "events.csv", ["head", "relation", "tail", "time"], rows)
    pair = {
        "file": "../events.csv",
        "time": "time",
        "repeats": True,
        "split": {"by": "time", "valid": 0.1, "test": 0.1},
    }
    pair |= {"train": None, "valid": None, "test": None, "symmetric": []}
    runs = [train(tmp_path / str(seed), f"train.seed={seed}", order=seed, **pair) for seed in (0, 1)]
    first, second = json_lines("compare", *runs, "--lists", "2")[0]["runs"]
    expected = second["metrics"]["lists"]["recall@2"] - first["metrics"]["lists"]["recall@2"]
    assert second["differences"]["recall@2"]["difference"] == pytest.approx(expected)
    assert "recurrency" in first["metrics"]["baselines"]


def test_a_second_stage_counts(towns_run, tmp_path):
    toy_trainer(towns_run.parent / "config.yaml", "train.rerank=false", f"output={tmp_path}/plain").train()
    (found,) = json_lines("compare", tmp_path / "plain", towns_run, "--lists", "none")
    metrics = json.loads((towns_run / "metrics.json").read_text())["test"]
    gain = found["runs"][1]["differences"]["mrr"]
    assert gain["difference"] == pytest.approx(metrics["mrr"] - metrics["first_stage"]["mrr"])
    assert gain["interval"][0] > 0
    assert found["settings"]["train.rerank.shortlist"] == [None, 12]


def test_a_released_run_is_compared_with_its_repetition(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests/release/02dbb68/runs/custom", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    invoke("train", "run", "output=new", "train.seed=5")
    custom = ["--custom", "parts:Waves", "--custom", "parts:Biased"]
    assert json_lines("compare", "run", "new", *custom)[0]["settings"] == {"train.seed": [0, 5]}


def test_it_takes_two_runs_that_exist(weak, tmp_path):
    for others, message in [
        ([], "at least two"),
        ([weak], "named twice"),
        ([tmp_path, "--log-to", weak], "has a wandb run of its own"),
        ([tmp_path / "no"], "no such run"),
    ]:
        with pytest.raises(InputError, match=message):
            invoke("compare", weak, *others)
