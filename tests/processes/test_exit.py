"""A thread of gloo's that is still there when Python ends now and then aborts a job that went well."""

import json
import sys

import pytest

from tests.launch import ROOT, launch

# Exit handlers run last to first, so this one looks after kglink's.
SCRIPT = """
import atexit, json, os, runpy
from pathlib import Path

def threads():
    return [path.read_text() for path in Path("/proc/self/task").glob("*/comm") if "gloo" in path.read_text()]

def report():
    Path(f"{os.environ['RANK']}.json").write_text(json.dumps([at_work, threads()]))

atexit.register(report)
from kglink.distributed.world import World

World.launched().apart.barrier()
at_work = threads()
runpy.run_module("kglink", run_name="__main__")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("launcher", ["accelerate_config.yaml", "configs/accelerate/fsdp.yaml"])
def test_no_thread_of_gloo_outlives_a_job(toy_config, tmp_path, launcher):
    (script := tmp_path / "job.py").write_text(SCRIPT)
    overrides = ["train.max_steps=2", "wandb.mode=disabled", f"output={tmp_path / 'run'}"]
    options = ["--config_file", str(ROOT / launcher)]
    launch([script, "train", toy_config, *overrides], 2, tmp_path, options, fresh=True)
    assert json.loads((tmp_path / "run" / "metrics.json").read_text())["train"]["processes"] == 2
    for rank in range(2):
        at_work, at_exit = json.loads((tmp_path / f"{rank}.json").read_text())
        assert at_work and not at_exit
