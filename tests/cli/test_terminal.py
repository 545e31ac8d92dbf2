"""What a person at a terminal does and sees: Ctrl-C, and ids that hold control characters."""

import json
import signal
import subprocess
import sys

import pytest

from kglink import InputError
from kglink.cli import main
from kglink.errors import visible
from tests.launch import environment
from tests.toy import write_table

CONTROLS = "\x1b[2J\x07\x9b\u202e"
SPELLED = r"\x1b[2J\x07\x9b\u202e"

# The signal comes while an output is half written, and a library has a temporary folder.
INTERRUPTED = """
import pathlib, signal, sys, tempfile
from kglink.cli.failures import reported_once
from kglink.support.files import atomic

with reported_once(), tempfile.TemporaryDirectory(dir="."), atomic(pathlib.Path("rows.csv")) as partial:
    partial.write_text("half")
    signal.raise_signal(int(sys.argv[1]))
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_temporary_file(number, tmp_path):
    command = [sys.executable, "-c", INTERRUPTED, str(int(number))]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env=environment())
    assert (result.returncode, result.stderr) == (130, "stopped by a signal\n")
    assert not list(tmp_path.iterdir())


def test_control_characters_reach_files_and_pipes_but_no_terminal(tmp_path, monkeypatch, capsys):
    def run(*arguments, is_terminal=True, code=0):
        monkeypatch.setattr(sys, "argv", ["kglink", *arguments])
        monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
        with pytest.raises(SystemExit) as exit:
            main()
        printed = "".join(capsys.readouterr())
        assert exit.value.code == code, printed
        return printed

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TERM", "dumb")  # So that kglink's own colours are not among the controls.
    file, output, relation = f"links{CONTROLS}.csv", f"run{CONTROLS}", f"r{CONTROLS}"
    links = [
        (f"e{CONTROLS}{n}", relation, f"e{CONTROLS}{(n + k) % 20}") for n in range(20) for k in (0, 1, 2)
    ]
    write_table(file, ["head", "relation", "tail"], links + links[:3])
    shown = {
        "train": run("train", file, "dim=4", "train.max_steps=1", "wandb.mode=disabled", f"output={output}"),
        "inspect": run("inspect", file),
        "score": run("score", output, file),
        "predict": run("predict", output, "--head", links[0][0], "--relation", relation),
        "all heads": run("predict", output, "--all-heads", "--relation", relation),
        "embed": run("embed", output),
        "an error": run("score", output, f"no{file}", code=2),
    }
    for name, printed in shown.items():
        assert not set(printed) & set("\x1b\x07\x9b\u202e"), name
        assert r"\x1b" in printed, name
    assert f"e{CONTROLS}0\t" in run("score", output, file, is_terminal=False)
    printed = run("score", output, file, "--json")
    assert printed.isascii() and json.loads(printed.splitlines()[0])["head"] == links[0][0]


def test_an_error_spells_out_controls_and_leaves_other_text():
    assert str(InputError(f"{CONTROLS}\r\udc9b: bad\nmore")) == rf"{SPELLED}\r\udc9b: bad" + "\nmore"
    for text in ("auf\u200clage", "東京\u3000駅", r"C:\new"):
        assert visible(text) == text
