"""How a command ends when something goes wrong: one message for the job, and no process left waiting."""

import os
import re
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from kglink.distributed.launcher import attempt_folder
from kglink.distributed.signals import STOP_SIGNALS, handling_signals
from kglink.errors import Interrupted, KglinkError, visible

GRACE_SECONDS = 3
# A DataLoader raises its worker's error again, with the worker's traceback before the message.
WORKER_TRACEBACK = re.compile(r"\ACaught \w+ in DataLoader worker.*^kglink\.errors\.\w+: ", re.S | re.M)
OUT_OF_MEMORY = ("out of memory", "can't allocate memory")


@contextmanager
def reported_once() -> Iterator[None]:
    """The first process of a machine to fail says why. The others fail because of it, and keep quiet."""
    attempt = attempt_folder()
    marker = attempt / "kglink-failed" if attempt else None
    if marker:
        threading.Thread(target=_leave_with_the_others, args=(marker, os.getppid()), daemon=True).start()

    def stop_at_once(*_: object) -> None:
        """Outside of training there is nothing to save. An exception could get lost, as in an import."""
        _report(Interrupted("stopped by a signal"), marker)
        _exit_at_once(Interrupted.exit_code)

    with handling_signals(stop_at_once):
        try:
            yield
        except SystemExit as end:
            if not end.code and (distributed := sys.modules.get("kglink.distributed.world")):
                distributed.leave()
            raise
        except BrokenPipeError:  # Whoever read the results, such as `head`, has had enough.
            _exit_at_once(0)
        except Exception as error:
            _report(error, marker)
            code = error.exit_code if isinstance(error, KglinkError) else 1
            if marker:  # An orderly exit would wait for the other processes.
                _exit_at_once(code)
            sys.exit(code)


def _exit_at_once(code: int) -> NoReturn:
    try:
        if files := sys.modules.get("kglink.support.files"):  # `--help` does without it, and its numpy.
            files.discard_temporary()
    finally:
        os._exit(code)


def _report(error: Exception, marker: Path | None) -> None:
    if threading.current_thread() is threading.main_thread():
        for number in STOP_SIGNALS:  # The launcher's SIGTERM must not cut the message short.
            signal.signal(number, signal.SIG_IGN)
    if _is_first(marker):
        with suppress(OSError, RuntimeError):  # The reader is gone, or a signal came amid another write.
            print(visible(_describe(error).rstrip()), file=sys.stderr, flush=True)


def _describe(error: Exception) -> str:
    if isinstance(error, Interrupted):
        return str(error)
    if isinstance(error, KglinkError):
        return f"error: {WORKER_TRACEBACK.sub('', str(error))}"
    text = "".join(traceback.format_exception(error))
    if isinstance(error, MemoryError) or any(words in str(error) for words in OUT_OF_MEMORY):
        text += "error: out of memory. Raise train.accumulation, or lower train.batch_size or `dim`."
    return text


def _is_first(marker: Path | None) -> bool:
    try:
        if marker:
            marker.touch(exist_ok=False)
    except FileExistsError:
        time.sleep(0.5)  # The launcher ends all when one ends, so let the first one speak.
        return False
    except OSError:
        pass
    return True


def _leave_with_the_others(marker: Path, launcher: int) -> None:
    """NCCL does not notice that a peer is gone, and nothing else notices that the launcher is."""
    while not marker.exists() and os.getppid() == launcher:
        time.sleep(0.5)
    time.sleep(GRACE_SECONDS if marker.exists() else 0)
    os._exit(1)
