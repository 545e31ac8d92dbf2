"""What a search has done so far. It is saved after each trial, so the same command goes on after a kill."""

import re
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from kglink.distributed.world import World
from kglink.errors import InputError, visible
from kglink.support.files import read_json, write_json
from kglink.training.run.folder import SEARCH, TRIALS
from kglink.tuning.auto.trial import Outcome

FORMAT_VERSION = 1
REPLACE = "Choose another `output`, or replace it with --overwrite."


@dataclass
class Entry:
    """A trial of a `design`, whose usual settings were multiplied by `factors`. It may have a `problem`."""

    design: str
    factors: dict[str, float]
    outcome: Outcome
    seconds: float
    problem: str = ""
    is_chosen: bool = False

    @property
    def settings(self) -> str:
        return ", ".join(f"{name} x {factor:g}" for name, factor in self.factors.items()) or "usual settings"

    @property
    def fate(self) -> str:
        return self.problem or ("stopped early" if self.outcome.value is None else "chosen" * self.is_chosen)

    def in_words(self, monitor: str) -> str:
        result = self.fate if self.outcome.value is None else f"valid {monitor} {self.outcome.value:.4f}"
        return f"{self.design}, {self.settings}: {result} ({self.seconds:.0f} s)"


@dataclass
class Record:
    """`request` names the config and the data. What was `measured` stays so when the search resumes."""

    request: str
    minutes: float
    format_version: int = FORMAT_VERSION
    seconds: float = 0.0
    measured: dict[str, Any] = field(default_factory=dict)
    trials: list[Entry] = field(default_factory=list)
    plan: Sequence[Any] | None = None  # The choices for the final run, once they are made.


class Journal:
    """Also the clock. Only time whose work was saved counts against the budget. It is collective."""

    def __init__(self, output: Path, record: Record, world: World, started: float) -> None:
        self.path, self.record, self.world = output / SEARCH, record, world
        self._origin = started - record.seconds

    @classmethod
    def open(cls, output: Path, request: str, minutes: float, world: World, started: float) -> Self:
        """`started` is when this command began, by `time.monotonic`."""
        if not (path := output / SEARCH).exists():
            if (output / "config.yaml").exists():
                raise InputError(f"{output} holds a run that `kglink auto` did not make. {REPLACE}")
            if (output / TRIALS).exists():
                raise InputError(f"output: a search would replace {output / TRIALS}; choose another folder")
            return cls(output, Record(request, minutes), world, started)
        record = _read(path)
        if record.request != request:
            raise InputError(f"{output} holds a search with another config or other data. {REPLACE}")
        if record.minutes != minutes:
            raise InputError(f"{output} holds a search with --minutes {record.minutes:g}. {REPLACE}")
        return cls(output, record, world, started)

    def spent(self) -> float:
        """Seconds, as the main process counts them, so that all decide alike."""
        return self.world.gather_objects(time.monotonic() - self._origin)[0]

    def left(self) -> float:
        return 60 * self.record.minutes - self.spent()

    def save(self) -> None:
        self.record.seconds = self.spent()
        if self.world.is_main:
            write_json(self.path, asdict(self.record))

    def close(self) -> None:
        """Once the plan is made, no trial is compared again."""
        for entry in self.record.trials:
            entry.outcome.reciprocals = []
        self.save()

    def table(self, monitor: str) -> tuple[list[str], list[list[Any]]]:
        """The names of the columns, and a row for each trial."""
        rows = []
        for number, entry in enumerate(self.record.trials, 1):
            figures = entry.outcome.steps, round(entry.seconds), entry.outcome.value
            rows.append([number, entry.design, entry.settings, *figures, entry.fate])
        return ["trial", "model", "settings", "steps", "seconds", f"valid {monitor}", ""], rows

    def table_text(self, monitor: str) -> str:
        columns, rows = self.table(monitor)
        if not rows:
            return "No trial was run: there was too little to choose from or to validate on, or no time.\n"
        lines = [columns, ["---"] * len(columns), *rows]
        note = "These are short runs of the first stage alone, on a sample of the validation queries."
        return "\n".join([note, "", *(f"| {' | '.join(map(_cell, line))} |" for line in lines), ""])


def _cell(value: Any) -> str:
    text = f"{value:.4f}" if isinstance(value, float) else "" if value is None else str(value)
    return re.sub(r"([\\|<>\[\]`*_&])", r"\\\1", visible(text, keep=""))


def _read(path: Path) -> Record:
    try:
        values = read_json(path)
        if (version := values["format_version"]) <= FORMAT_VERSION:
            trials = [Entry(**own | {"outcome": Outcome(**own["outcome"])}) for own in values["trials"]]
            return Record(**values | {"trials": trials})
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: is damaged ({error}). {REPLACE}") from None
    raise InputError(f"{path}: format_version {version} is newer than this kglink reads; upgrade kglink")
