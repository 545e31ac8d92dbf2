"""Stands in for `python SCRIPT ...` and `python -m MODULE ...`, which a `server.py` then runs.

The first argument is the folder of the servers' sockets. Streams, signals and the exit code are passed on.
"""

import json
import os
import signal
import socket
import sys

PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1)

folder, *arguments = sys.argv[1:]
if arguments[:1] == ["-u"]:  # The servers are unbuffered anyway.
    del arguments[0]
if not arguments or (arguments[0].startswith("-") and arguments[0] != "-m"):
    os.execv(sys.executable, [sys.executable, *sys.argv[2:]])
request = {"arguments": arguments, "folder": os.getcwd(), "environment": dict(os.environ)}  # noqa: PTH109
connection = socket.socket(socket.AF_UNIX)
connection.connect(f"{folder}/{int(os.environ.get('RANK', '0')) % 2}.socket")
reading, writing = os.pipe()
socket.send_fds(connection, [b"."], [0, 1, 2, reading])
os.close(reading)
with os.fdopen(writing, "w") as file:
    json.dump(request, file)
for number in PASSED_ON:
    signal.signal(number, lambda number, _: connection.send(bytes([number])))
code = int(connection.recv(16))
if code < 0:
    if -code != signal.SIGKILL:
        signal.signal(-code, signal.SIG_DFL)
    signal.raise_signal(-code)
sys.exit(code)
