"""`python`, `kglink` and `accelerate` without the seconds that each process spends on importing libraries.

The real launcher still runs, and starts real processes. But each is forked from a server that has done the
imports. Ranks take turns between two servers, whose hashes of texts differ as those of fresh processes do.
What must hold from a process's very start, such as the order of imports, needs a fresh one.
"""

import atexit
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROGRAMS = {
    "python": [],
    "kglink": ["-m", "kglink"],
    "accelerate": ["-m", "accelerate.commands.accelerate_cli"],
}
_starting = threading.Lock()
_servers = []


def warm_programs(environment):
    """The folder of the programs. Libraries are imported under the `environment` of the first call."""
    with _starting:
        if not _servers:
            _servers.extend(_start(number, environment) for number in range(2))
        return _folder() / "bin"


@cache
def _folder():
    folder = Path(tempfile.mkdtemp(prefix="kglink-warm-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    (folder / "bin").mkdir()
    for name, arguments in PROGRAMS.items():
        command = shlex.join([sys.executable, "-IS", str(HERE / "client.py"), str(folder), *arguments])
        (folder / "bin" / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (folder / "bin" / name).chmod(0o755)
    return folder


def _start(number, environment):
    """Clients can connect at once, and wait until the server is ready."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(os.fspath(_folder() / f"{number}.socket"))
        listener.listen(64)
        command = [sys.executable, "-u", HERE / "server.py", str(listener.fileno()), _folder() / "bin/python"]
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
        return subprocess.Popen(
            command, cwd=_folder(), env=environment, pass_fds=[listener.fileno()], **streams
        )
