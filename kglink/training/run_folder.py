"""The folder that a run writes to."""

import fcntl
import json
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import yaml

from kglink.distributed import World
from kglink.errors import InputError
from kglink.files import read_json, write_json, write_text, writing

ENTRIES = ("metrics.json", "checkpoints", "model", "history.jsonl", "config.yaml", "report.html", "wandb")


class RunFolder:
    """Every process may call its methods. Only the main one writes."""

    def __init__(self, path: Path, world: World) -> None:
        self.path, self.world = path, world
        self.history, self.metrics = path / "history.jsonl", path / "metrics.json"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other jobs out, and check that all processes see one folder. Collective."""
        token_file, token = self.path / ".job", secrets.token_hex(8)
        with ExitStack() as stack:
            if self.world.is_main:
                self._refuse_foreign_files()
                with writing(self.path):
                    (self.path / "checkpoints").mkdir(parents=True, exist_ok=True)
                    lock = stack.enter_context((self.path / ".lock").open("a"))
                try:
                    fcntl.lockf(
                        lock, fcntl.LOCK_EX | fcntl.LOCK_NB
                    )  # It ends with the process, however that ends.
                except (BlockingIOError, PermissionError):
                    raise InputError(f"output: another job is training in {self.path}") from None
                write_text(token_file, token)
            token = self.world.gather_objects(token)[0]
            if self.world.any(not token_file.exists() or token_file.read_text(encoding="utf-8") != token):
                raise InputError(f"output: {self.path} must be one folder that all machines share")
            yield

    def _refuse_foreign_files(self) -> None:
        is_run = any((self.path / name).exists() for name in (".lock", "checkpoints", "history.jsonl"))
        if not is_run and (taken := [name for name in ENTRIES[:-1] if (self.path / name).exists()]):
            raise InputError(f"output: {self.path} is no run folder, and a run would replace its {taken[0]}")

    def clear(self) -> None:
        """Delete the run, and nothing else that is in its folder. Collective."""
        if self.world.is_main:
            for entry in (self.path / name for name in ENTRIES):
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink(missing_ok=True)
            (self.path / "checkpoints").mkdir()
        self.world.barrier()

    def finished_metrics(self) -> dict[str, Any] | None:
        try:
            return read_json(self.metrics)
        except (FileNotFoundError, ValueError):
            return None

    def start(self, config: dict[str, Any], logged_up_to: int) -> None:
        """Write the config, and drop from the history the steps that will be taken again."""
        if self.world.is_main:
            write_text(self.path / "config.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
            lines = self.history.read_bytes().splitlines(keepends=True) if self.history.exists() else []
            write_text(
                self.history, "".join(line.decode() for line in lines if _step_of(line) <= logged_up_to)
            )

    def log(self, record: dict[str, Any]) -> None:
        if self.world.is_main:
            with writing(self.history), self.history.open("a", encoding="utf-8") as file:
                file.write(json.dumps(record) + "\n")

    def finish(self, metrics: dict[str, Any]) -> None:
        if self.world.is_main:
            write_json(self.metrics, metrics)


def _step_of(line: bytes) -> float:
    try:
        return json.loads(line)["step"] if line.endswith(b"\n") else float("inf")
    except (ValueError, KeyError, TypeError):
        return float("inf")  # A kill cut it short.
