"""The progress bar. Where standard error is no terminal, it is a line now and then."""

import time
from datetime import timedelta
from typing import Any, Self

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from kglink.support.console import console

SECONDS_BETWEEN_LINES = 20


class Display:
    def __init__(self) -> None:
        self.console = console()
        columns = BarColumn(20), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
        is_plain = not self.console.is_terminal
        self.bar = Progress(*columns, console=self.console, transient=True, disable=is_plain)
        self.task = self.bar.add_task("starting", total=None)
        self.first: tuple[float, float] | None = None
        self.printed = -float("inf")

    def __enter__(self) -> Self:
        self.bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if not self.bar.disable:
            self.bar.stop()

    def busy(self, work: str) -> None:
        self.bar.update(self.task, description=work)

    def show(self, record: dict[str, Any], done: float | None) -> None:
        """`done` is the share of the run that is behind it, if that is known."""
        now = time.monotonic()
        text = f"epoch {record['epoch']}  step {record['step']:,}  loss {record['loss']:.4f}"
        text += f"  {record['triples_per_second']:,.0f} triples/s"
        if done is not None:
            started, done_then = self.first = self.first or (now, done)
            if done > done_then:
                seconds_left = (now - started) * (1 - done) / (done - done_then)
                text += f"  {timedelta(seconds=round(seconds_left))} left"
            self.bar.update(self.task, total=1, completed=done)
        self.busy(text)
        if valid := record.get("valid"):
            text += f"  valid mrr {valid['mrr']:.4f}  hits@10 {valid['hits@10']:.4f}"
        if valid or (self.bar.disable and now - self.printed > SECONDS_BETWEEN_LINES):
            self.console.print(text, soft_wrap=True)
            self.printed = now
