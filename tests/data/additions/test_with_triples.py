"""`Graph.with_triples`: further links, from Python rows and from tables."""

import pickle
import tracemalloc
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from kglink.data.graph import Graph
from kglink.data.values.times import spell_time
from kglink.errors import InputError

FILMS = "id,title,genres\n1,Heat,crime|drama\n2,Up,family\n3,Twins,comedy\n4,Twins,horror\n"
RATINGS = "userId,movieId,rating,day\nann,1,5,31/01/2020\nbob,2,4,03/02/2020\nbob,1,1,04/02/2020\n"
LATEST = "2020-02-04"


@pytest.fixture
def films(write):
    """Two pairs from one table of ratings, one from the table of films, and a plain one."""
    rated = {"head": "user", "tail": "film", "train": write("ratings.csv", RATINGS), "time": "day"}
    rated["columns"] = {"head": "userId", "tail": "movieId"}
    table = write("films.csv", FILMS)
    genres = {"train": table, "columns": {"head": "id", "tail": "genres"}, "separator": "|"}
    friends = write("friends.csv", "head,relation,tail\nann,knows,bob\nann,follows,bob\n")
    pairs = {
        "likes": rated | {"where": {"rating": {"min": 4}}},
        "hates": rated | {"where": {"rating": {"max": 2}}},
        "genre": {"head": "film", "tail": "genre", **genres},
        "social": {"head": "user", "tail": "user", "train": friends, "symmetric": ["knows"]},
    }
    return Graph.from_tables({"user": {}, "film": {"file": table, "name": "title"}, "genre": {}}, pairs)


def added(graph):
    """All added links, each as its ids and its time in one text."""
    found = []
    for name, pair in graph.schema.pairs.items():
        heads, tails = (graph.entities[type].ids.to_pylist() for type in (pair.head, pair.tail))
        triples, times = graph.added(name)
        assert triples.dtype == np.int32 and (times is None) == (pair.time is None)
        for row, (h, r, t) in enumerate(triples):
            when = [] if times is None else [spell_time(times[row], pair.time)]
            found.append(" ".join([heads[h], pair.relations[r], tails[t], *when]))
    return found


def test_links_and_entities_are_appended_and_the_old_graph_stays(films):
    described = films.describe()
    first = films.with_triples([("zoe", "likes", 2), ("zoe", "follows", "abe")])
    second = first.with_triples([{"head": "abe", "tail": "9", "time": "2019-05-06"}], "likes")
    assert added(second) == [f"zoe likes 2 {LATEST}", "abe likes 9 2019-05-06", "zoe follows abe"]
    assert second.entities["user"].ids.to_pylist() == ["ann", "bob", "zoe", "abe"]
    assert second.entities["film"].table.to_pylist()[4] == {"id": "9", "title": None, "genres": None}
    assert second.entities["user"].degree.tolist() == [*films.entities["user"].degree, 0, 0]
    assert second.entities["user"].slice(1, 2).degree.tolist() == [films.entities["user"].degree[1], 0]
    assert second.schema.entities["film"] == 5 and second.before_additions is films
    assert np.array_equal(second.triples("likes", "train"), films.triples("likes", "train"))
    assert (added(films), len(added(first)), films.describe()) == ([], 2, described)


@pytest.mark.parametrize(
    "text, links",
    [
        (
            "userId,movieId,rating,day\nzoe,1,4.5,01/03/2020\nzoe,2,3,01/03/2020\nzoe,3,1,\n",
            ["zoe likes 1 2020-03-01", "zoe hates 3 2020-03-01"],
        ),
        ("Export\n\nRATING;movie_id;user_id\r\n4,5;1;zoe\r\n", [f"zoe likes 1 {LATEST}"]),
        ("zoe,1,5,2020-05-01\n", ["zoe likes 1 2020-05-01"]),
        ("head,tail,rating\nzoe,1,5\nzoe,2,3\n", [f"zoe likes 1 {LATEST}"]),
        ("id,title,genres\n7,New,war|drama\n8,Bare,\n", ["7 genre war", "7 genre drama"]),
        ("head,relation,tail\nzoe,hates,Up\n2,genre,drama\n", [f"zoe hates 2 {LATEST}", "2 genre drama"]),
        ("zoe\tlikes\t1\t2021-01-01\nzoe\tknows\tann\t\n", ["zoe likes 1 2021-01-01", "zoe knows ann"]),
        ("2\tgenre\twar\n", ["2 genre war"]),
        ("pair,head,tail\nhates,zoe,1\n", [f"zoe hates 1 {LATEST}"]),
        ("head,relation,tail,label\nzoe,knows,ann,1\nzoe,knows,bob,0\n", ["zoe knows ann"]),
        (
            '{"head": "zoe", "relation": "likes", "tail": 1, "day": "2022-01-01"}\n',
            ["zoe likes 1 2022-01-01"],
        ),
        ("head,tail\n2,drama\n", ["2 genre drama"]),
        ("head,relation,tail\n", []),
        ("", []),
    ],
)
def test_a_file_is_read_like_the_pairs_own_table_or_as_a_plain_one(films, write, text, links):
    assert added(films.with_triples(write("new.txt", text))) == links


def test_typed_cells(films):
    noon = datetime(2021, 1, 1, 12, tzinfo=UTC)
    rows = [("a", None, np.int64(1), date(2021, 1, 1)), ("b", "likes", 1.0, noon), ("c", None, 1, pd.NaT)]
    expected = ["a likes 1 2021-01-01", "b likes 1 2021-01-01 12:00:00", "c likes 1 2021-01-01 12:00:00"]
    assert added(films.with_triples(rows, pair="likes")) == expected
    frame = pd.DataFrame({"userId": ["a"], "movieId": [1], "rating": [5.0], "day": [pd.Timestamp(noon)]})
    for source in (frame, frame.to_dict("records")):
        assert added(films.with_triples(source)) == ["a likes 1 2021-01-01 12:00:00"]


@pytest.mark.parametrize(
    "source, message",
    [
        ([("ann", "like", "1")], "row 1: no relation 'like'.*'likes'"),
        ([("ann", "1")], "row 1: name the relation or the pair.*'likes', 'hates'"),
        ([("ann", "bob")], "name the relation, as 'social' has several"),
        ([("ann", "likes", "Twins")], "'Twins' is the name of several"),
        ([("Heat", "likes", "ann")], "Swap the head and the tail"),
        ([("ann", "likes", "1"), ("ann", "likes", None)], "row 2: a triple needs a head and a tail"),
        ([("ann", "likes", "1", 2021)], "'2021' .* is a number, but the other times are dates"),
        ([("ann", "likes", "1"), "bob"], "row 2: expected"),
        ([{"pair": "genre", "head": "ann", "relation": "likes", "tail": "1"}], "no relation 'likes' in"),
        ([("1", "genre", "war|love")], "looks like a list"),
        ("userId,movieId\nzoe,1\n", "its columns fit several: 'likes', 'hates'"),
        ("a,b,c,d,e\n1,2,3,4,5\n", r"cannot tell the links .* \(userId, movieId, rating, day\)"),
    ],
)
def test_what_is_wrong_or_unclear_is_refused(films, write, source, message):
    with pytest.raises(InputError, match=message):
        films.with_triples(write("new.csv", source) if isinstance(source, str) else source)


@pytest.mark.parametrize(
    "text, relation, warning",
    [
        ("userId,movieId\nzoe,1\n", "likes", "that condition leaves no row out"),
        ("person,friend\nann,zoe\n", "knows", "If that line is a header"),
        ("head,tail\ndrama,1\n", "likes", "new entity of 'user' from an id of 'genre'"),
        ("head,tail,time\nann,zoe,5\n", "knows", "'time' is not used"),
    ],
)
def test_what_is_doubtful_gets_a_warning(films, write, capsys, text, relation, warning):
    films.with_triples(write("new.csv", text), relation)
    assert warning in capsys.readouterr().err


def test_a_table_without_a_header_follows_the_pairs_own(graph_of, write):
    graph = graph_of(train=write("events.txt", "1\t0\t2\t24\t-1\n2\t1\t3\t48\t-1\n"), time=4, repeats=True)
    assert added(graph.with_triples(write("new.txt", "3\t1\t4\t72\t-1\n"))) == ["3 1 4 72"]
    columns = {"head": 2, "tail": 1}
    graph = graph_of(train=write("cited.txt", "p1 p2\np2 p3\n"), columns=columns)
    assert added(graph.with_triples(write("new.txt", "p1 p4\n"))) == ["p4 links p1"]
    assert added(graph.with_triples([("p1", "p4")])) == ["p1 links p4"]


def test_rows_of_an_edges_file_go_to_the_pair_of_their_types(write):
    edges = write("edges.csv", "a,kind_a,b,kind_b\n1,drug,1,gene\n1,gene,2,gene\n")
    columns = {"head": "a", "tail": "b", "head_type": "kind_a", "tail_type": "kind_b"}
    graph = Graph.from_tables(edges={"train": edges, "columns": columns})
    grown = graph.with_triples(write("new.csv", "a,kind_a,b,kind_b\n2,drug,1,gene\n1,gene,3,gene\n"))
    assert added(grown) == ["2 drug_to_gene 1", "1 gene_to_gene 3"]
    with pytest.raises(InputError, match="head_type 'gene', tail_type 'drug' does not fit"):
        graph.with_triples(write("new.csv", "a,kind_a,b,kind_b\n1,gene,1,drug\n"))


def test_a_link_that_the_graph_has_is_not_added_again(films, graph_of):
    rows = [
        ("bob", "knows", "ann"),
        ("bob", "follows", "ann"),
        ("cy", "knows", "ann"),
        ("ann", "knows", "cy"),
    ]
    assert added(films.with_triples(rows).with_triples(rows)) == ["bob follows ann", "cy knows ann"]
    assert added(graph_of(train=[("a", "r", "b")], test=[("b", "r", "a")]).with_triples([("b", "a")]))
    table = pa.table({"head": ["a", "a"], "tail": ["b", "b"], "time": [1, 2]})
    rows = [("a", None, "b", time) for time in (2, 3, 1.5, 3)]
    events = graph_of(train=table, time="time", repeats=True).with_triples(rows).with_triples(rows)
    assert added(events) == ["a links b 3", "a links b 1.5"]


def test_added_links_are_saved_and_pickled(films, tmp_path):
    films.with_triples([("zoe", "likes", "1"), ("zoe", "knows", "ann")]).save(tmp_path / "graph")
    grown = Graph.open(tmp_path / "graph").with_triples([{"userId": "abe", "movieId": 2, "rating": 5}])
    grown.save(tmp_path / "graph")  # The graph in memory must survive this.
    grown = grown.with_triples([("cy", "knows", "abe")])
    grown.save(tmp_path / "other", columns={})
    expected = [f"zoe likes 1 {LATEST}", f"abe likes 2 {LATEST}", "zoe knows ann", "cy knows abe"]
    for graph in (grown, pickle.loads(pickle.dumps(grown)), Graph.open(tmp_path / "other")):
        assert added(graph) == expected
        assert graph.entities["user"].ids.to_pylist() == ["ann", "bob", "zoe", "abe", "cy"]


def test_added_links_change_the_fingerprint_but_not_what_is_cached(films):
    before = films.cached("key", lambda folder: None)
    grown = films.with_triples([("bob", "follows", "ann")])
    assert grown.fingerprint != films.fingerprint
    assert grown.cached("key", lambda folder: None) == before


def test_adding_copies_nothing_large(graph_of):
    count = 300_000
    graph = graph_of(train=pa.table({"head": np.arange(count), "tail": np.arange(count)[::-1]}))
    graph.with_triples([("warm", "up")])
    before = pa.total_allocated_bytes()
    tracemalloc.start()
    grown = graph.with_triples([(f"new{n}", count - 1 - n) for n in range(10)])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert added(grown)[0] == f"new0 links {count - 1}"
    assert peak + pa.total_allocated_bytes() - before < count
