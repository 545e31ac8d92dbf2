"""`kglink example`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from kglink.cli.output.printing import print_line
from kglink.support.console import is_main_process, note


def example(
    folder: Annotated[Path, typer.Argument(help="Where to write the tables and config.yaml.")],
) -> None:
    """Write an example that needs no download: Python's standard library as a graph."""
    from kglink.example import write_example

    if is_main_process():
        config = write_example(folder)
        print_line(config)
        note(f"Train it with: kglink train {shlex.quote(str(config))}")
