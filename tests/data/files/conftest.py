import pytest

from kglink import Graph


@pytest.fixture
def triples_in():
    """The triples of each split that has some, as sorted ids, of the graph that a path alone gives."""

    def triples_in(path):
        graph = Graph.from_path(path)
        ids, relations = graph.entities["entity"].ids.to_pylist(), graph.schema.pairs["links"].relations
        return {
            split: sorted((ids[h], relations[r], ids[t]) for h, r, t in graph.triples("links", split))
            for split in ("train", "valid", "test")
        }

    return triples_in
