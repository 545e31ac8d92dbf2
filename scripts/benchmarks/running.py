"""Starting one-thread processes, as a user would."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

SCRIPTS = Path(__file__).resolve().parent.parent
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def environment() -> dict[str, str]:
    return os.environ | {
        "OMP_NUM_THREADS": "1",
        "TOKENIZERS_PARALLELISM": "false",
        "PYTHONPATH": str(SCRIPTS),
    }


def launch(processes: int, *arguments: object) -> str:
    """Returns the standard output."""
    command = [sys.executable, "-m", "accelerate.commands.launch", "--num_processes", str(processes)]
    if processes > 1:
        command += ["--config_file", str(SCRIPTS.parent / "accelerate_config.yaml")]
    result = subprocess.run(
        [*command, *map(str, arguments)], env=environment(), capture_output=True, text=True
    )
    if result.returncode:
        sys.exit(result.stderr)
    return result.stdout


def write_config(folder: Path, config: dict[str, Any]) -> Path:
    path = folder / "config.yaml"
    path.write_text(json.dumps({"output": str(folder / "run"), "wandb": {"mode": "disabled"}} | config))
    return path


def train(processes: int, config: Path, *overrides: str) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Returns the metrics and the history."""
    launch(processes, "-m", "kglink", "train", config, "--overwrite", *overrides)
    history = (config.parent / "run" / "history.jsonl").read_text().splitlines()
    return json.loads((config.parent / "run" / "metrics.json").read_text()), [*map(json.loads, history)]


def wn18rr_config(data: Path) -> dict[str, Any]:
    files = {split: str(data / f"{split}.tsv") for split in ("train", "valid", "test")}
    return {"entities": {"entity": {}}, "pairs": {"links": {"head": "entity", "tail": "entity", **files}}}
