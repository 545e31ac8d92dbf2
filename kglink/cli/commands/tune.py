"""`kglink tune`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from kglink.cli.options import Overrides, Source
from kglink.cli.output.printing import print_line, print_table
from kglink.cli.process import join
from kglink.errors import InputError, KglinkError
from kglink.support.console import warn


def tune(
    source: Source,
    sweep_file: Annotated[Path, typer.Argument(help="The settings to try, in the format of wandb's sweeps.")],
    overrides: Overrides = None,
) -> None:
    """Train with each of a sweep's settings, and name the best on validation. The same command resumes."""
    from kglink.training.reporting.panels import as_text
    from kglink.tuning.sweeps.plan import Plan
    from kglink.tuning.sweeps.search import best_of, run_sweep, table_of

    # Before the processes join: an import can take longer than a collective may wait.
    plan = Plan(source, sweep_file, overrides or ())
    world = join()
    if world.is_main:
        for warning in plan.graph.report()["warnings"]:
            warn(warning)
    trials = run_sweep(plan, world)
    columns, rows = table_of(plan, trials)
    for row in rows:  # In full, where a table would round them.
        row[2:-3] = map(as_text, row[2:-3])
    print_table(columns, rows, f"The trials in {plan.folder}")
    for trial in (trial for trial in trials if trial.reason):
        print_line(f"{trial.name} ({trial.state}): {trial.reason}")
    if (best := best_of(plan, trials)) is None:
        kind = InputError if all(trial.state == "refused" for trial in trials) else KglinkError
        raise kind(f"no trial has a result. The first one: {trials[0].reason}")
    run = plan.folder / best.name
    if not (run / "model").is_dir():
        warn(f"{run} no longer holds its model")
    result = f"a {plan.criterion.name} of {best.value:.4f}"
    print_line(f"The best is {best.name}, with {result}. Test it, use it, or try it with another seed:")
    print_line(f"  kglink evaluate {shlex.quote(str(run))}")
    print_line(f"  kglink predict {shlex.quote(str(run))} --head ID")
    print_line(f"  kglink train {shlex.quote(str(run))} output=NEW_RUN train.seed={plan.base.train.seed + 1}")
