"""The default tracker: one wandb run for a job, with tables and the model beside the curves."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from accelerate.tracking import WandBTracker

from kglink.support.console import note, warn
from kglink.support.files import write_text
from kglink.training.arguments import WandbSettings
from kglink.training.reporting import panels

START_SECONDS, UPLOAD_SECONDS = 30, 600  # the other processes wait meanwhile


class WandbRun(WandBTracker):
    """Accelerate's tracker, kept apart from any run of the caller's. Without results it ends as failed."""

    main_process_only = True

    def __init__(self, settings: WandbSettings, output: Path, config: dict[str, Any], resume: bool) -> None:
        super().__init__(settings.project, entity=settings.entity, tags=settings.tags or None, config=config)
        self.settings, self.output, self.resume = settings, output, resume
        self.run: Any = None
        self._exit_code = 1

    def start(self) -> None:
        import wandb  # takes a second, which the other processes and a disabled run are spared

        self._caller_has_run, mode = wandb.run is not None, self.settings.allowed_mode()
        id_file = self.output / "wandb" / "run-id.txt"
        id_file.parent.mkdir(parents=True, exist_ok=True)
        if mode == "online" and not (self._caller_has_run or wandb.login(prompt=False, verify=False)):
            warn("wandb has no API key, so this run is logged offline. `wandb login` sets one.")
            mode = "offline"
        run_id = id_file.read_text(encoding="utf-8").strip() if self.resume and id_file.exists() else None
        self.init_kwargs.update(
            name=self.settings.name or self.output.name,
            group=self.settings.group,
            mode=mode,
            dir=self.output,
            id=run_id or None,
            resume="allow" if run_id else None,  # an offline run records this for `wandb sync`
            allow_val_change=True,  # a resumed run may have more epochs
            reinit="create_new" if self._caller_has_run else "default",
            # Capturing the console would break the progress bar.
            settings=wandb.Settings(
                console="off", silent=True, init_timeout=START_SECONDS, finish_timeout=UPLOAD_SECONDS
            ),
        )
        super().start()
        write_text(id_file, self.run.id + "\n")
        if mode == "online":
            note(f"dashboard: {self.run.url}")

    def log(self, values: dict[str, Any], step: int) -> None:
        # The steps between a checkpoint and a crash are taken again, and an online run has them already.
        if step >= self.run.step:
            super().log(values, step=step)

    def log_results(
        self,
        metrics: Mapping[str, Any],
        ranks: np.ndarray,
        worst: panels.Rows,
        model: Path,
        rules: panels.Rows = (),
    ) -> None:
        import wandb

        tables = panels.tables(metrics, worst, rules)
        values: dict[str, Any] = {f"results/{name}": wandb.Table(*table) for name, table in tables.items()}
        if len(ranks):
            table = wandb.Table(*panels.rank_histogram(ranks))
            values["results/ranks"] = wandb.plot.bar(table, "rank", "queries", title="Ranks of the answers")
            values["results/log2_rank"] = wandb.Histogram(np.log2(ranks))
        super().log(values, step=max(metrics["train"]["steps"], self.run.step), commit=True)
        # After the last commit, so that the summary, which a sweep compares, is of the best model.
        self.run.summary.update(panels.summary(metrics))
        if self.settings.artifact:
            name = re.sub(r"[^\w.-]", "-", f"model-{self.run.id}", flags=re.ASCII)
            self.run.log_artifact(str(model), name=name, type="model")
        self._exit_code = 0

    def log_overview(self, tables: Mapping[str, panels.Table], summary: Mapping[str, Any]) -> None:
        import wandb

        self.run.log({name: wandb.Table(*panels.with_plain_columns(own)) for name, own in tables.items()})
        self.run.summary.update(summary)
        self._exit_code = 0

    def finish(self) -> None:
        import wandb

        try:
            if self.run:
                self.run.finish(exit_code=self._exit_code)
        finally:
            if not self._caller_has_run:
                wandb.teardown()  # its service would keep this run's folders for the next job
