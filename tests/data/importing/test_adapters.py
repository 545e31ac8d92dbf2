"""PyKEEN is no dependency, so its stand-ins have the attributes that it documents."""

from types import SimpleNamespace

import pytest
import torch

from kglink.data.graph import Graph
from kglink.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")
LIKES = ("user", "likes", "film")


@pytest.fixture
def pyg():
    """Imported here, so that only the process which runs these tests waits for it."""
    import torch_geometric

    return torch_geometric


@pytest.fixture
def data(pyg):
    data = pyg.data.HeteroData()
    data["user"].num_nodes = 12
    data["film"].x, data["film"].title = torch.tensor([[1.0, 0], [3, 4]]), ["Up", "Solo"]
    data[LIKES].edge_index, data[LIKES].edge_weight = torch.tensor([[0, 11], [1, 0]]), torch.tensor([0.5, 2])
    data["user", "hates", "film"].edge_index = torch.tensor([[2], [1]])
    return data


def test_from_pyg(data):
    data["film", "rev_likes", "user"].edge_index = data[LIKES].edge_index.flip(0)
    data["film"].tags, data["film"].odd = [["air"], ["space", "war"]], [object(), 1]
    graph = Graph.from_pyg(data, split="none")
    assert graph.schema.entities == {"user": 12, "film": 2}
    assert list(graph.schema.pairs) == ["user_to_film"]
    assert graph.triples("user_to_film", "train").tolist() == [[0, 1, 1], [2, 0, 1], [11, 1, 0]]
    assert graph.extras("user_to_film", "train")["weight"].tolist() == [0.5, 1, 2]
    solo = {"id": "1", "x": [3, 4], "title": "Solo", "tags": ["space", "war"]}
    assert graph.entities["film"].table.to_pylist()[1] == solo


@pytest.mark.parametrize("layout", [None, torch.sparse_coo, torch.sparse_csr])
def test_other_forms_of_the_same_pyg_graph(pyg, data, layout):
    expected = Graph.from_pyg(data).describe()
    if layout is None:
        data[LIKES].edge_weight = data[LIKES].edge_weight[:, None]
    else:
        data = pyg.transforms.ToSparseTensor(layout=layout)(data)
        data["film"].x = data["film"].x.to_sparse(layout=layout)
    assert Graph.from_pyg(data).describe() == expected


def test_a_homogeneous_pyg_graph(pyg, data, spelled):
    edges = torch.tensor([[0, 1, 2], [1, 0, 0]])
    graph = Graph.from_pyg(pyg.data.Data(torch.eye(3), edges, edge_type=torch.tensor([0, 0, 1])))
    assert spelled(graph, "node_to_node") == {("0", "0", "1"), ("1", "0", "0"), ("2", "1", "0")}
    assert (graph.schema.pairs["node_to_node"].symmetric, graph.entities["node"].columns) == (("0",), ["x"])
    assert len(spelled(Graph.from_pyg(data.to_homogeneous(edge_attrs=[])), "node_to_node")) == 3


def test_undirected_pyg_edges_are_symmetric(data):
    data["user", "knows", "user"].edge_index = torch.tensor([[0, 1], [1, 0]])
    data["user", "follows", "user"].edge_index = torch.tensor([[0, 1, 2], [1, 0, 0]])
    assert Graph.from_pyg(data).schema.pairs["user_to_user"].symmetric == ("knows",)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("edge_index", torch.zeros(3, 2, dtype=int), r"must be \[2, edges\], but is \[3, 2\]. Transpose it"),
        ("edge_index", None, "has no `edge_index`"),
        ("edge_weight", torch.ones(2, 3), "one value for each of 2 edges"),
    ],
)
def test_what_pyg_holds_wrongly_is_named(data, name, value, message):
    data[LIKES][name] = value
    with pytest.raises(InputError, match=message):
        Graph.from_pyg(data)


def test_from_pykeen(spelled):
    def factory(triples, entities):
        return SimpleNamespace(
            mapped_triples=torch.tensor(triples), entity_to_id=entities, relation_to_id={"r": 0}
        )

    train = factory([[0, 0, 1]], {"a": 1, "b": 0, "lonely": 2})
    graph = Graph.from_pykeen(train, test=factory([[0, 0, 1]], {"a": 0, "new": 1}))
    assert graph.entities["entity"].ids.to_pylist() == ["b", "a", "lonely", "new"]
    assert (spelled(graph, split="train"), spelled(graph, split="test")) == (
        {("b", "r", "a")},
        {("a", "r", "new")},
    )

    bare = SimpleNamespace(mapped_triples=torch.tensor([[10, 0, 2]]), num_entities=11, num_relations=1)
    assert Graph.from_pykeen(bare).triples("links", "train").tolist() == [[10, 0, 2]]
