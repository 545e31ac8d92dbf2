"""Real `kglink` processes that start in a fraction of a second, for tests that kill or signal them.

They are forked from a server that has imported the libraries, and get the environment and the shared store
that `accelerate launch` would give them.
"""

import multiprocessing
import os
import signal
import sys
import tempfile
import time
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path

from tests.quick import spare_the_waits

TIMEOUT = 240
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["kglink.build", "kglink.cli", "pandas", "scipy.sparse", "torch._dynamo"])


class Job:
    """`kglink ARGS` on some processes. `errors` is their standard error, and `codes` their exit codes."""

    def __init__(self, args, processes=1):
        self.args, self.size, self.attempt = [*map(str, args)], processes, 0
        self.folder = tempfile.TemporaryDirectory(prefix="kglink-job-")
        if processes > 1:
            from torch.distributed import TCPStore

            self.store = TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
        self._start()

    def restart(self):
        """Start again on the same store, as `--max_restarts` does."""
        self.attempt += 1
        self._start()
        return self

    def wait(self, signal_the_rest=signal.SIGTERM):
        """Once a process has ended, send the others a signal, as the launcher does after a failure."""
        try:
            assert wait([process.sentinel for process in self.processes], TIMEOUT), f"hung: {self.errors}"
            if signal_the_rest and any(process.exitcode for process in self.processes):
                self.signal(signal_the_rest)
            for process in self.processes:
                process.join(TIMEOUT)
            self.codes = [process.exitcode for process in self.processes]
            assert None not in self.codes, f"hung: {self.errors}"
        finally:
            self.signal(signal.SIGKILL)
        return self

    def signal(self, number):
        """Signal each living process, and its DataLoader workers."""
        for process in self.processes:
            if process.is_alive():
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, number)

    @property
    def errors(self):
        return self.log.read_text(encoding="utf-8")

    def _start(self):
        attempt = Path(self.folder.name) / f"attempt_{self.attempt}"
        attempt.mkdir()
        self.log = attempt / "stderr"
        self.log.touch()
        self.processes = [
            CONTEXT.Process(target=_run, args=(self.args, self._environment(attempt, rank), self.log))
            for rank in range(self.size)
        ]
        for process in self.processes:
            process.start()

    def _environment(self, attempt, rank):
        values = {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": 1}
        if self.size > 1:
            values |= {
                "RANK": rank,
                "LOCAL_RANK": rank,
                "WORLD_SIZE": self.size,
                "LOCAL_WORLD_SIZE": self.size,
                "MASTER_ADDR": "127.0.0.1",
                "MASTER_PORT": self.store.port,
                "TORCHELASTIC_USE_AGENT_STORE": True,
                "TORCHELASTIC_RESTART_COUNT": self.attempt,
                "TORCHELASTIC_ERROR_FILE": attempt / str(rank) / "error.json",
            }
        return os.environ | {name: str(value) for name, value in values.items()}


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, "hung"
        time.sleep(0.02)


def _run(args, environment, log):
    import torch

    from kglink.cli import main

    spare_the_waits()
    os.setsid()
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 2)
    multiprocessing.set_start_method("fork", force=True)  # For DataLoader workers, as in any process.
    torch.set_num_threads(1)
    sys.argv = ["kglink", *args]
    main()
