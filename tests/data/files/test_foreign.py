import io
import pickle

import networkx
import numpy as np
import pytest

from kglink.data.tables import open_table
from kglink.errors import InputError

GRAPH = networkx.DiGraph([("a", "b", {}), ("b", "c", {"weight": 2, "kind": "x"})])


def saved(write):
    write(file := io.BytesIO())
    return file.getvalue()


FILES = {
    "GraphML": saved(lambda file: networkx.write_graphml(GRAPH, file)),
    "GEXF": saved(lambda file: networkx.write_gexf(GRAPH, file)),
    "GML": saved(lambda file: networkx.write_gml(GRAPH, file)),
    "an edge list of NetworkX": saved(lambda file: networkx.write_edgelist(GRAPH, file)),
    "NumPy": saved(lambda file: np.savez(file, edges=np.zeros((2, 3)))),
    "a pickle": pickle.dumps([("a", "b")]),
    "Matrix Market": b"%%MatrixMarket matrix coordinate pattern general\n2 2 1\n1 2\n",
    "a Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 12\n",
    "a web page": b"\n<!DOCTYPE html>\n<html>",
    "JSON-LD": b'{"@context": {}, "@id": "urn:a"}',
    "printed Python data": b"[('a', 'r', 'b'), ('b', 'r', 'c')]",
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_is_no_table_is_named(tmp_path, name):
    (path := tmp_path / "edges.tsv").write_bytes(FILES[name])
    with pytest.raises(InputError, match=f"this is {name}"):
        open_table(path)


@pytest.mark.parametrize("name", ["GraphML", "GEXF", "GML", "an edge list of NetworkX"])
def test_the_advice_gives_the_links(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "graph").write_bytes(FILES[name])
    with pytest.raises(InputError) as refusal:
        open_table(path)
    eval(str(refusal.value).split("`")[1], {"networkx": networkx, "path": path})
    (rows,) = open_table("edges.csv").batches()
    assert (rows["source"].to_pylist(), rows["target"].to_pylist()) == (["a", "b"], ["b", "c"])


@pytest.mark.parametrize("first", ["graph", "<b>", "['a', 'b']", "[1, 2]", "{x}", "version"])
def test_a_table_is_not_taken_for_one_of_them(tmp_path, first):
    (path := tmp_path / "train.pt").write_text(f"{first}\tr\tb\nb\tr\tc\n")
    assert next(open_table(path).batches())["1"].to_pylist() == [first, "b"]
