"""The loop of a sweep. All processes train each trial together, and the main one chooses the next."""

import gc
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

from kglink.distributed.world import World
from kglink.errors import KglinkError
from kglink.support.console import note, warn
from kglink.training.reporting.panels import Table, as_text
from kglink.training.reporting.trackers import log_overview
from kglink.tuning.sweeps.ledger import Ledger, Trial
from kglink.tuning.sweeps.plan import Plan
from kglink.tuning.sweeps.proposals import grid_size, propose
from kglink.tuning.sweeps.trial_run import run_trial

Result = TypeVar("Result")


def run_sweep(plan: Plan, world: World) -> list[Trial]:
    """Start or resume. Every process gets the trials. Collective."""
    ledger = Ledger(plan.folder, plan.identity())
    with ExitStack() as stack:
        _by_main(world, lambda: stack.enter_context(ledger.opened()))
        if ended := sum(trial.state != "running" for trial in ledger.trials):
            note(f"resuming the sweep in {plan.folder} after {ended} trial(s)")
        while trial := _by_main(world, lambda: _start_next(plan, ledger)):
            settings = ", ".join(f"{key}={as_text(value)}" for key, value in trial.parameters.items())
            note(f"{trial.name}: {settings}")
            trial = run_trial(plan, trial, ledger.trials[:-1], world)
            if trial.reason:
                warn(f"{trial.name} has no result, and the sweep goes on: {trial.reason}")
            if world.is_main:
                ledger.record(trial)
            gc.collect()  # A model refers to itself, and the next one needs its memory.
        is_logged = len(ledger.trials) == ended and (plan.folder / "wandb").exists()
        if world.is_main and not is_logged:
            _log(plan, ledger.trials)
        return _by_main(world, lambda: ledger.trials)


def best_of(plan: Plan, trials: Sequence[Trial]) -> Trial | None:
    """Of equals, the first."""
    scored = [trial for trial in trials if trial.value is not None]
    return max(scored, key=lambda trial: plan.criterion.sign * (trial.value or 0), default=None)


def table_of(plan: Plan, trials: Sequence[Trial]) -> Table:
    columns = ["trial", plan.criterion.name, *plan.sweep.parameters, "state", "steps", "seconds"]
    rows: list[list[Any]] = [
        [trial.name, trial.value, *trial.parameters.values(), trial.state, trial.steps, trial.seconds]
        for trial in trials
    ]
    return Table(columns, rows)


def _start_next(plan: Plan, ledger: Ledger) -> Trial | None:
    sweep, trials = plan.sweep, ledger.trials
    if trials and trials[-1].state == "running":
        return trials[-1]
    if (best := best_of(plan, trials)) and plan.criterion.is_reached(best.value or 0):
        note(f"{best.name} has reached the target of {plan.criterion.target}")
        return None
    if sweep.run_cap and len(trials) >= sweep.run_cap:
        if sweep.method == "grid" and grid_size(sweep) > len(trials):
            warn(f"run_cap ends the grid after the first {len(trials)} of its {grid_size(sweep):,} points")
        return None
    if trial := propose(sweep, trials, plan.base.train.seed, plan.criterion.sign):
        ledger.record(trial)
    elif sweep.method != "grid":
        note(f"the sweep ends after {len(trials)} trial(s), as it finds no settings that it has not tried")
    return trial


def _by_main(world: World, decide: Callable[[], Result]) -> Result:
    """Every process gets what the main one decides, or its error. Collective."""
    outcome: Any = None
    if world.is_main:
        try:
            outcome = decide()
        except KglinkError as error:
            outcome = error
    if isinstance(outcome := world.gather_objects(outcome)[0], KglinkError):
        raise outcome
    return outcome


def _log(plan: Plan, trials: Sequence[Trial]) -> None:
    if (best := best_of(plan, trials)) is None:
        return
    wandb = plan.base.wandb.model_copy(update={"group": plan.group, "name": f"{plan.group}-summary"})
    summary = {"best/trial": best.name, f"best/{plan.criterion.name}": best.value}
    tables = {"sweep/trials": table_of(plan, trials)}
    log_overview(plan.folder, wandb, plan.base.train.report_to, tables, summary, resume=True)
