"""The stand-ins have the attributes that PyG and PyKEEN document, as neither is a dependency."""

from types import SimpleNamespace

import numpy as np

from kglink.data.graph import Graph


class Tensor:
    def __init__(self, values):
        self.values = np.array(values)

    def detach(self):
        return self

    cpu = float = detach

    def is_floating_point(self):
        return self.values.dtype.kind == "f"

    def numpy(self):
        return self.values


class Nodes(dict):
    @property
    def num_nodes(self):
        return self.get("num_nodes") or len(self["x"].values)


class HeteroData(dict):
    @property
    def node_types(self):
        return [key for key in self if isinstance(key, str)]

    @property
    def edge_types(self):
        return [key for key in self if isinstance(key, tuple)]


def test_from_pyg():
    data = HeteroData(
        user=Nodes(num_nodes=12), film=Nodes(x=Tensor([[1.0, 2], [3, 4]]), title=["Up", "Solo"])
    )
    data["user", "likes", "film"] = {"edge_index": Tensor([[0, 11], [1, 0]]), "edge_weight": Tensor([0.5, 2])}
    data["user", "hates", "film"] = {"edge_index": Tensor([[2], [1]])}
    data["film", "rev_likes", "user"] = {"edge_index": Tensor([[1, 0], [0, 11]])}
    graph = Graph.from_pyg(data, split="none")
    assert graph.schema.entities == {"user": 12, "film": 2}
    assert list(graph.schema.pairs) == ["user_to_film"]
    assert graph.triples("user_to_film", "train").tolist() == [[0, 1, 1], [2, 0, 1], [11, 1, 0]]
    assert graph.extras("user_to_film", "train")["weight"].tolist() == [0.5, 1, 2]
    assert graph.entities["film"].table.to_pylist()[1] == {"id": "1", "x": [3, 4], "title": "Solo"}


def test_undirected_pyg_edges_are_symmetric():
    data = HeteroData(user=Nodes(num_nodes=3))
    data["user", "knows", "user"] = {"edge_index": Tensor([[0, 1], [1, 0]])}
    data["user", "follows", "user"] = {"edge_index": Tensor([[0, 1, 2], [1, 0, 0]])}
    assert Graph.from_pyg(data).schema.pairs["user_to_user"].symmetric == ("knows",)


def test_from_pykeen(spelled):
    def factory(triples, entities):
        return SimpleNamespace(mapped_triples=Tensor(triples), entity_to_id=entities, relation_to_id={"r": 0})

    train = factory([[0, 0, 1]], {"a": 1, "b": 0, "lonely": 2})
    graph = Graph.from_pykeen(train, test=factory([[0, 0, 1]], {"a": 0, "new": 1}))
    assert graph.entities["entity"].ids.to_pylist() == ["b", "a", "lonely", "new"]
    assert (spelled(graph, split="train"), spelled(graph, split="test")) == (
        {("b", "r", "a")},
        {("a", "r", "new")},
    )

    bare = SimpleNamespace(mapped_triples=Tensor([[10, 0, 2]]), num_entities=11, num_relations=1)
    assert Graph.from_pykeen(bare).triples("links", "train").tolist() == [[10, 0, 2]]
