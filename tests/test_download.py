"""scripts/download.py, against a server on loopback."""

import hashlib
import pickle
import sys
import threading
from collections import defaultdict
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from scipy.sparse import csr_matrix

from tests.launch import ROOT

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(ROOT / "scripts")
    import download
    import download_cora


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
    assert len(set(found)) == 57 and {len(checksum) for checksum in found} == {64}


def test_the_test_file_of_another_graph_is_its_valid_and_test_files_joined(served, tmp_path):
    for split, text in (("valid", "a\tr\tb"), ("test", "c\tr\td\n")):
        (path := tmp_path / "served" / download.GRAIL / "nell_v2_ind" / f"{split}.txt").parent.mkdir(
            parents=True, exist_ok=True
        )
        path.write_text(text)
    expected = b"a\tr\tb\nc\tr\td\n"
    with pytest.MonkeyPatch.context() as patch:
        file = "nell_v2_ind/test.txt"
        patch.setitem(download.SOURCES, "inductive", {file: download.SOURCES["inductive"][file]})
        download.CHECKSUMS.write_text(f"{hashlib.sha256(expected).hexdigest()}  inductive/{file}\n")
        sys.argv[1] = "inductive"
        download.main()
    assert (tmp_path / "data" / "inductive" / file).read_bytes() == expected


def test_coras_papers_are_put_in_order():
    first, others = (pickle.dumps(csr_matrix(rows), 2) for rows in ([[1, 0, 1]], [[0, 1, 0], [0, 1, 1]]))
    assert download_cora.papers(first, others, b"2\n1\n") == b"id\twords\np0\tw0|w2\np1\tw1|w2\np2\tw1\n"


def test_coras_links_are_divided_and_its_false_pairs_are_false():
    cited = defaultdict(list, {n: [(n + step) % 20 for step in (-1, 0, 1, 1, 2, 3)] for n in range(20)})
    tables = {
        name: download_cora.links(name, pickle.dumps(cited, 2)).decode().splitlines()[1:]
        for name in download.SPLITS
    }
    assert list(map(len, tables.values())) == [51, 3, 6, 3, 6]
    true = {f"p{min(a, b)}\tp{max(a, b)}" for a in cited for b in cited[a] if a != b}
    assert {*tables["train"], *tables["valid"], *tables["test"]} == true
    assert len({*tables["valid_negatives"], *tables["test_negatives"]} - true) == 9


def test_a_pickle_that_is_not_plain_data_is_refused():
    with pytest.raises(ValueError, match="not plain data"):
        download_cora.links("train", pickle.dumps(print, 2))
