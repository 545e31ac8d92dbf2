"""The trackers of `train.report_to`. A dashboard is worth less than a model, so none can stop training."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from accelerate import Accelerator
from accelerate.tracking import LOGGER_TYPE_TO_CLASS, GeneralTracker

from kglink.distributed.world import World
from kglink.support.console import note, warn
from kglink.training.arguments import TrainingArguments, WandbSettings, chosen_trackers
from kglink.training.reporting import panels
from kglink.training.reporting.wandb_run import WandbRun

# Trackers have no arguments for these, and would write outside the run folder, which {} stands for.
VARIABLES = {
    "WANDB_CACHE_DIR": "{}/wandb/cache",
    "WANDB_DATA_DIR": "{}/wandb/data",
    "WANDB_ERROR_REPORTING": "false",
    "MLFLOW_TRACKING_URI": "sqlite:///{}/trackers/mlflow/mlflow.db",
    "TRACKIO_DIR": "{}/trackers/trackio",
}


class Tracker:
    """Sends records and results to every tracker. All processes call it.

    `accelerator.init_trackers` would keep them for the next job, and let one's error stop the others.
    """

    def __init__(
        self, accelerator: Accelerator, args: TrainingArguments, config: dict[str, Any], resume: bool
    ) -> None:
        self._working: list[GeneralTracker] = []
        self._failed: set[str] = set()
        self._cleanup, output = ExitStack(), args.output.resolve()
        for choice in chosen_trackers(args.report_to):
            if choice == "wandb":
                if args.wandb.allowed_mode() == "disabled":
                    continue
                choice = WandbRun(args.wandb, output, config, resume)
            kind = LOGGER_TYPE_TO_CLASS[choice] if isinstance(choice, str) else choice
            if accelerator.is_main_process or not kind.main_process_only:
                with self._surviving_failure(kind):
                    if isinstance(choice, str | WandbRun):
                        self._set_variables(kind.name, output)
                    tracker = _make(kind, args.wandb.project, output) if isinstance(choice, str) else choice
                    self._cleanup.callback(self._end, tracker)
                    tracker.start()
                    if not isinstance(tracker, WandbRun):
                        tracker.store_init_configuration(dict(_flattened(config)))
                    self._working.append(tracker)

    def log(self, step: int, record: Mapping[str, Any]) -> None:
        """Log a line of `history.jsonl`."""
        for tracker in self._working:
            with self._surviving_failure(tracker):
                _send(tracker, {point.key: point.value for point in panels.points(record)}, step)

    def finish(
        self,
        metrics: Mapping[str, Any],
        ranks: np.ndarray,
        worst: panels.Rows,
        model: Path,
        rules: panels.Rows = (),
    ) -> None:
        """Log the results of the best model, which is in the folder `model`, and close."""
        for tracker in self._working:
            with self._surviving_failure(tracker):
                if isinstance(tracker, WandbRun):
                    tracker.log_results(metrics, ranks, worst, model, rules)
                else:  # Under keys of their own, as the best model need not be that of the last step.
                    results = {f"results/{key}": value for key, value in panels.summary(metrics).items()}
                    _send(tracker, results, metrics["train"]["steps"])
        self.close()

    def finish_overview(self, tables: Mapping[str, panels.Table], summary: Mapping[str, Any]) -> None:
        """Log tables about other runs, and close. Only wandb can show them."""
        for tracker in self._working:
            if isinstance(tracker, WandbRun):
                with self._surviving_failure(tracker):
                    tracker.log_overview(tables, summary)
                    note(f"wandb has the tables in {Path(tracker.run.dir).parent}")
        self.close()

    def close(self) -> None:
        """Write out what is pending."""
        self._working = []
        self._cleanup.close()

    def _set_variables(self, tracker: str, output: Path) -> None:
        for name, value in VARIABLES.items():
            if name.startswith(f"{tracker.upper()}_") and name not in os.environ:
                os.environ[name] = value.format(output)
                self._cleanup.callback(os.environ.pop, name, None)

    def _end(self, tracker: GeneralTracker) -> None:
        with self._surviving_failure(tracker):
            tracker.finish()

    @contextmanager
    def _surviving_failure(self, tracker: GeneralTracker) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._working = [other for other in self._working if other is not tracker]
            if tracker.name not in self._failed:
                warn(f"{tracker.name} failed and is now off; history.jsonl is not affected: {error!r}")
            self._failed.add(tracker.name)


def log_overview(
    folder: Path,
    settings: WandbSettings,
    report_to: Any,
    tables: Mapping[str, panels.Table],
    summary: Mapping[str, Any],
    resume: bool = False,
) -> None:
    """A wandb run under `folder` about other runs, if `report_to` has wandb. For the main process."""
    if "wandb" in chosen_trackers(report_to):
        args = TrainingArguments(output=folder, wandb=settings)
        with closing(Tracker(World.launched().accelerator, args, {}, resume)) as tracker:
            tracker.finish_overview(tables, summary)


def _make(kind: type[GeneralTracker], project: str, output: Path) -> GeneralTracker:
    folder = output / "trackers" / kind.name
    folder.mkdir(parents=True, exist_ok=True)
    if kind.name == "tensorboard":
        # The history has been cut back to the checkpoint, and TensorBoard forgets the later steps too.
        last = max((record["step"] for record in panels.records(output / "history.jsonl")), default=0)
        return kind(folder.name, str(folder.parent), purge_step=last + 1)
    if kind.requires_logging_directory:
        return kind(project, str(folder))
    dvclive: dict[str, Any] = {"dir": str(folder), "resume": True, "dvcyaml": None, "save_dvc_exp": False}
    return kind(project, **{"dvclive": dvclive, "swanlab": {"logdir": str(folder)}}.get(kind.name, {}))


def _send(tracker: GeneralTracker, values: dict[str, float], step: int) -> None:
    if tracker.name == "mlflow":  # It refuses most punctuation, as in hits@10.
        values = {re.sub(r"[^\w/ -]", "_", key.replace("@", "_at_")): value for key, value in values.items()}
    tracker.log(values, step=step)


def _flattened(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Dotted keys with numbers and strings, which is all that some trackers take."""
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value if isinstance(value, str | int | float) else json.dumps(value)
