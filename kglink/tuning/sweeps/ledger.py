"""A sweep's folder: a run folder for each trial, and `trials.json` with those that have ended."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from kglink.errors import InputError
from kglink.model.saving import check_version
from kglink.support.console import warn
from kglink.support.files import read_json, write_json, writing
from kglink.support.settings import Settings
from kglink.training.run.folder import is_run
from kglink.training.run.guard import MOST_NAMED, NOT_SET

FORMAT_VERSION, FILE = 1, "trials.json"


class Trial(Settings):
    """`draw` is the point of the search that gave the `parameters`. `curve` has each validation's value."""

    number: int
    parameters: dict[str, Any]
    draw: dict[str, int | float]
    state: Literal["running", "finished", "stopped", "diverged", "refused"] = "running"
    value: float | None = None
    curve: list[float] = []  # noqa: RUF012 (pydantic copies it)
    steps: int | None = None
    seconds: float | None = None
    reason: str | None = None

    @property
    def name(self) -> str:
        return f"trial-{self.number:03}"


class _Content(Settings):
    format_version: int
    identity: dict[str, Any]
    trials: list[Trial]


class Ledger:
    """For the main process. `identity` has all that the trials depend on, as dotted keys and JSON values."""

    def __init__(self, folder: Path, identity: dict[str, Any]) -> None:
        self.folder, self.identity, self.file = folder, identity, folder / FILE
        self.trials: list[Trial] = []

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Keep other jobs out, and read the trials so far."""
        if self.folder.is_file() or is_run(self.folder):
            what = "a file" if self.folder.is_file() else "a run"
            raise InputError(f"output: {self.folder} is {what}, and a sweep needs a folder of its own")
        if not self.file.exists() and (other := next(self.folder.glob("trial-*"), None)):
            raise InputError(f"output: {other} is in the way, and no {FILE} says which sweep it is from")
        with writing(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            lock = (self.folder / ".sweep-lock").open("a")
        with lock:
            try:
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                raise InputError(f"output: another job is running the sweep in {self.folder}") from None
            except OSError as error:
                warn(f"{self.folder} cannot be locked ({error.strerror}), so let no other job use it")
            if self.file.exists():
                self._read()
            yield

    def record(self, trial: Trial) -> None:
        """A trial is recorded before it starts too, so a resume gives it the same parameters in any case."""
        self.trials[trial.number - 1 :] = [trial]
        content = _Content(format_version=FORMAT_VERSION, identity=self.identity, trials=self.trials)
        write_json(self.file, content.model_dump())

    def _read(self) -> None:
        try:
            values = read_json(self.file)
            version = values["format_version"]
            saved = _Content.model_validate(values) if version == FORMAT_VERSION else None
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(f"{self.file} is damaged, or is no sweep's; choose another `output`") from None
        check_version(self.file, version, FORMAT_VERSION)
        has_trained = any(self.folder.glob("trial-*/checkpoints/step-*"))
        # A sweep that came to nothing starts again, as whatever refused its trials may have been mended.
        if saved and (has_trained or any(trial.value is not None for trial in saved.trials)):
            self._refuse_changes(saved.identity)
            self.trials = saved.trials

    def _refuse_changes(self, before: dict[str, Any]) -> None:
        now = self.identity
        changed = [key for key in before | now if before.get(key, ...) != now.get(key, ...)]
        named = [
            f"{key} was {before.get(key, NOT_SET)} and is now {now.get(key, NOT_SET)}"
            for key in changed
            if not key.startswith("data.")
        ]
        if changed:
            data = ", ".join(key.removeprefix("data.") for key in changed[:MOST_NAMED])
            differences = "; ".join(named[:MOST_NAMED]) or f"the data has changed ({data})"
            raise InputError(
                f"{self.folder} holds a sweep that cannot be resumed: {differences}. "
                "Undo the change, or choose another `output`."
            )
