import pytest

from kglink.data.graph import Graph
from kglink.data.other_graph import other_graph
from kglink.errors import InputError
from kglink.schema import SPLITS


def test_relations_keep_their_numbers_and_the_entities_are_the_folders(graph_of, write, spelled):
    graph = graph_of(train=[("a", r, "b") for r in "pqr"], symmetric=["r"], predict="tail")
    write("other/test.txt", "z\tq\tw\n")
    write("other/test_negatives.txt", "x\tq\tw\n")
    folder = write("other/train.txt", "y\tr\tx\nx\tq\tz\nx\tq\tz\n").parent
    other = other_graph(graph, folder)
    assert other.schema.pairs == graph.schema.pairs
    assert other.entities["entity"].ids.to_pylist() == ["w", "x", "y", "z"]
    assert [other.triples("links", split).tolist() for split in SPLITS] == [
        [[1, 1, 3], [2, 2, 1]],
        [],
        [[3, 1, 0]],
    ]
    assert other.entities["entity"].degree.tolist() == [0, 2, 1, 1]
    assert other.known("links", "tail", "train").contains(*other.triples("links", "train")[1:, ::-1].T)
    assert spelled(other, split="test", false=True) == {("x", "q", "w")}

    write("other/test.txt", "z\tq\tx\nz\tqq\tx\n")
    with pytest.raises(InputError, match=r"test\.txt, line 2: no relation 'qq'"):
        other_graph(graph, folder)


@pytest.mark.parametrize("name", ["movies.csv", "film.csv"])
def test_types_tables_and_times_follow_the_models_graph(write, tmp_path, spelled, name):
    header = "user,movie,stars,day\n"
    likes = {"head": "user", "tail": "film", "train": write("ratings.csv", header + "a,f1,5,2020-01-01\n")}
    likes |= {"columns": {"head": "user", "tail": "movie"}, "where": {"stars": {"min": 4}}, "time": "day"}
    films = {"file": write("movies.csv", "title,key\nOne,f1\n"), "id": "key", "name": "title"}
    follows = {"head": "user", "tail": "user", "train": write("follows.csv", "head,tail\na,b\n")}
    Graph.from_tables({"user": {}, "film": films}, {"likes": likes, "follows": follows}).save(tmp_path / "g")

    write(f"other/{name}", "key,title\ng2,Two\ng1,One\ng3,Three\n")
    write("other/train.csv", header + "x,g1,4,2021-01-01\nx,g3,1,2021-01-01\n")
    write("other/test.csv", "head,relation,tail,time\ny,likes,g2,2021-01-02\n")
    other = other_graph(Graph.open(tmp_path / "g"), tmp_path / "other")
    assert other.schema.entities == {"user": 2, "film": 3}
    assert other.entities["film"].column("title").to_pylist() == ["Two", "One", "Three"]
    assert spelled(other, "likes") == {("x", "likes", "g1"), ("y", "likes", "g2")}
    assert other.times("likes", "test") - other.times("likes", "train") == [1]
    assert (other.schema.pairs["likes"].cut, spelled(other, "follows")) == ("global", set())

    write("other/test.csv", "head,relation,tail\ny,likes,g2\n")
    with pytest.raises(InputError, match=r"likes: has times, but 1 link\(s\) in test have none"):
        other_graph(Graph.open(tmp_path / "g"), tmp_path / "other")


def test_a_folder_without_training_links_is_refused(graph_of, write):
    graph = graph_of(train=[("a", "r", "b")])
    with pytest.raises(InputError, match="no file named train"):
        other_graph(graph, write("other/test.txt", "x\tr\ty\n").parent)
    with pytest.raises(InputError, match=r"train\.txt: there are no triples"):
        other_graph(graph, write("other/train.txt", "").parent)
