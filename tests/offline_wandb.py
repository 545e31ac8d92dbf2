"""Reading real offline runs back, with wandb's own reader."""

import json
import os
import subprocess
import sys


def runs(output):
    return sorted((output / "wandb").glob("offline-run-*"))


def inspect(run, *options):
    command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", *options, str(run)]
    environment = os.environ | {"WANDB_ERROR_REPORTING": "false"}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout


def read(run, kind):
    return [line[kind] for line in map(json.loads, inspect(run).splitlines()) if line["type"] == kind]


def table(run, name, section="results"):
    (path,) = (run / "files/media/table" / section).glob(f"{name}_[0-9]*")
    content = json.loads(path.read_text())
    return [dict(zip(content["columns"], row, strict=True)) for row in content["data"]]
