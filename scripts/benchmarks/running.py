"""Starting processes as a user would. Each has one thread, unless it is given more."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

SCRIPTS = Path(__file__).resolve().parent.parent
CORES = 2
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
# Fixed here, so that a figure does not move with the defaults.
MASKED, WN18RR_N3 = {"mask": True, "weighted": False}, 0.096


def environment(checkout: Path = SCRIPTS.parent, threads: int = 1) -> dict[str, str]:
    return os.environ | {
        "OMP_NUM_THREADS": str(threads),
        "TOKENIZERS_PARALLELISM": "false",
        "PYTHONPATH": os.pathsep.join([str(checkout / "scripts"), str(checkout)]),
    }


def launch(processes: int, *arguments: object, checkout: Path = SCRIPTS.parent) -> str:
    """Returns the standard output."""
    command = [sys.executable, "-m", "accelerate.commands.launch", "--num_processes", str(processes)]
    if processes > 1:
        command += ["--config_file", str(SCRIPTS.parent / "accelerate_config.yaml")]
    return run([*command, *map(str, arguments)], checkout)


def run(command: list[str], checkout: Path, threads: int = 1) -> str:
    variables = environment(checkout, threads)
    result = subprocess.run(command, env=variables, cwd=checkout, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return result.stdout


def on_one_core(contestant: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Left alone, a single process plans its next step on a second core."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        return contestant()
    finally:
        os.sched_setaffinity(0, cores)


def call(
    module: str,
    function: str,
    processes: int = 1,
    checkout: Path = SCRIPTS.parent,
    threads: int = 1,
    python: str = sys.executable,
    **arguments: Any,
) -> dict[str, Any]:
    """Run a function that `benchmarks.module` serves, in fresh processes and with a scratch `folder`."""
    with tempfile.TemporaryDirectory() as folder:
        arguments = json.dumps({"folder": folder} | arguments, default=str)
        command = ["-m", f"benchmarks.{module}", function, arguments]
        if processes > 1:
            return json.loads(launch(processes, *command, checkout=checkout).splitlines()[-1])
        return json.loads(run([python, *command], checkout, threads).splitlines()[-1])


def serve(*functions: Callable[..., dict[str, Any]]) -> None:
    """The other end of `call`."""
    result = {function.__name__: function for function in functions}[sys.argv[1]](**json.loads(sys.argv[2]))
    if os.environ.get("RANK", "0") == "0":
        print(json.dumps(result), flush=True)


def write_config(folder: Path, config: dict[str, Any]) -> Path:
    """Several processes may write it at once."""
    own = folder / f"config-{os.getpid()}"
    own.write_text(json.dumps({"output": str(folder / "run"), "wandb": {"mode": "disabled"}} | config))
    return own.replace(folder / "config.yaml")


def train(processes: int, config: Path, *overrides: str) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Returns the metrics and the history."""
    launch(processes, "-m", "kglink", "train", config, "--overwrite", *overrides)
    history = (config.parent / "run" / "history.jsonl").read_text().splitlines()
    return json.loads((config.parent / "run" / "metrics.json").read_text()), [*map(json.loads, history)]


def wn18rr_config(data: Path) -> dict[str, Any]:
    files = {split: str(data / f"{split}.tsv") for split in ("train", "valid", "test")}
    return {"entities": {"entity": {}}, "pairs": {"links": {"head": "entity", "tail": "entity", **files}}}
