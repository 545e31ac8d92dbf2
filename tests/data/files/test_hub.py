"""Data sets on the Hub, of which a server on this machine plays the part."""

import json
import os
import subprocess
import sys
import threading
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

import pytest

from kglink import Graph
from kglink.errors import InputError

COMMIT = "c0" * 20
CARD = """---
configs:
- config_name: default
  data_files:
  - {split: train, path: "links/a*.csv"}
  - {split: validation, path: links/b.csv}
  - {split: test, path: links/c.csv}
---
"""
FILES = {
    "README.md": CARD,
    "links/a1.csv": "007,likes,7\n7,likes,NA\n",
    "links/a2.csv": "NA,likes,ash\nash,likes,007\n",
    "links/b.csv": "007,likes,NA\n",
    "links/c.csv": "7,likes,ash\n",
}
# The Hub's client reads its address on import, so this runs in a process of its own.
PROGRAM = """
import json, sys

def stay_here(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        raise SystemExit(f"asked for {arguments[0]}")

sys.addaudithook(stay_here)

from kglink.data.files.layouts import sources_of
from kglink.data.graph import Graph
from kglink.errors import InputError

config = sources_of("trees/links")
graph = Graph.from_tables(**config)
try:
    sources_of("trees/missing")
except InputError as error:
    sizes = [len(graph.triples("links", split)) for split in ("train", "valid", "test")]
    ids = sorted(graph.entities["entity"].ids.to_pylist())
    print(json.dumps([config["pairs"]["links"]["test"], sizes, ids, str(error)]))
"""


def entry(name):
    if name not in FILES:
        return {"type": "directory", "path": name, "oid": COMMIT}
    text = FILES[name].encode()
    return {"type": "file", "path": name, "size": len(text), "oid": sha1(text).hexdigest()}


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlparse(self.path)
        _, found, rest = unquote(url.path).partition("/datasets/trees/links")
        action, _, name = [*rest.strip("/").split("/", 2), "", ""][:3]
        if not found:
            self.send(404, "", {"X-Error-Code": "RepoNotFound"})
        elif action in ("", "revision"):
            siblings = [{"rfilename": name} for name in FILES]
            self.send(200, json.dumps({"id": "trees/links", "sha": COMMIT, "siblings": siblings}))
        elif action == "tree" and name in ("", "links"):
            is_deep = "recursive=true" in url.query.lower() and not name
            names = [path for path in ["links", *FILES] if is_deep or os.path.dirname(path) == name]  # noqa: PTH120
            self.send(200, json.dumps(list(map(entry, names))))
        elif action == "resolve" and name in FILES:
            self.send(200, FILES[name], {"ETag": entry(name)["oid"]})
        else:
            self.send(404, "", {"X-Error-Code": "EntryNotFound"})

    do_HEAD = do_GET

    def do_POST(self):
        asked = unquote(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.send(200, json.dumps([entry(name) for name in FILES if name in asked]))

    def send(self, status, body, headers=()):
        self.send_response(status)
        for header in {"Content-Length": len(body), "X-Repo-Commit": COMMIT, **dict(headers)}.items():
            self.send_header(*header)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def test_a_data_set_by_its_id(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {key: value for key, value in os.environ.items() if not key.startswith("HF_")} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "NO_PROXY": "*",
            "USE_TORCH": "0",
        }
        command = [sys.executable, "-c", PROGRAM]
        done = subprocess.run(
            command, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=120
        )
        server.shutdown()
    assert done.returncode == 0, done.stderr
    test, sizes, ids, refusal = json.loads(done.stdout)
    assert test == [f"hf://datasets/trees/links@{COMMIT}/links/c.csv"]
    assert (sizes, ids) == ([4, 1, 1], ["007", "7", "NA", "ash"])
    assert refusal.startswith("trees/missing: no such file or folder, and the Hugging Face Hub")


@pytest.mark.parametrize("path", ["here/missing", "missing/train.tsv", "missing", "a/b/c"])
def test_a_mistyped_path_is_not_looked_up(tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "here").mkdir()
    with pytest.raises(InputError, match=r"no such file or folder$"):
        Graph.from_path(path)
