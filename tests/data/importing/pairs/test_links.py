"""Real tables need no preprocessing."""

import numpy as np
import pyarrow as pa
import pytest

from kglink.data.graph import Graph
from kglink.errors import InputError

FILMS = """title,actor_1,actor_2,keywords,year
"Up | Down",Ann,Bob,air| sea ,1999
Solo,Ann,,,2001
Solo,Cy,,sea||,2002
"""


def test_a_wide_table_with_lists_and_repeated_rows(write, spelled):
    path = write("films.csv", FILMS)
    pair = {"head": "film", "file": path, "split": "none"}
    graph = Graph.from_tables(
        {"film": {"file": path, "duplicates": "first"}, "actor": {}, "word": {}},
        {
            "cast": pair | {"tail": "actor", "columns": {"head": "title", "tail": ["actor_1", "Actor_2"]}},
            "about": pair
            | {"tail": "word", "columns": {"head": "title", "tail": "keywords"}, "separator": "|"},
        },
    )
    cast = {("Up | Down", "Ann"), ("Up | Down", "Bob"), ("Solo", "Ann"), ("Solo", "Cy")}
    assert spelled(graph, "cast") == {(film, "cast", actor) for film, actor in cast}
    about = {("Up | Down", "air"), ("Up | Down", "sea"), ("Solo", "sea")}
    assert spelled(graph, "about") == {(film, "about", word) for film, word in about}
    films = graph.entities["film"]
    assert films.texts(films.columns) == ["1999", "2001"]
    warnings = "\n".join(graph.report()["warnings"])
    assert f"pairs.cast: blank cells in column 'actor_2': 2 ({path}, line 3; {path}, line 4)" in warnings
    assert "pairs.about: blank cells in column 'keywords': 3" in warnings
    assert "stands twice in the table: 1" in warnings


def test_a_forgotten_separator_is_pointed_out(graph_of):
    def hints(*arguments, **settings):
        triples = [("a", "r", "air|sea"), ("b|c", "r", "sea"), ("a", "r", "sea|sky")]
        warnings = graph_of(*arguments, train=triples, **settings).report()["warnings"]
        return [warning for warning in warnings if "look like lists" in warning]

    (hint,) = hints()
    assert "column 'tail'" in hint and '`separator: {tail: "|"}`' in hint
    assert not hints(separator="|")
    assert not hints(pa.table({"id": ["a", "b|c", "air|sea", "sea", "sea|sky"]}))


def test_lists_in_typed_cells_and_a_separator_for_one_side(graph_of, spelled):
    table = pa.table(
        {"head": ["a,b", "c", "d", "e"], "tail": [[1, 2], None, [], [3]], "weight": [1, 2, 3, 4]}
    )
    graph = graph_of(train=table, extras=["weight"], separator={"tail": ","})
    assert spelled(graph) == {("a,b", "links", "1"), ("a,b", "links", "2"), ("e", "links", "3")}
    assert graph.extras("links", "train")["weight"].tolist() == [1, 1, 4]
    assert len(spelled(graph_of(train=table, separator=","))) == 5


def test_where_selects_types_and_pairs_from_shared_files(write, spelled):
    nodes = write("nodes.tsv", "id\tkind\tlabel\n1\tGene\tTP53\n2\tDrug\tAspirin\n3\tGene\tBRCA1\n")
    edges = pa.table(
        {"head": [2, 2, 1], "relation": ["binds", "hurts", "near"], "tail": [1, 3, 3], "ok": [True] * 3}
    )
    where = {"relation": ["binds", "hurts"], "ok": True}
    graph = Graph.from_tables(
        {
            "gene": {"file": nodes, "where": {"Kind": "Gene"}},
            "drug": {"file": nodes, "where": {"kind": "Drug"}},
        },
        {"acts": {"head": "drug", "tail": "gene", "train": edges, "test": edges[2:], "where": where}},
    )
    assert graph.schema.entities == {"gene": 2, "drug": 1}
    assert graph.entities["gene"].columns == ["label"]
    assert spelled(graph, "acts") == {("2", "binds", "1"), ("2", "hurts", "3")}


def test_one_table_of_labelled_true_and_false_triples(graph_of, spelled):
    table = pa.table({"head": ["a", "b", "x"], "tail": ["b", "a", "a"], "label": [1, 0, 0]})
    graph = graph_of(train=table, where={"label": 1}, false_triples={"train": table, "where": {"label": 0}})
    assert spelled(graph) == {("a", "links", "b")}
    assert spelled(graph, false=True) == {("b", "links", "a")}
    assert "false triples with an id that is in no true one: 1" in str(graph.report())


def test_rows_without_ids_go_by_their_number(spelled, tiny_chunks):
    tiny_chunks()
    table = pa.table({"text": ["same"] * 120, "topic": [f"t{i}" for i in range(120)], "odd": [0, 1] * 60})
    columns, where = {"head": "row_number", "tail": "topic"}, {"odd": 1}
    graph = Graph.from_tables(
        {"post": {"file": table, "id": "row_number", "where": where}, "topic": {}},
        {"about": {"head": "post", "tail": "topic", "file": table, "columns": columns, "where": where}},
    )
    assert spelled(graph, "about") == {(str(i), "about", f"t{i}") for i in range(1, 120, 2)}
    assert graph.entities["post"].columns == ["text"]


@pytest.mark.parametrize("tail", ["left", "right"])
def test_a_join_equals_a_nested_loop(spelled, tiny_chunks, tail):
    tiny_chunks()
    random = np.random.default_rng(0)
    keys = {"left": [*random.integers(0, 9, 70).tolist(), None, None], "right": [*"0123456777x", "", None]}
    tables = {
        type: pa.table({"id": range(len(k)), "upc": k, "text": ["t"] * len(k)}) for type, k in keys.items()
    }
    graph = Graph.from_tables(
        tables, {"same": {"head": "left", "tail": tail, "join": {"head": "upc", "tail": "UPC"}}}
    )
    assert spelled(graph, "same") == {
        (str(i), "same", str(j))
        for i, a in enumerate(keys["left"])
        for j, b in enumerate(keys[tail])
        if a is not None and str(a) == str(b) and (tail == "right" or i != j)
    }
    assert len(graph.triples("same", "test")) > 0
    assert graph.entities["left"].columns == ["text"]
    assert "join.head: blank cells in column 'upc': 2" in str(graph.report())


@pytest.mark.parametrize("filler", ["N/A", "0000"])
def test_a_value_that_makes_most_links_of_a_join_is_reported(spelled, monkeypatch, filler):
    def graph(heads=6, tails=6, **join):
        keys = {"a": ["1", "2", *[filler] * heads], "b": ["1", "2", *[filler] * tails]}
        tables = {type: pa.table({"id": range(len(ean)), "ean": ean}) for type, ean in keys.items()}
        return Graph.from_tables(
            tables, {"p": {"head": "a", "tail": "b", "join": {"head": "ean", "tail": "ean"} | join}}
        )

    warning = graph().report()["warnings"][0]
    assert f"36 of the 38 matches come from {filler!r}" in warning and f'join.ignore=["{filler}"]' in warning
    assert spelled(graph(ignore=[filler]), "p") == {("0", "p", "0"), ("1", "p", "1")}
    assert "matches come from" not in str(graph(heads=50, tails=1).report())
    monkeypatch.setattr("kglink.data.importing.pairs.joins.MAX_LINKS", 40)
    with pytest.raises(InputError, match=r"42 of the 44 matches .* set 'pairs.p.join.ignore=\[\]'"):
        graph(heads=7)
    assert len(spelled(graph(heads=7, ignore=[]), "p")) == 44


@pytest.mark.parametrize(
    ("missing", "ids", "count"), [("add", ["b", "a", "x", "y"], 3), ("skip", ["b", "a"], 1)]
)
def test_missing_ids_are_added_or_skipped(graph_of, missing, ids, count):
    table = pa.table({"id": ["b", "a", None], "size": [1, 2, 3]})
    graph = graph_of(
        {"file": table, "missing": missing}, train=[("a", "r", "b"), ("y", "r", "a"), ("a", "r", "x")]
    )
    assert graph.entities["entity"].ids.to_pylist() == ids
    assert graph.entities["entity"].column("size").to_pylist() == [1, 2, None, None][: len(ids)]
    assert len(graph.triples("links", "train")) == count
    assert "missing from the table of 'entity': 2" in str(graph.report())
    assert "rows with a blank id: 1" in str(graph.report())


def test_a_held_out_file_needs_no_weight(graph_of):
    train = pa.table({"head": ["a"], "tail": ["b"], "weight": ["0,5"]})
    graph = graph_of(train=train, test=pa.table({"head": ["b"], "tail": ["a"]}), extras=["weight"])
    assert [graph.extras("links", split)["weight"].tolist() for split in ("train", "test")] == [[0.5], [1]]
    assert "the column 'weight' is not used" in str(graph_of(train=train).report())


@pytest.mark.parametrize(
    ("entity", "pair", "message"),
    [
        ({}, {"head": "entty"}, "pairs.links.head: no entity type 'entty'. Did you mean 'entity'"),
        ({}, {"head": None}, "pairs.links: `head` and `tail` must name"),
        ({}, {"train": None}, "pairs.links: give `file`, `train` or `join`"),
        ({}, {"train": "absent.csv"}, "absent.csv"),
        (
            {},
            {"train": pa.table({"head": [""], "tail": ["a"]})},
            "pairs.links: there are no triples\npairs.links: blank cells in column 'head': 1",
        ),
        (
            {"file": "few.csv"},
            {"train": None, "join": {"head": "id", "tail": "name"}},
            r"links.join: no cell of 'id' \(such as 'a', 'b'\) equals one of 'name' \(such as 'A', 'B'\)",
        ),
        ({}, {"file": "links.csv"}, "not both"),
        ({}, {"symetric": True}, "pairs.links.symetric: unknown key. Did you mean 'symmetric'"),
        ({}, {"symmetric": ["like"]}, "pairs.links.symmetric: no relation 'like'. Did you mean 'likes'"),
        ({}, {"columns": {"head": "head", "tail": "tale"}}, "links.csv: no column 'tale'"),
        ({}, {"where": {"relation": "like"}}, "pairs.links.where: no row .* Did you mean 'likes'"),
        ({}, {"extras": ["note"]}, "links.csv, line 3: 'oops' in column 'note' is not a number"),
        (
            {},
            {"extras": ["weight"]},
            "links.csv, line 2: '-1' in column 'weight' is not a number of at least 0",
        ),
        ({}, {"relations": ["likes"]}, r"relations that are not listed: 1 \(.*links.csv, line 3: 'hates'"),
        ({}, {"train": None, "join": {"head": "k", "tail": "k"}}, "entities.entity has no `file`"),
        ({"name": "title"}, {}, "entities.entity.name: needs a `file`"),
        ({"file": "few.csv", "id": "id"}, {}, r"links.csv, line 3: 'c'\). Set entities.entity.missing"),
        ({"file": "few.csv", "id": "name"}, {}, "entities.entity.id if .* the column 'name', such as 'A'"),
        ({"file": "few.csv", "id": "key"}, {}, "few.csv: no column 'key'"),
        ({"file": "twice.csv"}, {}, r"twice.csv, line 5: 'a'\). Set entities.entity.duplicates"),
    ],
)
def test_bad_input_is_named(graph_of, write, monkeypatch, tmp_path, entity, pair, message):
    monkeypatch.chdir(tmp_path)
    write("links.csv", "head,relation,tail,note,weight\na,likes,b,1,-1\nb,hates,c,oops,1\n")
    write("few.csv", "id,name\na,A\nb,B\n")
    write("twice.csv", "id,name\na,A\nb,B\nc,C\na,D\n")
    with pytest.raises(InputError, match=message):
        graph_of(entity, **{"train": "links.csv"} | pair)
