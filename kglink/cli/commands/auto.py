"""`kglink auto`."""

import time
from typing import Annotated

import typer

from kglink.cli.commands.train import train_and_report
from kglink.cli.options import Overrides, Overwrite, Source
from kglink.cli.output.printing import print_table
from kglink.cli.process import join
from kglink.support.console import note


def auto(
    source: Source,
    overrides: Overrides = None,
    minutes: Annotated[float, typer.Option(help="The time for all of it, from import to saved model.")] = 10,
    overwrite: Overwrite = False,
) -> None:
    """Choose the encoders and settings that the config leaves open, and train. The same command resumes."""
    started = time.monotonic()
    from kglink.config import load_config
    from kglink.tuning.auto.course import check, planned, task_of

    task = task_of(check(load_config(source, overrides or ()), minutes))
    join()
    final = planned(task, minutes, overwrite, started)
    if final.journal.record.trials:
        print_table(*final.journal.table(task.config.train.monitor), "trials")
    train_and_report(final)
    note(f"{final.args.output / 'config.yaml'} explains the settings, and `kglink train` repeats it.")
