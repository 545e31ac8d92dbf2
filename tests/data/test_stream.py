import gzip
import pickle

import pyarrow as pa
import pytest

from kglink.errors import InputError

IDS = pa.table({"id": [f"e{number}" for number in range(40)]})
SETTINGS = {"streaming": True, "relations": ["r2", "r0", "r1"]}


def read(stream, start=0):
    return [(f"e{h}", f"r{r}", f"e{t}") for triples, _ in stream.chunks(start) for h, r, t in triples]


def test_unequal_shards_have_one_order_and_one_cursor(graph_of, random_triples, write, tmp_path):
    triples = random_triples(0, 60)
    for shard, (start, stop) in enumerate([(0, 7), (7, 50), (50, 60)]):
        lines = [",".join([*triples[row], str(row)]) for row in range(start, stop)]
        write(f"part-{shard}.csv", "\n".join(["head,relation,tail,weight", *lines]))
    graph = graph_of(IDS, file=tmp_path / "part-*.csv", test=triples[:3], extras=["weight"], **SETTINGS)
    assert (len(graph.triples("links", "train")), len(graph.triples("links", "test"))) == (0, 3)
    assert graph.entities["entity"].degree.min() == 1

    stream = pickle.loads(pickle.dumps(graph)).stream("links")
    for start in (0, 3, 7, 59, 60, 99):
        assert read(stream, start) == triples[start:]
    assert [weight for _, extras in stream.chunks(5) for weight in extras["weight"]] == list(range(5, 60))

    before = graph.describe()["pairs.links.stream"]
    write("part-3.csv", "head,relation,tail,weight\ne1,r1,e2,1\n")
    grown = graph_of(IDS, file=tmp_path / "part-*.csv", extras=["weight"], **SETTINGS)
    assert grown.describe()["pairs.links.stream"] != before


def test_an_endless_dataset_is_read_only_as_far_as_needed(graph_of, tiny_chunks, monkeypatch):
    from datasets import IterableDataset

    def endless():
        while True:
            yield {"head": "e1", "tail": "e2"}

    tiny_chunks()
    monkeypatch.setattr("kglink.data.stream.FINGERPRINT_TRIPLES", 100)
    graph = graph_of(IDS, train=IterableDataset.from_generator(endless), streaming=True)
    assert "pairs.links.stream" in graph.describe()
    assert next(graph.stream("links").chunks(120))[0][0].tolist() == [1, 0, 2]


def test_a_text_file_is_read_only_as_far_as_needed(graph_of, tmp_path):
    rows = "head\trelation\ttail\n" + '"e1"\t"r0"\t"e2"\n' * 1_000_000
    path = tmp_path / "links.tsv.gz"
    path.write_bytes(gzip.compress(rows.encode(), 1)[:-12])  # The damage at its end shows any pass.
    graph = graph_of(IDS, train=path, **SETTINGS)
    assert "pairs.links.stream" in graph.describe()
    assert next(graph.stream("links").chunks())[0][0].tolist() == [1, 0, 2]


def test_unknown_ids_stop_a_stream_unless_they_are_to_be_skipped(graph_of, capsys):
    triples = [("e1", "r0", "e2"), ("e1", "r0", "who"), ("e3", "r1", "e4")]
    with pytest.raises(InputError, match="row 2: 'who'"):
        read(graph_of(IDS, train=triples, **SETTINGS).stream("links"))
    stream = graph_of({"file": IDS, "missing": "skip"}, train=triples, **SETTINGS).stream("links")
    assert read(stream, 1) == triples[2:]
    assert "row 2: 'who'" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"pairs\.links\.relations"):
        read(graph_of(IDS, train=triples[:1], streaming=True).stream("links"))


def test_a_stream_needs_entity_tables_and_cannot_be_split(graph_of):
    with pytest.raises(InputError, match=r"entities\.entity needs a `file`"):
        graph_of(train=[("e1", "r0", "e2")], **SETTINGS)
    with pytest.raises(InputError, match="a stream cannot be split"):
        graph_of(IDS, train=[("e1", "r0", "e2")], split={"test": 0.1}, **SETTINGS)
