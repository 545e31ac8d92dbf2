"""A run that is stopped and resumed is the run that was never stopped."""

import json
import shutil

import pytest
import torch

from kglink import InputError
from kglink.training.run.progress import Progress
from tests.faults import MINING, NETWORK, assert_same_run, fault, history, snapshot, tensors
from tests.jobs import Job
from tests.toy import TRAINING_TRIPLES, toy_trainer, write_toy

STREAM = ["pairs.wrote.streaming=true", "pairs.wrote.relations=[led, helped]"]
CASES = {
    "mining each epoch": ["train.mining.every=null", "train.warmup=4", "train.decay=cosine"],
    "groups and a token budget": ["train.order=by_head", "train.batch_tokens=150", "train.accumulation=2"],
    "neighbourhoods and workers": ["train.order=neighbourhood", "train.workers=2"],
    "a stream and workers": [*STREAM, "train.workers=2"],
    "a transformer": ["entities.paper.encoders.0.dropout=0.2"],
}


@pytest.fixture
def batches(monkeypatch):
    """The triples and candidates of each step that is taken."""
    seen, advance = {}, Progress.advance

    def record(self, batch):
        ids = {type: attached.ids.tolist() for type, attached in batch.entities.items()}
        seen[self.step + 1] = ids, {pair: triples.tolist() for pair, triples in batch.pairs.items()}
        advance(self, batch)

    monkeypatch.setattr(Progress, "advance", record)
    return seen


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("case", CASES)
def test_a_resume_in_the_third_epoch_changes_nothing(case, runs, batches, tmp_path, request):
    config = request.getfixturevalue("toy_config") if case == "a transformer" else runs.config

    def train(name, *more):
        settings = [NETWORK(0.3), *MINING, "train.epochs=3", *CASES[case], f"output={tmp_path / name}"]
        return toy_trainer(config, *settings, *more).train()

    whole = train("whole")
    expected = dict(batches)
    third = [line["step"] for line in history(tmp_path / "whole") if line["epoch"] == 3]
    saved = next(step for step in third if step % 3 == 0)
    with pytest.raises(ZeroDivisionError):
        train("run", fault("error", saved + 2))
    assert history(tmp_path / "run")[-1]["step"] == saved + 1
    batches.clear()
    resumed = train("run")

    assert batches == {step: batch for step, batch in expected.items() if step > saved}
    assert_same_run(tmp_path / "run", tmp_path / "whole")
    assert (resumed["train"]["resumed_from"], resumed["train"]["triples"]) == (saved, 3 * TRAINING_TRIPLES)
    assert resumed["test"] == whole["test"]


def test_a_run_goes_on_with_other_numbers_of_processes(runs, tmp_path):
    run = shutil.copytree(runs.crashed, tmp_path / "run")
    assert Job(runs.command(run, fault("SIGKILL", 17, rank=2)), 3).wait().codes[2] == -9
    assert Job(runs.command(run), 2).wait().codes == [0, 0]
    assert_same_run(run, runs.finished, 1e-3)
    assert json.loads((run / "metrics.json").read_text())["train"]["resumed_from"] == 15


def test_early_stopping_remembers_its_patience(runs, tmp_path):
    settings = ["train.learning_rate=0", "train.eval_every=2", "train.patience=4"]
    runs.crash(tmp_path, 8, *settings)
    facts = runs.trainer(tmp_path, *settings).train()["train"]
    assert (facts["resumed_from"], facts["best_step"], facts["steps"]) == (6, 2, 10)
    assert runs.trainer(tmp_path, *settings).train()["train"] == facts
    assert runs.trainer(tmp_path, *settings, "train.patience=6").train()["train"]["steps"] == 18


def test_a_line_that_a_kill_cut_short_leaves_the_history(runs, tmp_path):
    run = shutil.copytree(runs.crashed, tmp_path / "run")
    with (run / "history.jsonl").open("ab") as file:
        file.write(b'{"step": 1')
    runs.trainer(run).train()
    assert [line["step"] for line in history(run)] == list(range(1, 19))


def test_more_epochs_extend_a_finished_run(runs, tmp_path):
    def train(name, epochs):
        return runs.trainer(tmp_path / name, "train.max_steps=null", f"train.epochs={epochs}").train()

    train("run", 1)
    extended, whole = train("run", 2), train("whole", 2)
    assert (extended["train"]["resumed_from"], extended["train"]["steps"]) == (7, 14)
    assert extended["test"] == whole["test"]
    assert_same_run(tmp_path / "run", tmp_path / "whole")


@pytest.mark.parametrize("overrides", [[], ["train.max_steps=5"]])
def test_the_same_command_leaves_a_finished_run_as_it_is(overrides, runs, tmp_path, capsys):
    run = shutil.copytree(runs.finished, tmp_path / "run")
    before, trainer = snapshot(run), runs.trainer(run, *overrides)
    metrics = trainer.train()
    assert snapshot(run) == before
    assert metrics == json.loads((run / "metrics.json").read_text())
    assert trainer.model.evaluate("test")["mrr"] == metrics["test"]["mrr"]
    printed = capsys.readouterr().err
    assert "is finished" in printed and "resuming" not in printed


def test_metrics_of_another_model_are_written_again(runs, tmp_path):
    run = shutil.copytree(runs.finished, tmp_path / "run")
    metrics = json.loads((run / "metrics.json").read_text())
    (run / "metrics.json").write_text(json.dumps(metrics | {"test": metrics["valid"]}))
    assert runs.trainer(run).train()["test"] == metrics["test"]


def test_a_deleted_model_is_saved_again(runs, tmp_path):
    run = shutil.copytree(runs.finished, tmp_path / "run")
    shutil.rmtree(run / "model")
    runs.trainer(run).train()
    torch.testing.assert_close(tensors(run), tensors(runs.finished), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("override", "named"),
    [
        ("dim=32", "dim was 16 and is now 32"),
        ("train.seed=1", "train.seed was 0 and is now 1"),
        ("train.batch_size=8", "train.batch_size was 16 and is now 8"),
        ("train.negatives.hard=0", "train.negatives.hard was 2 and is now 0"),
        ("pairs.wrote.decoder=rescal", "pairs.wrote.scorers.0.decoder.kind was '.*' and is now 'rescal'"),
        ("entities.author.encoders=[embedding]", "the number of entities.author.encoders was 2 and is now 1"),
        ("pairs.wrote.test=wrote-valid.csv", r"the data has changed \(pairs.wrote.test"),
        ("pairs.advises.weight=2", "pairs.advises.weight was 0.5 and is now 2"),
    ],
)
def test_an_incompatible_config_is_refused(override, named, runs):
    before = snapshot(runs.crashed)
    with pytest.raises(InputError, match=f"{named}.*--overwrite"):
        runs.trainer(runs.crashed, override).train()
    assert snapshot(runs.crashed) == before


@pytest.mark.parametrize(
    ("file", "line", "named"),
    [("advises-train.csv", "a12,advises,a0,1", "pairs.advises.train"), ("topics.csv", "t7,new", "topic.ids")],
)
def test_changed_data_is_refused(file, line, named, runs, tmp_path):
    with (write_toy(tmp_path).parent / file).open("a") as table:
        table.write(line + "\n")
    with pytest.raises(InputError, match=rf"the data has changed \(.*{named}"):
        runs.trainer(runs.crashed, f"data_dir={tmp_path}").train()


def test_the_data_may_move_and_the_pace_may_change(runs, tmp_path):
    run = shutil.copytree(runs.crashed, tmp_path / "run")
    changes = ["train.learning_rate=0.01", "train.clip=1", "train.accumulation=2", "train.checkpoint_every=9"]
    trainer = runs.trainer(run, f"data_dir={write_toy(tmp_path / 'moved').parent}", *changes)
    assert trainer.train()["train"]["resumed_from"] == 12
