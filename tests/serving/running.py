"""A real `kglink serve` on a free port of the loopback address."""

import re
import subprocess
import tempfile
import time
from pathlib import Path

import httpx

from tests.launch import environment, warm_python


def wait_for(condition, seconds=120):
    end = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < end, "waited in vain"
        time.sleep(0.02)
    return found


class Server:
    def __init__(self, run, *options, python=None, **variables):
        self.folder = tempfile.TemporaryDirectory()
        command = [python or warm_python(), "-m", "kglink", "serve", run, "--port", 0, *options]
        with Path(self.folder.name, "log").open("w") as log:
            self.process = subprocess.Popen([*map(str, command)], env=environment(**variables), stderr=log)

    def __enter__(self):
        found = wait_for(
            lambda: re.search(r"serving at \S+:(\d+)", self.log) or self.process.poll() is not None
        )
        assert found is not True, self.log
        self.port, self.url = int(found[1]), f"http://127.0.0.1:{found[1]}"
        self.client = httpx.Client(base_url=self.url, trust_env=False, timeout=120, limits=httpx.Limits())
        return self

    def __exit__(self, *_):
        self.client.close()
        self.process.terminate()
        self.process.wait(60)
        log = self.log
        self.folder.cleanup()
        assert "Traceback" not in log, log

    @property
    def log(self):
        return Path(self.folder.name, "log").read_text(encoding="utf-8")

    def post(self, path, **body):
        return answer_of(self.client.post(path, json=body))

    def get(self, path, **parameters):
        return answer_of(self.client.get(path, params=parameters))


def answer_of(response):
    assert response.status_code == 200, response.text
    return response.json()
