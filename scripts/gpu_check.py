"""Check kglink on this machine's GPU, and measure it. It downloads nothing, and writes one JSON file.

python scripts/gpu_check.py [NAME ...] [--output gpu_check.json] [--minutes 7.5]

Without a GPU it runs on the CPU, small. docs/gpus.md explains the figures.
"""

import argparse
import json
import multiprocessing
import os
import pkgutil
import platform
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from importlib import metadata
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import psutil

ROOT = Path(__file__).resolve().parent.parent
LIBRARIES = ("torch", "accelerate", "transformers")


class Check(NamedTuple):
    """`function(folder, *arguments)` returns JSON values. `share` is its part of the time."""

    function: str
    share: float
    arguments: tuple[str, ...] = ()


# Each check leaves its spare time to the next, so the quick ones come first.
CHECKS = {
    "device": Check("gpu_checks.speed:device", 5),
    "products": Check("gpu_checks.speed:products", 1),
    "ranks": Check("gpu_checks.correctness:ranks", 1),
    "losses": Check("gpu_checks.correctness:losses", 4),
    "ranking": Check("gpu_checks.speed:ranking", 2),
    "ids": Check("gpu_checks.speed:ids", 5),
    "text": Check("gpu_checks.speed:text", 4),
    "fp32": Check("gpu_checks.correctness:tests", 5, ("fp32 and not launched",)),
    "bf16": Check("gpu_checks.correctness:tests", 5, ("bf16 and not launched",)),
    "fp16": Check("gpu_checks.correctness:tests", 5, ("fp16 and not launched",)),
    "nccl": Check("gpu_checks.correctness:tests", 8, ("launched",)),
}


class Worker:
    """A process that runs checks. After a failure it is replaced, as CUDA does not recover from an error."""

    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, other_end = context.Pipe()
        self.process = context.Process(target=serve, args=(other_end,))
        self.process.start()
        other_end.close()

    def run(self, check: Check, folder: Path, seconds: float) -> dict[str, Any]:
        deadline = time.monotonic() + seconds
        with suppress(EOFError, OSError):
            self.pipe.send((check.function, folder, *check.arguments))
            while self.process.is_alive():  # Its children may hold the pipe open after it has died.
                if self.pipe.poll(0.1):
                    return self.pipe.recv()
                if time.monotonic() > deadline:
                    return {"status": "failed", "error": f"no result in {seconds:.0f} s; raise --minutes"}
        self.process.join(5)
        return {"status": "failed", "error": f"its process ended with the code {self.process.exitcode}"}

    def end(self) -> None:
        children = psutil.Process(self.process.pid).children(True) if self.process.is_alive() else []
        self.process.kill()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        self.process.join()


def serve(pipe: Connection) -> None:
    while True:
        function, *arguments = pipe.recv()
        try:
            result = {"status": "passed"} | pkgutil.resolve_name(function)(*arguments)
            json.dumps(result, allow_nan=False)
        except Exception:
            result = {"status": "failed", "error": traceback.format_exc()}
        pipe.send(result)


def run_checks(checks: dict[str, Check], scratch: Path, output: Path, seconds: float) -> bool:
    """Whether none has failed. The file is written after each, so it is of use after Ctrl-C too."""
    versions = {"python": platform.python_version()} | {name: metadata.version(name) for name in LIBRARIES}
    results: dict[str, dict[str, Any]] = {name: {"status": "not run"} for name in checks}

    def write() -> None:
        output.write_text(json.dumps({"versions": versions, "checks": results}, indent=2), encoding="utf-8")

    write()
    deadline, shares, worker = time.monotonic(), sum(check.share for check in checks.values()), None
    try:
        for name, check in checks.items():
            (scratch / name).mkdir()
            began, deadline = time.monotonic(), deadline + seconds * check.share / shares
            worker = worker or Worker()
            result = worker.run(check, scratch / name, deadline - began)
            results[name] = result | {"seconds": round(time.monotonic() - began, 1)}
            write()
            print(f"{name}: {result['status']}", flush=True)
            if result["status"] == "failed":
                worker.end()
                worker = None
    finally:
        if worker:
            worker.end()
    return all(result["status"] != "failed" for result in results.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(CHECKS)}; default: all")
    parser.add_argument("--output", type=Path, default=Path("gpu_check.json"))
    parser.add_argument("--minutes", type=float, default=7.5, help="the most that all checks may take")
    options = parser.parse_args()
    if unknown := set(options.names) - set(CHECKS):
        parser.error(f"no check is named {unknown.pop()}")
    checks = {name: check for name, check in CHECKS.items() if name in (options.names or CHECKS)}
    sys.path.insert(1, str(ROOT))  # For the toy graph of the tests.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        os.environ.update(
            KGLINK_CACHE=f"{scratch}/cache", HF_HUB_OFFLINE="1", HF_HUB_DISABLE_PROGRESS_BARS="1"
        )
        passed = run_checks(checks, Path(scratch), options.output, 60 * options.minutes)
    print(f"wrote {options.output}")
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
