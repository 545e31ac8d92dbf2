"""The one thread that uses the model. Requests wait in a queue, and it takes all that have gathered."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

from pydantic_core import to_json

from kglink.errors import KglinkError
from kglink.prediction.predictor import LinkPredictor
from kglink.serving.questions import batch_key, predict_together
from kglink.support.console import collected

LONGEST_WAIT, LONGEST_GATHERING, PAUSE = 30, 0.01, 0.002  # Seconds.
Work = Callable[[LinkPredictor, Any], Any]
Reply = tuple[bytes, list[str]]  # JSON, and warnings.


class Overloaded(KglinkError):
    """The request was not looked at, and may be sent again."""


@dataclass
class Job:
    work: Work
    body: Any
    reply: asyncio.Future[Reply]
    since: float = field(default_factory=time.monotonic)


class Worker:
    """At most `capacity` requests wait or are being answered. A lone request is answered at once."""

    def __init__(self, model: LinkPredictor, capacity: int) -> None:
        self.model, self.capacity, self.pending = model, capacity, 0
        self.batches = self.batched = self._most_pending = 0
        self._queue: SimpleQueue[Job] = SimpleQueue()
        Thread(target=self._run, name="model", daemon=True).start()

    def check_room(self) -> None:
        if self.pending >= self.capacity:
            raise Overloaded(f"the server is busy, with {self.capacity:,} requests waiting. Try again soon.")

    async def ask(self, work: Work, body: Any) -> Reply:
        """`work(model, body)`, after all that was asked before."""
        self.check_room()
        self.pending += 1
        self._most_pending = max(self._most_pending, self.pending)
        try:
            self._queue.put(job := Job(work, body, asyncio.get_running_loop().create_future()))
            return await job.reply
        finally:
            self.pending -= 1

    def _run(self) -> None:
        expected = 1
        while True:
            jobs = self._gathered(expected)
            self._most_pending = self.pending
            self._answer(jobs)
            expected = self._most_pending

    def _gathered(self, expected: int) -> list[Job]:
        """Clients that have just been answered often ask again at once, and one search then serves all."""
        jobs = [self._queue.get()]
        end = time.monotonic() + LONGEST_GATHERING
        with suppress(Empty):
            while True:
                waits = len(jobs) < expected and time.monotonic() < end
                jobs.append(self._queue.get(timeout=PAUSE) if waits else self._queue.get_nowait())
        return jobs

    def _answer(self, jobs: list[Job]) -> None:
        """All of them are unanswered, so any order among them is one that their clients could expect."""
        groups: dict[str | None, list[Job]] = defaultdict(list)
        for job in jobs:
            groups[batch_key(job.body)].append(job)
        alone = groups.pop(None, [])
        for group in groups.values():
            alone += self._together(group) if len(group) > 1 else group
        for job in sorted(alone, key=lambda job: job.since):
            _deliver([(job, self._outcome(job))])

    def _together(self, jobs: list[Job]) -> list[Job]:
        """Returns those that are left. An error is found again when they are answered alone."""
        found = {}
        with suppress(Exception), collected() as warnings:
            found = predict_together(self.model, [job.body for job in jobs])
        _deliver([(jobs[place], (_as_json(rows), warnings)) for place, rows in found.items()])
        self.batches, self.batched = self.batches + bool(found), self.batched + len(found)
        return [job for place, job in enumerate(jobs) if place not in found]

    def _outcome(self, job: Job) -> Reply | Exception:
        if time.monotonic() - job.since > LONGEST_WAIT:
            return Overloaded(f"the server is busy, and did not get to this within {LONGEST_WAIT} seconds")
        try:
            with collected() as warnings:
                return _as_json(job.work(self.model, job.body)), warnings
        except Exception as error:
            return error


def _as_json(value: Any) -> bytes:
    return to_json(value, inf_nan_mode="null")


def _deliver(outcomes: list[tuple[Job, Any]]) -> None:
    def settle() -> None:
        for job, outcome in outcomes:
            if not job.reply.done():
                (job.reply.set_exception if isinstance(outcome, Exception) else job.reply.set_result)(outcome)

    if outcomes:
        with suppress(RuntimeError):  # A second Ctrl-C has closed the loop.
            outcomes[0][0].reply.get_loop().call_soon_threadsafe(settle)
