"""One wandb run for a job. A dashboard is worth less than a model, so nothing here can stop training."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from accelerate import Accelerator
from accelerate.tracking import WandBTracker

from kglink.support.console import note, warn
from kglink.support.files import write_text
from kglink.training.reporting import panels
from kglink.training.reporting.wandb_settings import WandbSettings

START_SECONDS, UPLOAD_SECONDS = 30, 600  # the other processes wait meanwhile


class Tracker:
    """Sends records and results to wandb. Every process may call it; only the main one does anything."""

    def __init__(
        self,
        accelerator: Accelerator,
        settings: WandbSettings,
        output: Path,
        config: dict[str, Any],
        resumed_from: int | None,
    ) -> None:
        self.settings = settings
        self._wandb: Any = None  # Accelerate's tracker, while there is a run to log to
        self._step = resumed_from or 0
        self._finished = self._warned = False
        self._cleanup = ExitStack()
        mode = _allowed_mode(settings)
        if accelerator.is_main_process and mode != "disabled":
            with self._surviving_failure():
                self._start(mode, output.resolve(), config, resume=resumed_from is not None)

    def log(self, step: int, record: Mapping[str, Any]) -> None:
        """Log a line of `history.jsonl`."""
        if self._wandb is None:
            return
        with self._surviving_failure():
            self._step = step
            # The steps between a checkpoint and a crash are taken again, and an online run has them already.
            if step >= self._wandb.run.step:
                self._wandb.log({point.key: point.value for point in panels.points(record)}, step=step)

    def finish(
        self,
        metrics: Mapping[str, Any],
        ranks: np.ndarray,
        worst: Sequence[Mapping[str, Any]],
        model_folder: Path,
    ) -> None:
        """Log the results of the best model, and close the run."""
        if self._wandb is not None:
            with self._surviving_failure():
                self._log_results(metrics, ranks, worst)
                if self.settings.artifact:
                    run = self._wandb.run
                    name = re.sub(r"[^\w.-]", "-", f"model-{run.id}", flags=re.ASCII)
                    run.log_artifact(str(model_folder), name=name, type="model")
        self._finished = True
        self.close()

    def close(self) -> None:
        """Write out what is pending. A run that is closed before `finish` is marked as failed."""
        self._wandb = None
        with self._surviving_failure():
            self._cleanup.close()

    def _start(self, mode: str, output: Path, config: dict[str, Any], resume: bool) -> None:
        folder = output / "wandb"
        folder.mkdir(parents=True, exist_ok=True)
        # wandb has no arguments for these. It would keep logs and copies of artifacts in the home folder.
        defaults = {"WANDB_CACHE_DIR": str(folder / "cache"), "WANDB_DATA_DIR": str(folder / "data")}
        self._cleanup.enter_context(_environment(defaults | {"WANDB_ERROR_REPORTING": "false"}))

        import wandb  # takes a second, which the other processes and a disabled run are spared

        caller_has_run = wandb.run is not None
        if not caller_has_run:
            self._cleanup.callback(wandb.teardown)  # its service would keep these folders for the next job
        if mode == "online" and not (caller_has_run or wandb.login(prompt=False, verify=False)):
            warn("wandb has no API key, so this run is logged offline. `wandb login` sets one.")
            mode = "offline"
        id_file = folder / "run-id.txt"
        run_id = id_file.read_text(encoding="utf-8").strip() if resume and id_file.exists() else None
        tracker = WandBTracker(
            self.settings.project,
            entity=self.settings.entity,
            name=self.settings.name or output.name,
            tags=self.settings.tags or None,
            config=config,
            mode=mode,
            dir=output,
            id=run_id or None,
            resume="allow" if run_id else None,  # an offline run records this for `wandb sync`
            allow_val_change=True,  # a resumed run may have more epochs
            reinit="create_new" if caller_has_run else "default",
            # Capturing the console would break the progress bar.
            settings=wandb.Settings(
                console="off", silent=True, init_timeout=START_SECONDS, finish_timeout=UPLOAD_SECONDS
            ),
        )
        tracker.start()
        self._cleanup.callback(lambda: tracker.run.finish(exit_code=0 if self._finished else 1))
        write_text(id_file, tracker.run.id + "\n")
        self._wandb = tracker
        if mode == "online":
            note(f"dashboard: {tracker.run.url}")

    def _log_results(
        self, metrics: Mapping[str, Any], ranks: np.ndarray, worst: Sequence[Mapping[str, Any]]
    ) -> None:
        import wandb

        values: dict[str, Any] = {
            f"results/{name}": wandb.Table(columns=table.columns, data=table.rows)
            for name, table in panels.tables(metrics, worst).items()
        }
        if len(ranks):
            histogram = panels.rank_histogram(ranks)
            table = wandb.Table(columns=histogram.columns, data=histogram.rows)
            values["results/ranks"] = wandb.plot.bar(table, "rank", "queries", title="Ranks of the answers")
            values["results/log2_rank"] = wandb.Histogram(np.log2(ranks))
        run = self._wandb.run
        self._wandb.log(values, step=max(self._step, run.step), commit=True)
        # After the last commit, so that the summary, which a sweep compares, is of the best model.
        run.summary.update(panels.summary(metrics))

    @contextmanager
    def _surviving_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._wandb = None
            if not self._warned:
                warn(f"wandb failed and is now off; history.jsonl is not affected: {error!r}")
            self._warned = True


def _allowed_mode(settings: WandbSettings) -> str:
    """`WANDB_MODE` can hold a run back, as on a cluster without a network, but it never puts one online."""
    modes = (settings.mode, os.environ.get("WANDB_MODE"))
    return next(mode for mode in ("disabled", "offline", "online") if mode in modes)


@contextmanager
def _environment(defaults: dict[str, str]) -> Iterator[None]:
    """Set the variables that the user has not set, for a while."""
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)
