"""Where the snapshots of the releases are, and how their programs and runs are started."""

import json
import shutil
from pathlib import Path

import yaml

from tests.launch import launch

HERE = Path(__file__).resolve().parent
RELEASES = sorted(path.parent for path in HERE.glob("*/interface.yaml"))

# For each number of processes, the configs that resume a run: the one that started it, which leaves settings
# open, and the one that it wrote.
WAYS = {1: ["config.yaml", "run/config.yaml"], 2: ["config.yaml"]}


def label(path):
    return path.relative_to(HERE).as_posix()


def read_yaml(path):
    return yaml.safe_load(path.read_text("utf-8"))


def run_in_turn(jobs, processes, home, **variables):
    """Run `[folder, program, argument, ...]` jobs in one launch. Returns a function of a job's folder.

    That gives what the job printed on all processes, and fails if the job, or one before it, did.
    """
    arguments = [HERE / "in_turn.py", json.dumps(jobs, default=str)]
    result = launch(arguments, processes, cwd=home, check=False, HOME=str(home), **variables)

    def printed(folder):
        files = sorted(folder.glob("printed-*.txt"))
        assert len(files) == processes, result.stderr[-12000:]
        assert result.returncode == 0 or not (jobs[-1][0] / files[0].name).exists(), result.stderr[-12000:]
        return "".join(file.read_text("utf-8") for file in files)

    return printed


def resume_copies(samples, processes, scratch, **variables):
    """Finish copies of saved runs. Returns a function from a sample and a config to its outcome."""
    copies, jobs = {}, []
    for sample in samples:
        for config in WAYS[processes]:
            copies[sample, config] = copy = shutil.copytree(sample, scratch / str(len(copies)))
            jobs.append([copy, "kglink", "train", config, *read_yaml(sample / "overrides.yaml")])
    printed = run_in_turn(jobs, processes, scratch, **variables)

    def outcome(sample, config):
        printed(copies[sample, config])
        run = copies[sample, config] / "run"
        facts = json.loads((run / "metrics.json").read_text("utf-8"))["train"]
        records = map(json.loads, (run / "history.jsonl").read_text("utf-8").splitlines())
        return {
            "processes": facts["processes"],
            "resumed_from": facts["resumed_from"],
            "losses": {r["step"]: r["loss"] for r in records if r["step"] > (facts["resumed_from"] or 0)},
            "settings": read_yaml(run / "config.yaml")["train"],
        }

    return outcome
