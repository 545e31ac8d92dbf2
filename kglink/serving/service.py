"""The served model with its added links, and the change to one that is newly saved."""

import asyncio
import gc
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from kglink.errors import InputError, KglinkError
from kglink.prediction.predictor import LinkPredictor
from kglink.serving.link_log import LinkLog
from kglink.serving.model_source import ModelSource
from kglink.serving.worker import Overloaded, Worker
from kglink.support.console import note, warn

WATCH_SECONDS, SECOND_TRY_SECONDS = 0.5, 5


class Service:
    def __init__(self, source: ModelSource, links_file: Path | None, allow_links: bool, queue: int) -> None:
        self.source, self.allows_links = source, allow_links
        if not (links_file := links_file or source.links_file) and allow_links:
            raise InputError("--allow-links: a model from the Hub needs --links-file, to keep the links in")
        self.log = LinkLog(links_file, allow_links) if links_file else None
        self._stamp, self._refusal = source.stamp(), ""
        self.worker = Worker(self._prepared()[0], queue)
        self._models, self._since = 1, _now()
        if self.log and self.log.rows:
            note(f"added the {len(self.log.rows):,} links in {self.log.path}")

    def health(self) -> dict[str, Any]:
        worker = self.worker
        return {
            "status": "ok",
            "models_loaded": self._models,
            "model_since": self._since,
            "new_model_refused": self._refusal or None,
            "index": self.source.index,
            "allows_links": self.allows_links,
            "waiting": worker.pending,
            "queue": worker.capacity,
            "batches": worker.batches,
            "batched_requests": worker.batched,
        }

    async def watch(self) -> None:
        """The old model answers until the new one is ready. One that does not load is never served."""
        pause = WATCH_SECONDS
        while self.source.is_local:
            await asyncio.sleep(pause)
            if (stamp := self.source.stamp()) in (None, self._stamp):
                pause = WATCH_SECONDS
                continue
            try:
                await self._change_model(stamp)
            except Exception as error:
                # It may have been in the middle of being copied, so it is tried again, more and more rarely.
                reason = str(error) if isinstance(error, KglinkError) else repr(error)
                is_repeated = reason == self._refusal
                pause = max(min(2 * pause, 60), SECOND_TRY_SECONDS) if is_repeated else WATCH_SECONDS
                if self.source.stamp() == stamp and not is_repeated:
                    self._refusal = reason
                    warn(f"the new model is not served, and the old one stays: {reason}")

    async def _change_model(self, stamp: Any) -> None:
        model, replayed = await asyncio.to_thread(self._prepared)
        if self.source.stamp() != stamp:
            return

        def change(*_: Any) -> None:
            if self.log:
                self.log.replay(model, replayed)
            self.worker.model = model

        while self.worker.model is not model:
            with suppress(Overloaded):
                await self.worker.ask(change, None)
            await asyncio.sleep(0.01)
        self._stamp, self._refusal, self._models, self._since = stamp, "", self._models + 1, _now()
        note("serving the newly saved model")
        gc.collect()  # A model and its catalogue refer to each other.

    def _prepared(self) -> tuple[LinkPredictor, int]:
        """The saved model, and how many of the added links it has got."""
        model = self.source.load()
        replayed = self.log.replay(model) if self.log else 0
        self.source.warm_up(model)
        return model, replayed


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
