"""Starting real processes with `accelerate launch`."""

import os
import subprocess
import sys
from pathlib import Path

from tests.warm.programs import warm_programs

ROOT = Path(__file__).resolve().parent.parent
READ_AT_THE_START = ("PYTHON", "HF_", "OMP_", "CUDA_", "NUMBA_")
SHARED_DATA = ROOT.parent / "shared" / "data"


def command(args, processes, options=(), python=sys.executable):
    """`args` are a script and its arguments, or `-m kglink ...`."""
    launcher = [python, "-m", "accelerate.commands.launch"]
    if processes == 1:
        return [*launcher, "--num_processes", "1", "--num_machines", "1", *options, *map(str, args)]
    config = ["--config_file", str(ROOT / "accelerate_config.yaml"), "--num_processes", str(processes)]
    return [*launcher, *config, *options, *map(str, args)]


def environment(**more):
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return os.environ | {"PYTHONPATH": paths, "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""} | more


UNCHANGED = environment()  # Before any test has set a variable of its own.


def warm_python():
    return str(warm_programs(UNCHANGED) / "python")


def warm_path():
    """A `PATH` for shell commands, on which `python`, `kglink` and `accelerate` start at once."""
    return os.pathsep.join(
        map(str, [warm_programs(UNCHANGED), Path(sys.executable).parent, os.environ["PATH"]])
    )


def launch(args, processes, cwd=None, options=(), check=True, timeout=420, fresh=False, **variables):
    """Run to the end. A hang fails the test at the timeout. `fresh` processes are not forked."""
    fresh = fresh or any(name.startswith(READ_AT_THE_START) for name in variables)
    words = command(args, processes, options, sys.executable if fresh else warm_python())
    arguments = {"cwd": cwd, "env": environment(**variables), "text": True, "encoding": "utf-8"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(words, **arguments, **pipes) as process:
        try:
            output, errors = process.communicate(timeout=timeout)
        finally:
            process.terminate()  # The launcher then ends its processes.
    assert not check or process.returncode == 0, errors[:6000]
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)
