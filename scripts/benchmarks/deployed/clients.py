"""A server in a process of its own, and clients that take little of the two cores from it."""

import asyncio
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Thread
from typing import Any, NamedTuple

from benchmarks.running import CORES, environment


class Reply(NamedTuple):
    status: int
    body: bytes
    seconds: float


@contextmanager
def server(run: Path, *options: str) -> Iterator[tuple[int, int]]:
    """Its port and its process id."""
    command = [sys.executable, "-m", "kglink", "serve", str(run), "--port", "0", *options]
    with subprocess.Popen(
        command, env=environment(threads=CORES), stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            for line in process.stderr or ():
                if found := re.search(r"serving at .*:(\d+)", line):
                    # A server whose messages nobody reads stops when the pipe is full.
                    Thread(target=sys.stderr.writelines, args=[process.stderr], daemon=True).start()
                    yield int(found[1]), process.pid
                    return
                print(line, end="", file=sys.stderr)
            sys.exit("the server did not start")
        finally:
            process.terminate()


def request(path: str, body: Any = None, headers: str = "content-type: application/json\r\n") -> bytes:
    content = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body).encode()
    start = f"{'GET' if body is None else 'POST'} {path} HTTP/1.1\r\nhost: localhost\r\n{headers}"
    return f"{start}content-length: {len(content)}\r\n\r\n".encode() + content


def send_all(port: int, requests: Iterable[bytes], clients: int) -> list[Reply]:
    """Each client keeps its connection, and sends its next request when it has the answer to its last."""
    waiting, replies = enumerate(requests), {}

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for number, sent in waiting:
            start = time.perf_counter()
            writer.write(sent)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(head.partition(b"content-length: ")[2].partition(b"\r")[0]))
            replies[number] = Reply(int(head[9:12]), body, time.perf_counter() - start)
        writer.close()

    async def everyone() -> None:
        await asyncio.gather(*(client() for _ in range(clients)))

    asyncio.run(everyone())
    return [replies[number] for number in range(len(replies))]
