"""Imports the libraries once, and then forks a Python process for each `client.py` that connects.

The arguments are the listening socket's descriptor, and the program that stands in for `python`.
"""

import gc
import importlib
import json
import os
import runpy
import select
import signal
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path

LIBRARIES = [
    "kglink.build",
    "accelerate.commands.accelerate_cli",
    "datasets",
    "lightgbm",
    "numba",
    "scipy.sparse",
    "torch._dynamo",
    "transformers.models.auto.modeling_auto",
    "transformers.models.auto.tokenization_auto",
    "transformers.models.bert.modeling_bert",
    "wandb",
]


def next_connection(listener):
    """Returns in a new process. The server itself ends with its standard input, and so with the tests."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        connection, _ = listener.accept()
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            listener.close()
            return connection
        connection.close()
    os._exit(0)


def look_after(process, connection):
    """Pass on the client's signals, and report the exit code. A client that is killed takes its process."""

    def pass_on_signals():
        with suppress(OSError):
            while number := connection.recv(1):
                os.killpg(process, number[0])
            os.killpg(process, signal.SIGKILL)

    threading.Thread(target=pass_on_signals, daemon=True).start()
    code = os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])
    with suppress(OSError):
        connection.sendall(str(code).encode())
    os._exit(0)


def run(request, stand_in):
    """As `python ARGUMENTS` would. The process then ends as any does, with its exit handlers."""
    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["environment"])
    sys.modules["torch"].seed()  # Processes that drew the same numbers would agree by accident.
    sys.modules["numpy"].random.seed()
    arguments = request["arguments"]
    if arguments[0] == "-m":
        if arguments[1].startswith("accelerate."):
            sys.executable = stand_in  # So the launcher's processes are forked too.
            del sys.modules[arguments[1]]  # Or runpy warns that it is imported already.
        sys.argv, sys.path[0] = arguments[1:], str(Path.cwd())
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv, sys.path[0] = arguments, str(Path(arguments[0]).resolve().parent)
        runpy.run_path(arguments[0], run_name="__main__")


def main():
    gc.disable()
    for library in LIBRARIES:
        importlib.import_module(library)
    importlib.import_module("tests.quick").spare_the_waits()
    gc.enable()
    connection = next_connection(socket.socket(fileno=int(sys.argv[1])))
    _, descriptors, _, _ = socket.recv_fds(connection, 1, 4)
    process = os.fork()
    with suppress(OSError):  # In both processes, so that the group is there before any signal.
        os.setpgid(process, process)
    if process:
        for descriptor in descriptors:
            os.close(descriptor)
        look_after(process, connection)
    connection.close()
    for number, descriptor in enumerate(descriptors[:3]):
        os.dup2(descriptor, number)
        os.close(descriptor)
    with os.fdopen(descriptors[3]) as file:
        request = json.load(file)
    run(request, stand_in=sys.argv[2])


if __name__ == "__main__":
    main()
