import os
import subprocess
from pathlib import Path

import yaml

SWEEP = yaml.safe_load((Path(__file__).parents[2] / "configs/sweep.yaml").read_text())


def trial_arguments(folder, run_id):
    """Start a trial as wandb's agent does, with a `kglink` that prints what it is given."""
    program = folder / "kglink"
    program.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    program.chmod(0o755)
    values = {key: space.get("min") or space["values"][0] for key, space in SWEEP["parameters"].items()}
    *command, macro = SWEEP["command"]
    assert macro == "${args}"
    command += [f"--{key}={value}" for key, value in values.items()]
    environment = {
        "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}",
        "SOURCE": "my data",
        "WANDB_SWEEP_ID": "s1",
        "WANDB_RUN_ID": run_id,
    }
    return subprocess.check_output(command, env=environment, text=True).splitlines()


def test_each_trial_gets_its_parameters_and_its_own_folder(tmp_path):
    for run_id in ("a", "b"):
        arguments = trial_arguments(tmp_path, run_id)
        assert arguments[:2] == ["train", "my data"]
        assert {f"output=runs/sweep-s1/{run_id}", "wandb.mode=online", "--dim=128"} <= set(arguments)
