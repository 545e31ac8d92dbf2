import numpy as np
import pyarrow as pa
import pytest

from kglink.data.graph import Graph
from kglink.schema import SPLITS


@pytest.fixture
def write(tmp_path):
    """Write a text file under `tmp_path`, and return its path."""

    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    return write


@pytest.fixture
def spelled():
    """A pair's triples as a set of (head id, relation, tail id), from one split or from all."""

    def spelled(graph, name="links", split=None, false=False):
        pair = graph.schema.pairs[name]
        heads, tails = (graph.entities[type].ids.to_pylist() for type in (pair.head, pair.tail))
        read = graph.false_triples if false else graph.triples
        rows = np.concatenate([read(name, part) for part in ([split] if split else SPLITS)])
        return {(heads[h], pair.relations[r], tails[t]) for h, r, t in rows}

    return spelled


@pytest.fixture
def graph_of():
    """A graph of one type and the pair `links`, whose tables may be given as lists of triples."""

    def table(value):
        if isinstance(value, dict):
            return {key: table(item) for key, item in value.items()}
        if isinstance(value, list) and value and isinstance(value[0], tuple):
            return pa.table(dict(zip(["head", "relation", "tail"], zip(*value, strict=True), strict=True)))
        return value

    def graph_of(entity=None, strict=True, **settings):
        pair = {"head": "entity", "tail": "entity"} | table(settings)
        return Graph.from_tables({"entity": entity}, {"links": pair}, strict=strict)

    return graph_of


@pytest.fixture
def random_triples():
    def random_triples(seed, count=300, entities=40, relations=3):
        rows = np.random.default_rng(seed).integers(0, [entities, relations, entities], (count, 3))
        return [(f"e{h}", f"r{r}", f"e{t}") for h, r, t in rows]

    return random_triples


@pytest.fixture
def tiny_chunks(monkeypatch, tmp_path):
    """From this call on, imports take the paths of a graph that is far larger than memory."""

    def shrink():
        monkeypatch.setenv("KGLINK_CACHE", str(tmp_path / "tiny-chunks"))
        for module in ("importing.external_sort", "importing.pairs.joins", "checking.checks"):
            monkeypatch.setattr(f"kglink.data.{module}.CHUNK_ROWS", 32)
        monkeypatch.setattr("kglink.data.tables.readers.columnar.BATCH_ROWS", 50)

    return shrink
