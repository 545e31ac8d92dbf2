"""How a command ends when something goes wrong: one message for the job, and no process left waiting."""

import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kglink.errors import Interrupted, KglinkError

GRACE_SECONDS = 3


@contextmanager
def reported_once() -> Iterator[None]:
    """The first process of a machine to fail says why. The others fail because of it, and keep quiet."""
    marker = _marker()
    if marker:
        threading.Thread(target=_leave_with_the_others, args=(marker, os.getppid()), daemon=True).start()
    try:
        yield
    except BrokenPipeError:  # Whoever read the results, such as `head`, has had enough.
        os._exit(0)
    except Exception as error:
        if _is_first(marker):
            if isinstance(error, KglinkError):
                print(error if isinstance(error, Interrupted) else f"error: {error}", file=sys.stderr)
            else:
                traceback.print_exc()
        code = error.exit_code if isinstance(error, KglinkError) else 1
        if marker:  # An orderly exit would wait for the other processes.
            sys.stderr.flush()
            os._exit(code)
        sys.exit(code)


def _marker() -> Path | None:
    """A file in the folder that the launcher makes for this attempt, if there are several processes."""
    error_file = os.environ.get("TORCHELASTIC_ERROR_FILE")
    folder = Path(error_file).parent.parent if error_file else None
    return folder / "kglink-failed" if folder and folder.name.startswith("attempt") else None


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
