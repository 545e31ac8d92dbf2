"""scripts/download.py, against a server on loopback."""

import hashlib
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from scripts import download


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Made-up files in the places of CoDEx-S's, with their checksums. Returns them by name."""
    files, lines = {}, []
    for name, source in download.SOURCES["codex-s"].items():
        files[name] = path = tmp_path / "served" / source
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{name}\tr\tb\n" * 20_000)
        lines.append(f"{hashlib.sha256(path.read_bytes()).hexdigest()}  codex-s/{name}\n")
    (tmp_path / "checksums").write_text("".join(lines))
    monkeypatch.setattr(download, "CHECKSUMS", tmp_path / "checksums")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        options = ["--into", str(tmp_path / "data"), "--host", f"http://127.0.0.1:{server.server_port}"]
        monkeypatch.setattr(sys, "argv", ["download.py", "codex-s", *options])
        yield files
        server.shutdown()


def test_files_arrive_whole_and_are_fetched_once(served, tmp_path, capsys):
    download.main()
    found = {path.name: path.read_bytes() for path in (tmp_path / "data" / "codex-s").iterdir()}
    assert found == {name: path.read_bytes() for name, path in served.items()}
    output = capsys.readouterr()
    assert output.out == f"{tmp_path / 'data' / 'codex-s'}\n" and "100%" in output.err
    download.main()
    assert "GET" in output.err and "GET" not in capsys.readouterr().err


@pytest.mark.parametrize(
    "fault, message", [("changed", "valid.txt has the SHA-256"), ("gone", "valid.txt .* 404")]
)
def test_a_wrong_or_missing_file_is_named_and_leaves_nothing_behind(served, tmp_path, fault, message):
    served["valid.tsv"].write_text("other") if fault == "changed" else served["valid.tsv"].unlink()
    with pytest.raises(SystemExit, match=message):
        download.main()
    assert [path.name for path in (tmp_path / "data" / "codex-s").iterdir()] == ["train.tsv"]


def test_a_users_own_file_is_kept(served, tmp_path):
    (own := tmp_path / "data" / "codex-s" / "train.tsv").parent.mkdir(parents=True)
    own.write_text("mine")
    with pytest.raises(SystemExit, match=r"train\.tsv is not the published file"):
        download.main()
    assert own.read_text() == "mine"


def test_every_file_has_a_checksum(tmp_path):
    found = [each.sha256 for name in download.SOURCES for each in download.downloads(name, tmp_path, "")]
    assert len(set(found)) == 17 and {len(checksum) for checksum in found} == {64}
