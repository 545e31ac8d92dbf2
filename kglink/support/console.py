"""Messages for people. They go to standard error, once for a job, and users' text in them stays text."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console

from kglink.errors import visible

_silent = ContextVar("silent", default=False)
_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


def is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def console() -> Console:
    is_quiet = _silent.get() or not is_main_process()
    return Console(stderr=True, quiet=is_quiet, markup=False, highlight=False, emoji=False)


@contextmanager
def silenced() -> Iterator[None]:
    """For work that is only tried out. The real run will have the same to say."""
    token = _silent.set(True)
    try:
        yield
    finally:
        _silent.reset(token)


@contextmanager
def collected() -> Iterator[list[str]]:
    """The warnings within are not printed. They go into this list, for whoever caused them."""
    token = _collected.set(warnings := list[str]())
    try:
        yield warnings
    finally:
        _collected.reset(token)


def note(message: str) -> None:
    console().print(visible(message), soft_wrap=True)


def warn(message: str) -> None:
    if (warnings := _collected.get()) is not None:
        warnings.append(message)
        return
    console().print(f"warning: {visible(message)}", style="yellow", soft_wrap=True)
