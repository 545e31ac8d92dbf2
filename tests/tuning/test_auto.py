import json
import shutil
import signal
import time

import numpy as np
import pandas as pd
import pytest
import yaml

import kglink
from kglink.build import build_graph
from kglink.config import load_config
from kglink.errors import InputError
from kglink.training.run.folder import SEARCH
from kglink.tuning.auto import costs, course, language_model, search
from kglink.tuning.auto.choices import Choice, applied, choice, commented
from tests.answering import invoke
from tests.jobs import Job, wait_until
from tests.launch import launch
from tests.toy import WORDS, write_table

# The budget is so long that no decision depends on the machine's speed, and the config keeps the runs short.
SHORT = ["train.epochs=6", "dim=16", "wandb.mode=disabled", "train.rerank=false"]
LONG_ENOUGH = ["--minutes", "600"]


def write_notes(folder, shuffle_test=False):
    """Each note has one topic, which its first word gives away. No held-out note has a training link."""
    folder.mkdir(exist_ok=True)
    random = np.random.default_rng(0)
    topics = random.integers(10, size=420)
    notes = [(f"n{n}", f"{WORDS[t]} {' '.join(random.choice(WORDS[10:], 3))}") for n, t in enumerate(topics)]
    write_table(folder / "notes.csv", ["id", "text"], notes)
    if shuffle_test:
        topics[380:] = random.permutation(topics[380:])
    links = [(f"n{n}", f"t{topic}") for n, topic in enumerate(topics)]
    for split, rows in {"train": links[:300], "valid": links[300:380], "test": links[380:]}.items():
        write_table(folder / f"{split}.csv", ["head", "tail"], rows)
    files = {split: f"{split}.csv" for split in ("train", "valid", "test")}
    pair = {"head": "note", "tail": "topic", "predict": "tail", **files}
    config = {"entities": {"note": {"file": "notes.csv"}, "topic": {}}, "pairs": {"about": pair}}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    return folder / "config.yaml"


def read(run, name):
    return (
        yaml.safe_load((run / name).read_text())
        if name.endswith("yaml")
        else json.loads((run / name).read_text())
    )


def tried(run):
    return [(t["design"], t["factors"], t["outcome"]["value"]) for t in read(run, SEARCH)["trials"]]


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    return write_notes(tmp_path_factory.mktemp("notes"))


@pytest.fixture(scope="module")
def run(notes):
    result = invoke("auto", notes, f"output={notes.parent / 'run'}", *SHORT, *LONG_ENOUGH)
    assert result.exit_code == 0, result.output
    assert "usual settings" in result.stdout and "text (text)" in result.stderr
    return notes.parent / "run"


def test_it_reads_the_texts_of_unseen_entities_without_a_download(run):
    metrics, config = read(run, "metrics.json"), read(run, "config.yaml")
    assert [spec["kind"] for spec in config["entities"]["note"]["encoders"]] == ["ngrams"]
    assert metrics["test"]["mrr"] > metrics["test"]["baselines"]["popularity"]["mrr"] + 0.3
    assert (config["dim"], config["train"]["epochs"], config["train"]["rerank"]) == (16, 6, None)
    assert len(tried(run)) > 2 and (run / "trials.md").read_text().count("| chosen |") == 1
    assert not (run / "checkpoints" / "trial").exists()


def test_train_repeats_the_commented_config(run, tmp_path):
    assert "is unseen, so only its columns can tell." in (text := (run / "config.yaml").read_text())
    assert invoke("train", run / "config.yaml", f"output={tmp_path}/again").exit_code == 0
    assert read(tmp_path / "again", "metrics.json")["test"] == read(run, "metrics.json")["test"]
    again = invoke("train", run)
    assert "is finished" in again.stderr and "no effect" not in again.stderr
    assert (run / "config.yaml").read_text() == text


def test_other_test_triples_change_no_trial_and_no_weight(run, tmp_path):
    config = write_notes(tmp_path / "data", shuffle_test=True)
    # These would filter the ranks of validation queries, if trials saw them.
    with (config.parent / "test.csv").open("a") as file:
        file.writelines(f"n{note},t{topic}\n" for note in range(300, 380) for topic in (0, 1, 2, 3))
    model = kglink.auto(config, minutes=600, output=tmp_path / "run", overrides=SHORT)
    assert tried(tmp_path / "run") == tried(run)
    assert read(tmp_path / "run", SEARCH)["plan"] == read(run, SEARCH)["plan"]
    assert model.predict_text(f"{WORDS[3]} {WORDS[20]}", top_k=1)[0]["tail"] == "t3"


def test_two_processes_search_together(notes, run, tmp_path):
    launch(["-m", "kglink", "auto", notes, f"output={tmp_path}", *SHORT, *LONG_ENOUGH], 2)
    metrics = read(tmp_path, "metrics.json")
    assert metrics["train"]["processes"] == 2
    assert tried(tmp_path)[0][2] == pytest.approx(tried(run)[0][2], abs=0.01)
    assert metrics["test"]["mrr"] == pytest.approx(read(run, "metrics.json")["test"]["mrr"], abs=0.05)


def test_a_killed_search_goes_on_where_it_was(notes, run, tmp_path):
    arguments = ["auto", notes, f"output={tmp_path}", *SHORT, *LONG_ENOUGH]
    job = Job(arguments)
    wait_until(lambda: "trial 1:" in job.errors)
    job.signal(signal.SIGKILL)
    job.wait()
    before = read(tmp_path, SEARCH)
    assert before["plan"] is None
    resumed = invoke(*arguments)
    assert "resuming the search" in resumed.stderr and "trial 1:" not in resumed.stderr
    assert read(tmp_path, SEARCH)["seconds"] > before["seconds"] and tried(tmp_path) == tried(run)
    assert read(tmp_path, "metrics.json")["test"] == read(run, "metrics.json")["test"]
    assert "is finished" in invoke(*arguments).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train.seed=1", *LONG_ENOUGH], "another config or other data"),
        (["--minutes", "5"], "a search with --minutes 600"),
        (["--minutes", "0"], "minutes: must be above 0"),
        (["--minutes", "nan"], "minutes: must be above 0"),
        (["train.warm_start=elsewhere"], "use `kglink train`"),
    ],
)
def test_another_request_leaves_the_run_alone(notes, run, arguments, message):
    before = (run / "metrics.json").stat().st_mtime_ns
    with pytest.raises(InputError, match=message):
        invoke("auto", notes, f"output={run}", *SHORT, *arguments)
    assert (run / "metrics.json").stat().st_mtime_ns == before


def test_it_replaces_no_plain_run_and_no_file_of_the_user(notes, run, tmp_path):
    plain = shutil.copytree(run, tmp_path / "plain")
    (plain / SEARCH).unlink()
    with pytest.raises(InputError, match="did not make"):
        kglink.auto(notes, output=plain)
    (tmp_path / "trials.md").write_text("mine")
    with pytest.raises(InputError, match="would replace"):
        kglink.auto(notes, output=tmp_path, overwrite=True)
    assert (tmp_path / "trials.md").read_text() == "mine"


def planned(config, output, *overrides, minutes=600):
    task = course.task_of(load_config(config, [f"output={output}", *overrides]))
    return course.planned(task, minutes, False, time.monotonic())


def test_a_slower_machine_gets_a_smaller_plan(tmp_path, monkeypatch):
    """The paces are made up, and so slow that the real time of this test is nothing beside them."""
    random = np.random.default_rng(0)
    rows = [(f"e{h}", "r", f"e{t}") for h, t in random.integers(1200, size=(6000, 2))]
    triples, plans = write_table(tmp_path / "links.csv", ["head", "relation", "tail"], rows), {}
    monkeypatch.setattr(search, "SHORTEST", 2)
    for step in (0.1, 30, 3000):

        def pace_of(trial, _, step=step):
            trial.time_steps()
            return costs.Pace(step * trial.model.dim / 256, 0, step / 1000, 1)

        monkeypatch.setattr(costs, "pace_of", pace_of)
        monkeypatch.setattr(costs, "stage_pace_of", lambda *_, s=step: costs.StagePace(s, s / 100, s / 10))
        plans[step] = planned(triples, tmp_path / str(step))
    fast, slow, slowest = plans.values()
    assert fast.model.dim > slow.model.dim and fast.args.epochs > 60 and fast.args.rerank and slow.args.rerank
    assert slowest.args.rerank is None and slowest.args.max_steps < 50
    for final in plans.values():
        measured = final.journal.record.measured
        assert 0 < measured["training"] + measured["finishing"] < 600 * 60


def test_training_is_cut_short_if_the_machine_slows_down(notes, tmp_path, monkeypatch):
    monkeypatch.setattr("kglink.tuning.auto.planning.FEWEST_TO_COMPARE", 1000)
    final = planned(notes, tmp_path, *SHORT[1:])
    final.journal._origin -= 700 * 60
    assert final.train()["train"]["steps"] == course.CHECKED_EVERY < final.args.epochs


def test_a_language_model_at_hand_gets_a_trial(notes, transformer_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(language_model, "MODEL", str(transformer_folder))
    monkeypatch.setattr(language_model, "_is_at_hand", lambda: True)
    monkeypatch.setattr(search, "SHORTEST", 2)
    planned(notes, tmp_path, *SHORT)
    assert [design for design, _, value in tried(tmp_path) if value] == ["pretrained text", "columns"]


def test_validation_triples_are_held_out_where_none_are_given(notes):
    config = load_config(notes, ["pairs.about.valid=null"])
    graph = course.task_of(config).graph
    assert [len(graph.triples("about", split)) for split in ("train", "valid", "test")] == [270, 30, 40]
    kept = course.task_of(load_config(notes, ["pairs.about.valid=null", "pairs.about.split=none"])).graph
    assert kept.fingerprint == build_graph(config).fingerprint


def test_a_choice_never_replaces_what_the_config_sets(notes):
    config = load_config(notes, ["train.learning_rate.tables=0.5", "train.rerank=false", "dim=null"])
    offered = [
        choice("train.learning_rate.tables", 0.1),
        choice("train.learning_rate.networks", 0.2),
        choice("train.rerank.shortlist", 50),
        choice("train.rerank", True),
        choice("dim", 8),
        choice("dim", 4),
    ]
    changed, taken = applied(config, offered)
    assert taken == [offered[1], offered[5]]
    rates = changed.train.learning_rate
    assert (rates.tables, rates.networks, changed.train.rerank, changed.dim) == (0.5, 0.2, False, 4)


@pytest.mark.parametrize("name", ["a.b", "no", "007", "x: #y", "two\nlines", "é" * 200])
def test_comments_change_no_value(name):
    values = {
        "entities": {name: {"file": "a\nb.csv", "encoders": [{"columns": [name]}]}, "other": {}},
        "dim": 4,
    }
    reasons = [
        Choice(("entities", name, "encoders"), None, f"About {name}\ndim: 5"),
        choice("dim", 4, "Why."),
    ]
    text = commented(values, reasons, [f"First {name}"])
    assert yaml.safe_load(text) == values and "# Why.\ndim: 4" in text and "# About" in text


def test_a_graph_from_python_gets_the_choices_of_its_pairs():
    ids = [str(n) for n in range(200)]
    matches = pd.DataFrame({"head": ids, "tail": ids})

    def prepared(**more):
        pair = {"head": "a", "tail": "b", "train": matches, **more}
        graph = course._with_choices(kglink.Graph.from_tables({"a": {}, "b": {}}, {"same": pair}))
        return len(graph.triples("same", "valid")), graph.schema.pairs["same"].one_to_one

    assert prepared() == (20, True)
    assert prepared(split="none", one_to_one=False) == (0, False)
