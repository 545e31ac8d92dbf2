"""The folder that a run writes to."""

import fcntl
import json
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from kglink.distributed.launcher import attempt_folder
from kglink.distributed.world import World
from kglink.errors import InputError, KglinkError
from kglink.support.console import warn
from kglink.support.files import (
    atomic,
    discard,
    read_json,
    set_aside,
    sync,
    temporary,
    write_json,
    write_text,
    writing,
)
from kglink.support.yaml_reader import dump_yaml

HISTORY, PLACE = "history.jsonl", ".place"
SEARCH, TRIALS = "checkpoints/search.json", "trials.md"  # Of `kglink auto`.
ENTRIES = ("metrics.json", "checkpoints", "model", HISTORY, "config.yaml", "report.html", "trackers", "wandb")


class RunFolder:
    """Every process may call its methods. Only the main one writes."""

    def __init__(self, path: Path, world: World) -> None:
        self.path, self.world = path, world
        self.history, self.metrics, self.model = path / HISTORY, path / "metrics.json", path / "model"
        self.report = path / "report.html"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other jobs out, and check that all processes see one folder. Collective."""
        with ExitStack() as stack:
            refusal = None
            if self.world.is_main:
                try:
                    self._refuse_foreign_files()
                    self._lock(stack)
                except KglinkError as error:
                    refusal = error
            if refusal := self.world.gather_objects(refusal)[0]:
                raise refusal
            if self.world.size > 1:
                self._check_shared()
            yield

    def _refuse_foreign_files(self) -> None:
        if self.path.is_file():
            raise InputError(f"output: {self.path} is a file, and a run needs a folder")
        taken = [name for name in ENTRIES[:-1] if (self.path / name).exists()]
        if taken and not is_run(self.path):
            raise InputError(f"output: {self.path} is no run folder, and a run would replace its {taken[0]}")

    def _lock(self, stack: ExitStack) -> None:
        """The lock ends with this process, however that ends, and loader workers do not inherit it."""
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context((self.path / ".lock").open("a"))
            (self.path / "checkpoints").mkdir(exist_ok=True)
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise InputError(f"output: another job is training in {self.path}") from None
        except OSError as error:
            warn(f"{self.path} cannot be locked ({error.strerror}), so take care that no other job uses it")

    def _check_shared(self) -> None:
        token = self.path / self.world.gather_objects(f".job-{secrets.token_hex(8)}")[0]
        with temporary(token):
            if self.world.is_main:
                with writing(self.path):
                    token.touch()
            self.world.barrier()
            if self.world.any(not token.exists()):
                raise InputError(f"output: {self.path} must be one folder that all machines share")

    def clear(self) -> None:
        """Delete the run, and nothing else that is in its folder. Collective.

        A launcher repeats `--overwrite` when it restarts a job. Only the first attempt to get here deletes.
        """
        if self.world.is_main:
            attempt, record = attempt_folder(), self.path / ".overwritten"
            launch = attempt.parent.name if attempt else ""
            if not (self.world.is_restart and record.exists() and record.read_text("utf-8") == launch):
                with writing(self.path):
                    self._delete()
                write_text(record, launch)
        self.world.barrier()

    def _delete(self) -> None:
        names = [TRIALS, *ENTRIES] if (self.path / SEARCH).exists() else ENTRIES
        for entry in [*(self.path / name for name in names), set_aside(self.model)]:
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            else:
                entry.unlink(missing_ok=True)
        (self.path / "checkpoints").mkdir()

    def start(self, config: dict[str, Any], logged_up_to: int) -> None:
        """Write the config, and drop from the history the steps that will be taken again."""
        if self.world.is_main:
            self._part_from_original()
            write_text(self.path / "config.yaml", dump_yaml(config))
            write_json(self.path / PLACE, config["output"])
            lines = self.history.read_bytes().splitlines(keepends=True) if self.history.exists() else []
            kept = [line for line in lines if _step_of(line) <= logged_up_to]
            write_text(self.history, b"".join(kept).decode())

    def _part_from_original(self) -> None:
        """A copy must not log to the wandb run of its original. A run that was moved keeps its own."""
        if (place := last_place(self.path)) and is_run(Path(place)) and not self.path.samefile(place):
            discard(self.path / "wandb" / "run-id.txt")

    def log(self, record: dict[str, Any]) -> None:
        if self.world.is_main:
            with writing(self.history), self.history.open("a", encoding="utf-8") as file:
                file.write(json.dumps(record) + "\n")

    @contextmanager
    def new_model(self) -> Iterator[Path]:
        """Where to save the model. What describes the old one goes just before the new one takes its place.

        Two entries cannot be replaced in one step. So a kill can leave no metrics, but never the wrong ones.
        """
        with atomic(self.model.resolve(), is_main=self.world.is_main) as partial:
            yield partial
            if self.world.is_main:
                self.metrics.unlink(missing_ok=True)
                self.report.unlink(missing_ok=True)
                sync(self.path)

    def finish(self, metrics: dict[str, Any]) -> None:
        if self.world.is_main:
            write_json(self.metrics, metrics)


def is_run(path: Path) -> bool:
    return any(any(path.glob(sign)) for sign in (".lock", HISTORY, "checkpoints/step-*/manifest.json"))


def run_of(model: Path) -> Path | None:
    """The run to which a model's folder belongs, if any."""
    return model.parent if model.name == "model" and is_run(model.parent) else None


def last_place(run: Path) -> str | None:
    """The `output` that a run wrote into its config. A run of the first release has not recorded it."""
    with suppress(OSError, ValueError):
        return str(read_json(run / PLACE))
    return None


def _step_of(line: bytes) -> float:
    try:
        return json.loads(line)["step"] if line.endswith(b"\n") else float("inf")
    except (ValueError, KeyError, TypeError):
        return float("inf")  # A kill cut it short.
