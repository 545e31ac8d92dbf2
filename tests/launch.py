"""Starting real processes with `accelerate launch`."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SHARED_DATA = ROOT.parent / "shared" / "data"


def command(args, processes, options=()):
    """`args` are a script and its arguments, or `-m kglink ...`."""
    launcher = [sys.executable, "-m", "accelerate.commands.launch"]
    if processes == 1:
        return [*launcher, "--num_processes", "1", "--num_machines", "1", *options, *map(str, args)]
    config = ["--config_file", str(ROOT / "accelerate_config.yaml"), "--num_processes", str(processes)]
    return [*launcher, *config, *options, *map(str, args)]


def environment(**more):
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return os.environ | {"PYTHONPATH": paths, "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""} | more


def launch(args, processes, cwd=None, options=(), check=True, timeout=420, **variables):
    """Run to the end. A hang fails the test at the timeout."""
    arguments = {"cwd": cwd, "env": environment(**variables), "text": True, "encoding": "utf-8"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command(args, processes, options), **arguments, **pipes) as process:
        try:
            output, errors = process.communicate(timeout=timeout)
        finally:
            process.terminate()  # The launcher then ends its processes.
    assert not check or process.returncode == 0, errors[:6000]
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)
