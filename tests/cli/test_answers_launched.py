import json
import shlex
from pathlib import Path

import numpy as np
import pytest

from tests.answering import invoke
from tests.launch import launch
from tests.toy import WORDS, write_table

SCRIPT = """
import json, sys
from kglink.cli import app
for arguments in json.loads(sys.argv[1]):
    app(arguments, standalone_mode=False)
"""
COMMANDS = f"""
predict RUN --head 007 --relation led --json
predict RUN --queries q.csv --include-known --top-k 3 --json
predict RUN --relation knows --json
predict RUN --text {WORDS[3]} --relation led --side head --json
predict RUN --all-heads --pair about --min-probability 0.5 --entities paper=new.csv --json
predict RUN --head a9 --relation led --candidates one.txt --json
score RUN t.csv --entities paper=new.csv --json
evaluate RUN --ranks OUT/ranks.csv --json
embed RUN --relation led --format npy --output OUT
train CONFIG train.warm_start=RUN train.epochs=0 output=OUT/warm
predict OUT/warm --head 007 --relation led --json
"""


def flat(value, key=""):
    if not isinstance(value, dict):
        return {key: value}
    return {k: v for name, item in value.items() for k, v in flat(item, f"{key}.{name}").items()}


def test_two_processes_give_the_answers_of_one_and_print_them_once(tmp_path, library_run, monkeypatch):
    run, header = library_run, ["head", "relation", "tail"]
    monkeypatch.chdir(tmp_path)
    write_table("q.csv", header, [("a9", "led", ""), ("", "helped", "p4"), ("p7", "", ""), ("7", "led", "")])
    write_table("t.csv", header, [("a9", "led", "n0"), ("p3", "about", "t3"), ("7", "helped", "p1")])
    write_table("new.csv", ["id", "title", "year"], [(f"n{n}", WORDS[n], 1990) for n in range(3)])
    Path("one.txt").write_text("p2\n")
    Path("script.py").write_text(SCRIPT)

    def commands(output):
        def filled(word):
            word = word.replace("OUT", output).replace("RUN", str(run))
            return str(run.parent / "config.yaml") if word == "CONFIG" else word

        return [[*map(filled, shlex.split(line))] for line in COMMANDS.strip().splitlines()]

    def results(printed):
        return [flat(json.loads(line)) for line in printed.splitlines() if line.startswith("{")]

    one = results("".join(invoke(*command).stdout for command in commands("one")))
    two = results(launch(["script.py", json.dumps(commands("two"))], 2, cwd=tmp_path).stdout)
    assert two == [pytest.approx(row, abs=1e-4) for row in one]
    assert one[-10:] == [pytest.approx(row, abs=1e-4) for row in one[:10]]
    assert Path("two/ranks.csv").read_bytes() == Path("one/ranks.csv").read_bytes()
    for name in ("queries.npy", "candidates.npy"):
        np.testing.assert_allclose(np.load(f"two/{name}"), np.load(f"one/{name}"), atol=1e-6)
