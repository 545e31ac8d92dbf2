"""Messages for people. They go to standard error, once for a job, and users' text in them stays text."""

import os

from rich.console import Console

from kglink.errors import visible


def is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def console() -> Console:
    return Console(stderr=True, quiet=not is_main_process(), markup=False, highlight=False, emoji=False)


def note(message: str) -> None:
    console().print(visible(message), soft_wrap=True)


def warn(message: str) -> None:
    console().print(f"warning: {visible(message)}", style="yellow", soft_wrap=True)
