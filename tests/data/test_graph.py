import json
import os
import pickle
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kglink.data.graph import Graph
from kglink.data.importing.sources import EntitySource, PairSource
from kglink.errors import InputError
from kglink.schema import SPLITS

SHARED = Path(__file__).parents[3] / "shared" / "data"


def tsv(triples):
    return "".join("\t".join(triple) + "\n" for triple in triples)


@pytest.fixture
def papers(write, tmp_path):
    """The arguments of a small graph of two types."""
    write("data/papers.csv", "key,title,year,notes\np2,Second,2002,x\np1,First,2001,y\np3,Third,,z\n")
    write("data/wrote.csv", "who,what,score,place\nbo,p1,0.5,1\nal,p2,2,2\nal,p1,1,3\nal,p2,9,9\n")
    wrote = {
        "head": "author",
        "tail": "paper",
        "train": "wrote.csv",
        "columns": {"head": "who", "tail": "what"},
    }
    return {
        "entities": {"paper": {"file": "papers.csv", "name": "title"}, "author": {}},
        "pairs": {"wrote": wrote | {"extras": {"weight": "score", "place": "place"}}},
        "data_dir": tmp_path / "data",
    }


def test_entities_follow_their_table_or_else_are_sorted(papers):
    graph = Graph.from_tables(**papers)
    assert graph.schema.entities == {"paper": 3, "author": 2}
    assert graph.schema.pairs["wrote"].relations == ("wrote",)
    assert graph.entities["paper"].ids.to_pylist() == ["p2", "p1", "p3"]
    assert graph.entities["author"].ids.to_pylist() == ["al", "bo"]
    assert graph.entities["author"].texts(graph.entities["author"].columns) == ["al", "bo"]
    assert graph.entities["paper"].degree.tolist() == [1, 2, 0]
    triples = graph.triples("wrote", "train")
    assert triples.tolist() == [[0, 0, 0], [0, 0, 1], [1, 0, 1]]
    assert triples.dtype == np.int32 and not triples.flags.writeable
    assert graph.triples("wrote", "test").shape == graph.false_triples("wrote", "test").shape == (0, 3)
    extras = graph.extras("wrote", "train")
    assert (extras["weight"].tolist(), extras["weight"].dtype) == ([2, 1, 0.5], np.float32)
    assert (extras["place"].tolist(), extras["place"].dtype) == ([2, 3, 1], np.int64)
    assert graph.stream("wrote") is None


@pytest.mark.parametrize("seed", range(3))
def test_importing_in_chunks_equals_a_plain_import(graph_of, random_triples, spelled, tiny_chunks, seed):
    triples = random_triples(seed, 500, entities=25)
    table = pd.DataFrame(triples, columns=["head", "relation", "tail"]).assign(row=range(500))
    settings = {
        "file": table,
        "extras": ["row"],
        "symmetric": ["r2"],
        "false_triples": random_triples(9, 80, 25),
    }
    whole = graph_of(**settings)
    tiny_chunks()
    graph = graph_of(**settings)
    assert graph.folder != whole.folder
    assert (graph.describe(), graph.report()) == (whole.describe(), whole.report())
    for path in whole.folder.rglob("*.npy"):
        assert path.read_bytes() == (graph.folder / path.relative_to(whole.folder)).read_bytes()

    assert spelled(graph) == set(triples)
    ids = graph.entities["entity"].ids.to_pylist()
    for split in SPLITS:
        rows = graph.triples("links", split).tolist()
        assert rows == sorted(rows)
        firsts = [triples.index((ids[h], f"r{r}", ids[t])) for h, r, t in rows]
        assert graph.extras("links", split)["row"].tolist() == firsts
    degree = Counter(graph.triples("links", "train")[:, [0, 2]].ravel().tolist())
    assert graph.entities["entity"].degree.tolist() == [degree[number] for number in range(25)]


def test_any_form_of_a_table_gives_the_same_graph(graph_of, write, tmp_path):
    from datasets import Dataset

    rows = np.random.default_rng(0).integers(0, [30, 3, 30], (100, 3))
    frame = pd.DataFrame(rows, columns=["head", "relation", "tail"])
    pq.write_table(pa.Table.from_pandas(frame), tmp_path / "links.parquet")
    shuffled = frame.sample(frac=1, random_state=0)
    forms = [
        tmp_path / "links.parquet",
        write("links.tsv", shuffled.to_csv(sep="\t", header=False, index=False)),
        write("links.csv", shuffled[["tail", "head", "relation"]].to_csv(index=False)),
        write("links.jsonl", frame.to_json(orient="records", lines=True)),
        [write("a.csv", frame[:40].to_csv(index=False)), write("b.csv", frame[40:].to_csv(index=False))],
        Dataset.from_pandas(frame),
    ]
    expected = graph_of(file=frame).describe()
    assert [graph_of(file=form).describe() for form in forms] == [expected] * len(forms)


def test_the_files_of_an_entity_table_may_differ_in_types(graph_of, write, tmp_path):
    first = pd.DataFrame({"id": [1, 2], "kind": pd.Categorical(["a", "b"]), "size": [1, 2]})
    second = pd.DataFrame({"id": [3], "kind": pd.Categorical(["c"]), "size": [2.5]})
    first.to_parquet(tmp_path / "1.parquet")
    second.to_parquet(tmp_path / "2.parquet")
    files = [tmp_path / "1.parquet", tmp_path / "2.parquet", write("3.csv", "id,kind,size\n4,d,big\n")]
    for count, sizes in [(2, [1, 2, 2.5]), (3, ["1", "2", "2.5", "big"])]:
        entities = graph_of(files[:count], train=[("1", "r", "3")]).entities["entity"]
        assert entities.column("size").to_pylist() == sizes
        assert entities.column("kind").to_pylist() == [*"abcd"][: count + 1]


def test_ids_that_look_like_other_things_stay_as_they_are(write, tmp_path):
    ids = ["nan", "NA", "null", "None", "007", "7", "7.0", "1e3", "true", "Zoë", "東京", 'say "hi']
    graph = Graph.from_path(write("odd.tsv", tsv((id, "NA", "hub") for id in ids)))
    graph.save(tmp_path / "saved")
    for found in (graph, Graph.open(tmp_path / "saved")):
        assert found.entities["entity"].ids.to_pylist() == sorted([*ids, "hub"])
        assert found.schema.pairs["links"].relations == ("NA",)


def test_a_warm_open_is_light_and_the_locale_does_not_matter(write, tmp_path):
    path = write("links.tsv", "Zoë\tkennt\t東京\n東京\tkennt\tÅsa\nÅsa\tgrüßt\tZoë\n")
    code = (
        "import sys; from kglink.data.graph import Graph; graph = Graph.from_path(sys.argv[1]);"
        "print(graph.fingerprint, {'datasets', 'torch'} & set(sys.modules))"
    )
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    expected = Graph.from_path(path).fingerprint
    output = subprocess.check_output([sys.executable, "-c", code, path], env=env, text=True)
    assert output.split() == [expected, "set()"]


def test_the_store_is_rebuilt_when_a_file_or_setting_changes(papers, write, tmp_path):
    def changes(graph):
        return {key for key, value in graph.describe().items() if first.describe().get(key) != value}

    first = Graph.from_tables(**papers)
    built = (first.folder / "graph.json").stat().st_mtime_ns
    assert (Graph.from_tables(**papers).folder / "graph.json").stat().st_mtime_ns == built
    moved = Graph.from_tables(
        **papers | {"data_dir": shutil.copytree(papers["data_dir"], tmp_path / "moved")}
    )
    assert moved.fingerprint == first.fingerprint

    write("data/papers.csv", "key,title,year,notes\np2,Secund,2002,x\np1,First,2001,y\np3,Third,,z\n")
    assert changes(Graph.from_tables(**papers)) == {"entities.paper.columns.title"}
    papers["pairs"]["wrote"]["predict"] = "tail"
    assert changes(Graph.from_tables(**papers)) == {"entities.paper.columns.title", "pairs.wrote.predict"}
    assert json.loads(json.dumps(first.describe())) == first.describe()


def test_a_store_of_an_earlier_reading_is_not_used(papers, monkeypatch):
    now = Graph.from_tables(**papers)
    monkeypatch.setattr("kglink.data.graph.IMPORT_VERSION", 1)
    earlier = Graph.from_tables(**papers)
    assert earlier.folder != now.folder and earlier.fingerprint == now.fingerprint


def test_a_damaged_store_is_built_again(papers):
    folder = Graph.from_tables(**papers).folder
    (folder / "pairs/0/train.npy").write_bytes(b"")
    assert len(Graph.from_tables(**papers).triples("wrote", "train")) == 3


def test_the_fields_of_subclasses_are_ignored():
    class Type(EntitySource):
        encoders: object = None

    class Pair(PairSource):
        decoder: object = None

    def graph(**foreign):
        pair = Pair(head="a", tail="a", file=pa.table({"head": [1], "tail": [2]}), decoder=foreign)
        return Graph.from_tables({"a": Type(encoders=foreign)}, {"p": pair})

    assert graph(kind="dot").folder == graph(kind=object()).folder


def test_names_are_never_file_names(tmp_path, monkeypatch):
    monkeypatch.setenv("KGLINK_CACHE", str(tmp_path))
    table = pa.table({"head": ["a"], "tail": ["b"], "../x": [1]})
    pair = {"head": "../up", "tail": "a/b", "train": table, "extras": ["../x"]}
    graph = Graph.from_tables({}, {"../../p": pair})
    assert graph.extras("../../p", "train")["../x"].tolist() == [1]
    assert {path.parent.name for path in tmp_path.rglob("*.npy")} == {"0", "1"}


def test_a_pickle_is_small_and_opens_the_same_graph(graph_of, random_triples):
    graph = graph_of(file=random_triples(0, 2000))
    triples = graph.triples("links", "train")
    assert len(pickle.dumps(graph)) < 1000
    assert np.array_equal(pickle.loads(pickle.dumps(graph)).triples("links", "train"), triples)


def test_cached_builds_once_for_a_graph_and_key(graph_of, random_triples):
    calls = []
    graph, other = graph_of(file=random_triples(0)), graph_of(file=random_triples(1))
    folders = [
        g.cached(key, calls.append) for g, key in [(graph, "a"), (graph, "a"), (graph, ["a/b"]), (other, "a")]
    ]
    assert len(calls) == len(set(folders)) == 3
    assert not folders[0].is_relative_to(graph.folder)


def test_a_saved_graph_stands_alone(papers, tmp_path):
    graph = Graph.from_tables(**papers)
    graph.save(tmp_path / "saved", {"paper": ["YEAR"]})
    triples = graph.triples("wrote", "train").tolist()
    shutil.rmtree(graph.folder)
    shutil.rmtree(papers["data_dir"])

    saved = Graph.open((tmp_path / "saved").rename(tmp_path / "elsewhere"))
    saved.save(saved.folder)
    saved = Graph.open(saved.folder)
    assert saved.schema == graph.schema
    assert saved.entities["paper"].table.column_names == ["key", "title", "year"]
    assert saved.entities["paper"].degree.tolist() == [1, 2, 0]
    assert saved.triples("wrote", "train").tolist() == triples
    assert saved.known("wrote", "head", "all").of(np.array([1]), np.array([0]))[1].tolist() == [0, 1]
    files = [path for path in saved.folder.rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".json", ".npy", ".arrow"}
    assert not any(str(tmp_path).encode() in path.read_bytes() for path in files)


def test_a_kill_while_a_graph_is_saved_again_leaves_a_whole_one(papers, tmp_path, monkeypatch):
    graph, rename = Graph.from_tables(**papers), Path.rename
    graph.save(tmp_path / "saved")

    def rename_until_killed(path, target):
        if path.name == "saved.partial":
            raise KeyboardInterrupt
        rename(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", rename_until_killed)
        graph.save(tmp_path / "saved")
    assert Graph.open(tmp_path / "saved").fingerprint == graph.fingerprint


def test_saving_and_opening_refuse_the_wrong_folder(papers, tmp_path):
    graph = Graph.from_tables(**papers)
    with pytest.raises(InputError, match="holds other files"):
        graph.save(papers["data_dir"])
    with pytest.raises(InputError, match="not a stored graph"):
        Graph.open(papers["data_dir"])
    graph.save(tmp_path / "saved")
    (tmp_path / "saved/graph.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="format_version 99 is newer"):
        Graph.open(tmp_path / "saved")


def test_new_entities_come_after_the_old_ones(papers, write, tmp_path):
    old = Graph.from_tables(**papers)
    graph = old.with_entities("paper", write("new.csv", "Title,key\nFourth,p4\n"))
    graph = graph.with_entities("paper", pd.DataFrame({"id": [5], "title": ["Fifth"], "year": [2005]}))
    graph.save(tmp_path / "saved")
    assert old.schema.entities["paper"] == 3
    assert graph.fingerprint != old.fingerprint
    for found in (graph, pickle.loads(pickle.dumps(graph)), Graph.open(tmp_path / "saved")):
        entities = found.entities["paper"]
        assert found.schema.entities["paper"] == 5
        assert entities.texts(["key", "title", "year"])[3:] == ["p4 Fourth", "5 Fifth 2005"]
        assert entities.degree.tolist() == [1, 2, 0, 0, 0]
        rows, columns = found.known("wrote", "tail", "all").among(np.array([0]), np.array([0]), np.arange(5))
        assert (rows.tolist(), columns.tolist()) == ([0, 0], [0, 1])


def test_new_entities_fit_the_old_columns(graph_of):
    table = pa.table({"size": [1, 2], "vector": [[1.0], [2.0]]})
    graph = graph_of({"file": table, "id": "row_number"}, train=[("0", "r", "1")])
    grown = graph.with_entities("entity", pa.table({"size": ["$3"], "vector": [[3]]})).entities["entity"]
    assert grown.table.to_pydict() == {
        "row_number": ["0", "1", "2"],
        "size": ["1", "2", "$3"],
        "vector": [[1.0], [2.0], [3.0]],
    }
    with pytest.raises(InputError, match=r"column 'vector' holds list.* and string"):
        graph.with_entities("entity", pa.table({"size": [3], "vector": ["x"]}))


@pytest.mark.parametrize(
    ("type", "columns", "message"),
    [
        ("paper", {"key": ["p9", "p1"], "title": ["a", "b"]}, "'p1' is already an entity"),
        ("paper", {"key": ["p9", "p9"], "title": ["a", "b"]}, "stands twice"),
        ("paper", {"key": ["p9"], "other": ["a"]}, "none of the columns"),
        ("papers", {"key": ["p9"]}, "Did you mean 'paper'"),
    ],
)
def test_wrong_new_entities_are_refused(papers, type, columns, message):
    with pytest.raises(InputError, match=message):
        Graph.from_tables(**papers).with_entities(type, pa.table(columns))


def test_a_folder_needs_no_config(write, spelled, tmp_path):
    write("g[1]/train.txt", "a\tr\tb\nb\tr\tc\n")
    write("g[1]/dev.txt", "a\tr\tc\n")
    write("g[1]/test.txt", "d\ts\ta\n")
    write("g[1]/test_negatives.txt", "d\ts\tb\n")
    graph = Graph.from_path(tmp_path / "g[1]")
    assert graph.report()["pairs"] == {"links": {"relations": 2, "train": 2, "valid": 1, "test": 1}}
    assert spelled(graph, split="test", false=True) == {("d", "s", "b")}

    write("g[1]/train.csv", "a,r,b\n")
    write("notes.txt", "")
    for path, message in [
        ("g[1]", "train.csv and train.txt"),
        (".", "no file named train"),
        ("x", "no such"),
    ]:
        with pytest.raises(InputError, match=message):
            Graph.from_path(tmp_path / path)


@pytest.mark.skipif(not SHARED.exists(), reason="needs the public data sets")
def test_wn18rr_has_its_published_counts():
    report = Graph.from_path(SHARED / "wn18rr").report()
    assert report["entities"] == {"entity": 40_943}
    assert report["pairs"] == {"links": {"relations": 11, "train": 86_835, "valid": 3_034, "test": 3_134}}
    assert "test triples with an entity that has no training triple: 210 " in str(report["warnings"])


def test_the_old_columns_mark_the_header_of_a_single_new_entity(graph_of, write, capsys):
    films = pa.table({"film": ["Up", "Solo"], "genre": ["air", "space"], "budget": ["$1", "$2"]})
    graph = graph_of(films, train=[("Up", "like", "Solo")])
    grown = graph.with_entities("entity", write("new.csv", "Budget,Film,genre,remark\n$3,Jaws,sea,\n"))
    assert grown.entities["entity"].table.to_pylist()[2:] == [
        {"film": "Jaws", "genre": "sea", "budget": "$3"}
    ]
    assert not capsys.readouterr().err


def test_a_bare_list_of_new_ids_keeps_its_first_line(graph_of, write):
    grown = graph_of(train=[("a", "like", "b")]).with_entities("entity", write("new.txt", "sea\nsky\n"))
    assert grown.entities["entity"].ids.to_pylist() == ["a", "b", "sea", "sky"]


def test_a_graph_shows_its_counts(graph_of):
    shown = "Graph(entities={'entity': 2}, pairs={'links': {'train': 1, 'valid': 0, 'test': 0}})"
    assert repr(graph_of(train=[("a", "like", "b")])) == shown


def test_a_config_or_a_list_of_rows_is_told_from_a_table(write):
    with pytest.raises(InputError, match=r"is a config\. Pass its"):
        Graph.from_path(write("config.yaml", "entities: {}\npairs: {}\n"))
    with pytest.raises(InputError, match="Put rows in a DataFrame"):
        Graph.from_tables(pairs={"p": {"head": "a", "tail": "a", "train": [("x", "y")]}})
