import json
import subprocess
import sys
from importlib.metadata import version

import pytest

from kglink.cli import main
from tests.launch import environment, launch
from tests.toy import write_toy


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Call the command line in this process: (exit code, standard output, standard error)."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["kglink", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, *capsys.readouterr()

    return call


def test_help_imports_no_torch():
    command = [sys.executable, "-X", "importtime", "-m", "kglink", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True, env=environment())
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert (
        "train" in result.stdout
        and "typer" in imported
        and not imported & {"torch", "datasets", "transformers"}
    )


def test_version(run):
    assert run("--version") == (0, f"kglink {version('kglink')}\n", "")


def test_inspect_counts_and_warns(run, tmp_path):
    config = write_toy(tmp_path)
    with (tmp_path / "papers.csv").open("a") as papers, (tmp_path / "wrote-train.csv").open("a") as links:
        papers.write("p30,,1999\n")
        links.write("a1,led,p99,1\n")
    code, output, _ = run("inspect", config, "entities.paper.encoders.0.max_tokens=5", "--json")
    report = json.loads(output)
    assert (code, report["entities"]) == (0, {"paper": 31, "author": 13, "topic": 7})
    assert report["pairs"]["wrote"] == {"relations": 2, "train": 45, "valid": 5, "test": 6}
    for words in ("1 of 31 texts are empty", "truncated at max_tokens=5", "p99"):
        assert any(words in warning for warning in report["warnings"])
    assert "memory for each process" in (printed := run("inspect", config)[1])
    assert " ".join(["wrote", *report["first_triples"]["wrote"][0]]) in " ".join(printed.split())


def test_one_triple_file_trains_with_no_config(run, tmp_path):
    (tmp_path / "[b]ring.tsv").write_text(
        "".join(f"e{n}\t[/r{k}]\te{(n + k) % 60}\n" for n in range(60) for k in (1, 2, 3))
    )
    code, output, errors = run("train", "[b]ring.tsv", "--train.epochs=2", "wandb.mode=disabled")
    folder = tmp_path / "runs" / "[b]ring"
    assert code == 0 and "popularity" in output and "triples/s" in errors
    assert "('e0', '[/r1]', 'e1'), ('e0', '[/r2]', 'e2')" in errors
    assert {"config.yaml", "model", "checkpoints", "history.jsonl", "metrics.json", "report.html"} <= {
        path.name for path in folder.iterdir()
    }
    metrics = json.loads((folder / "metrics.json").read_text())
    assert (metrics["train"]["triples"], metrics["train"]["resumed_from"]) == (2 * 162, None)
    assert f"best at step {metrics['train']['best_step']} of 4;" in errors and "no validation" not in errors
    assert json.loads(run("evaluate", folder, "--split", "valid", "--json")[1]) == metrics["valid"]
    assert "[/r2]" in run("evaluate", folder)[1]


def test_an_untrained_model_has_no_best_step(run, tmp_path):
    code, output, errors = run("train", write_toy(tmp_path), "train.epochs=0")
    assert code == 0 and "valid" in output and "best at step" not in errors


def test_a_run_says_when_nothing_validates_it(run, tmp_path):
    (tmp_path / "train.tsv").write_text("a\tr\tb\nb\tr\tc\nc\tr\ta\n")
    code, _, errors = run("train", tmp_path, "train.epochs=1", "wandb.mode=disabled")
    assert code == 0 and "no validation triples" in errors and "best at step" not in errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "nowhere"], "nowhere: no such file or folder"),
        (["train", "config.yaml", "train.epocs=1"], "train.epocs: unknown key. Did you mean 'epochs'"),
        (["train", "config.yaml", "pairs.wrote.columns={head: who, tail: tail}"], "no column 'who'"),
        (["inspect", "bad.tsv"], "bad.tsv, line 3"),
        (["evaluate", "runs/none/here"], "no such run or model folder"),
    ],
)
def test_bad_input_gets_one_line_and_exit_2(run, tmp_path, arguments, message):
    write_toy(tmp_path)
    (tmp_path / "bad.tsv").write_text("a\tr\tb\nb\tr\tc\nc\tr\nd\tr\te\n")
    code, output, errors = run(*arguments)
    assert (code, output, errors.count("\n")) == (2, "", 1) and message in errors


def test_two_processes_make_one_wandb_run_and_print_once(tmp_path):
    result = launch(
        ["-m", "kglink", "train", write_toy(tmp_path), "wandb.mode=offline"],
        2,
        fresh=True,
        HOME=str(tmp_path),
    )
    assert json.loads((tmp_path / "run" / "metrics.json").read_text())["train"]["processes"] == 2
    assert len(list((tmp_path / "run" / "wandb").glob("offline-run-*"))) == 1
    assert result.stdout.count("popularity") == 2 and result.stderr.count("stored training triples") == 1


def test_a_malformed_row_on_two_processes_is_reported_once(tmp_path):
    (tmp_path / "bad.tsv").write_text("a\tr\tb\nb\tr\tc\nc\tr\nd\tr\te\n")
    result = launch(["-m", "kglink", "train", "bad.tsv"], 2, cwd=tmp_path, check=False)
    assert result.returncode and result.stderr.count("bad.tsv, line 3") == 1


def test_inspect_and_a_run_say_that_a_cut_for_each_head_lets_later_links_in(run, tmp_path):
    rows = (f"u{n % 4},f{n // 3},2020-01-{1 + n % 4 * 5 + n // 4:02}\n" for n in range(40))
    (tmp_path / "seen.csv").write_text("head,tail,day\n" + "".join(rows))
    settings = ["pairs.links.time=day", "pairs.links.split={by: time, valid: 0.1, test: 0.2, per: head}"]
    warning = "a cut for each head lets other heads' later links in"
    code, output, _ = run("inspect", "seen.csv", *settings)
    assert code == 0 and warning in output
    assert "links test 8 2020-01-09 2020-01-25" in " ".join(output.split())
    code, _, said = run("train", "seen.csv", *settings, "train.epochs=0", "wandb.mode=disabled")
    assert code == 0 and warning in said
    assert warning not in run("inspect", "seen.csv", settings[0])[1]
