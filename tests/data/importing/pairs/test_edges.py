import numpy as np
import pyarrow as pa
import pytest

from kglink.data.graph import Graph
from kglink.errors import InputError

NODES = pa.table(
    {
        "kind": ["Gene", "Side effect", "Drug", "Gene", "Drug"],
        "id": ["g1", "s1", "d1", "g2", "d2"],
        "label": ["TP53", "rash", "aspirin", "BRCA1", "insulin"],
    }
)
EDGES = pa.table(
    {
        "source": ["g1", "d1", "d2", "d1", "g2"],
        "relation": ["meets", "binds", "blocks", "causes", "binds"],
        "target": ["g2", "g1", "g2", "s1", "d1"],
    }
)


def build(entities=None, pairs=None, nodes=None, **edges):
    nodes = {"file": NODES, "type": "kind"} | (nodes or {})
    return Graph.from_tables(entities, pairs, nodes=nodes, edges={"file": EDGES, "split": "none"} | edges)


def test_types_and_pairs_follow_from_the_files(spelled, tiny_chunks):
    tiny_chunks()
    random = np.random.default_rng(0)
    types = random.choice(["a.b", "a b", "gene/protein"], 60).tolist()
    rows = random.integers(0, [60, 3, 60], (400, 3))
    graph = Graph.from_tables(
        nodes=pa.table({"id": range(60), "type": types}),
        edges=pa.table(dict(zip(["head", "relation", "tail"], rows.T, strict=True))),
    )
    assert graph.schema.entities == {type: types.count(type) for type in sorted(set(types))}
    assert len(graph.schema.pairs) == 9
    for name, pair in graph.schema.pairs.items():
        assert name.isidentifier()
        expected = [row for row in rows.tolist() if (types[row[0]], types[row[2]]) == (pair.head, pair.tail)]
        assert spelled(graph, name) == {tuple(map(str, row)) for row in expected}
        assert len(graph.triples(name, "test")) > 0


def test_entries_refine_what_follows_and_add_to_it(spelled):
    drugs = pa.table({"id": ["d2", "d1"], "mass": [5808, 180]})
    sells = {"head": "shop", "tail": "Drug", "train": pa.table({"head": ["corner"], "tail": ["d1"]})}
    graph = build(
        {"Gene": {"name": "label"}, "Drug": drugs, "shop": {}},
        {
            "Gene_to_Gene": {"symmetric": True},
            "acts": {"head": "Drug", "tail": "Gene", "predict": "tail"},
            "sells": sells,
        },
        weight=2,
    )
    pairs = graph.schema.pairs
    assert list(pairs) == ["acts", "Drug_to_Side_effect", "Gene_to_Drug", "Gene_to_Gene", "sells"]
    assert (pairs["acts"].predict, pairs["acts"].weight, pairs["Gene_to_Drug"].predict) == ("tail", 2, "both")
    assert pairs["Gene_to_Gene"].symmetric == ("meets",)
    assert (graph.entities["Gene"].name_column, graph.entities["Gene"].columns) == ("label", ["label"])
    assert graph.entities["Drug"].columns == ["mass"]
    assert spelled(graph, "acts") == {("d1", "binds", "g1"), ("d2", "blocks", "g2")}


def test_a_symmetric_relation_between_two_types_is_in_one_pair(spelled):
    edges = pa.concat_tables(
        [EDGES, EDGES.rename_columns(["target", "relation", "source"]).select([2, 1, 0])[1:2]]
    )
    graph = build(file=edges, symmetric=["binds", "meets"])
    assert "Gene_to_Drug" not in graph.schema.pairs
    assert spelled(graph, "Drug_to_Gene") == {
        ("d1", "binds", "g1"),
        ("d1", "binds", "g2"),
        ("d2", "blocks", "g2"),
    }
    assert graph.schema.pairs["Gene_to_Gene"].symmetric == ("meets",)


@pytest.mark.parametrize("nodes", [None, pa.table({"id": [1, 1, 2], "type": ["drug", "gene", "gene"]})])
def test_the_edges_may_state_the_types(spelled, nodes):
    table = pa.table({"x": [1, 1], "x_type": ["drug", "gene"], "y": [1, 2], "y_type": ["gene", "gene"]})
    columns = {"head": "x", "tail": "y", "head_type": "x_type", "tail_type": "y_type"}
    graph = Graph.from_tables(nodes=nodes, edges={"train": table, "columns": columns})
    assert graph.schema.entities == {"drug": 1, "gene": 2}
    assert spelled(graph, "drug_to_gene") == {("1", "drug_to_gene", "1")}
    with pytest.raises(InputError, match="head_type"):
        Graph.from_tables(nodes=nodes, edges={"train": table, "columns": {"head": "x", "tail": "y"}})


def test_false_edges_go_to_their_pair(spelled):
    false = pa.table({"source": ["d2", "s1"], "relation": ["binds", "binds"], "target": ["g1", "g1"]})
    graph = build(false_triples={"test": false})
    assert spelled(graph, "Drug_to_Gene", "test", false=True) == {("d2", "binds", "g1")}
    assert "between types that no true one links: 1" in str(graph.report())


def test_unknown_nodes_can_be_skipped():
    graph = build(nodes={"file": NODES[:4], "missing": "skip"})
    assert len(graph.triples("Drug_to_Gene", "train")) == 1
    assert "missing from the nodes: 1" in str(graph.report())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"nodes": {"file": NODES[:4]}}, r"row 3: 'd2'\). Set nodes.missing"),
        ({"nodes": {"type": "knd"}}, "no column 'knd'"),
        ({"entities": {"Gen": {}}}, "entities.Gen: .*Did you mean 'Gene'"),
        ({"entities": {"Gen": {"name": "label"}}}, "entities.Gen"),
        ({"pairs": {"Drug_to_Gen": {"weight": 2}}}, "pairs.Drug_to_Gen: .*Did you mean 'Drug_to_Gene'"),
        ({"pairs": {"Drug_to_Gene": {"separator": ";"}}}, "pairs.Drug_to_Gene.separator: .*from `edges`"),
        ({"pairs": {"Drug_to_Gene": {"symmetric": True}}}, "the same type"),
        ({"symmetric": ["bind"]}, "edges.symmetric: .*Did you mean 'binds'"),
    ],
)
def test_bad_input_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        build(**settings)


def test_a_misspelt_type_of_the_nodes_gets_the_nearest():
    with pytest.raises(InputError, match=r"entities\.gene: .* no type of `nodes`\. Did you mean 'Gene'"):
        build({"gene": {"duplicates": "first"}})
