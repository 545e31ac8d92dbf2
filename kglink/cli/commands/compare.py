"""`kglink compare`."""

import gc
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from kglink.cli.commands.evaluate import list_lengths, metrics_among
from kglink.cli.loading import import_custom, load
from kglink.cli.options import Custom, Json, file
from kglink.cli.output.printing import print_json, print_line, print_table
from kglink.errors import InputError
from kglink.support.console import is_main_process, note

LOG_FOLDER = Path("runs/comparisons")


def compare(
    runs: Annotated[list[str], typer.Argument(help="Runs or models. The first is the reference.")],
    split: Annotated[Literal["valid", "test"], typer.Option()] = "test",
    sample: Annotated[int | None, typer.Option(min=1, help="Evaluate only this many queries.")] = None,
    lists: Annotated[str, file("The lengths of the lists to measure, or none.", "K,K")] = "10,20",
    log_to: Annotated[
        Path | None, file(f"For the offline wandb run. By default {LOG_FOLDER}, if RUN used wandb.", "FOLDER")
    ] = None,
    custom: Custom = None,
    as_json: Json = False,
) -> None:
    """Set runs side by side, with the settings that differ and an interval for each difference."""
    from kglink.prediction.pretrained import find_model
    from kglink.training.run.folder import is_run
    from kglink.tuning.comparison import differences
    from kglink.tuning.comparison.measuring import Measured, measure
    from kglink.tuning.sweeps import ledger

    if len(runs) < 2:
        raise InputError("name at least two runs; `kglink evaluate` measures one")
    if len(set(runs)) < len(runs):
        raise InputError(f"{max(runs, key=runs.count)} is named twice")
    if log_to and (is_run(log_to) or (log_to / ledger.FILE).exists()):
        raise InputError(f"--log-to: {log_to} has a wandb run of its own; name another folder")
    for run in runs:  # A slip in the last name should not wait for the others' evaluations.
        find_model(run, {})
    lengths, metrics = list_lengths(lists), metrics_among(import_custom(custom))
    measured: list[Measured] = []
    for run in runs:
        note(f"evaluating {run} on {split}")
        measured.append(measure(run, load(run, custom), split, sample, metrics, lengths))
        differences.check_same_queries(measured[0], measured[-1], split)
        gc.collect()  # A model refers to itself, and the next one needs its memory.
    if not is_main_process():
        return
    comparison = differences.compare(measured, split)
    tables = differences.tables_of(comparison)
    if as_json:
        print_json(comparison)
    else:
        _print(comparison, tables)
    _log(tables, measured[0].config, log_to)


def _print(comparison: dict[str, Any], tables: dict[str, Any]) -> None:
    from kglink.training.reporting.panels import as_text

    first = comparison["runs"][0]
    title = f"{comparison['split']}: {first['metrics']['queries']:,} queries"
    if "sampled_from" in first["metrics"]:
        title += f", a sample of {first['metrics']['sampled_from']:,}"
    columns, rows = tables["metrics"]
    print_table(columns, rows, title)
    if "settings" in tables:
        columns, rows = tables["settings"]
        print_table(columns, [list(map(as_text, row)) for row in rows], "The settings that differ")
    else:
        print_line("No setting differs.\n")
    confidence = comparison["bootstrap"]["confidence"]
    columns, rows = tables["differences"]
    print_table(columns, rows, f"Differences from {first['run']}, with {confidence:.0%} intervals")


def _log(tables: dict[str, Any], config: dict[str, Any] | None, folder: Path | None) -> None:
    """Always offline: a run's config does not decide that anything is uploaded now."""
    from kglink.training.arguments import WandbSettings
    from kglink.training.reporting.trackers import log_overview

    wandb = (config or {}).get("wandb") or {}
    report_to = config["train"].get("report_to", ["wandb"]) if config else []
    used_wandb = wandb.get("mode") != "disabled" and ("wandb" in report_to or "all" in report_to)
    if folder or used_wandb:
        settings = WandbSettings(project=wandb.get("project") or "kglink", name="comparison")
        named = {f"comparison/{name}": table for name, table in tables.items()}
        log_overview(folder or LOG_FOLDER, settings, "wandb", named, {})
