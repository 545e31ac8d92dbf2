import re

import pyarrow as pa
import pytest

from kglink.data.graph import Graph
from kglink.errors import InputError


def counts(graph):
    matches = [re.match(r"[\w.]+: (.*?): (\d+)", warning) for warning in graph.report()["warnings"]]
    return {match[1]: int(match[2]) for match in matches}


@pytest.mark.parametrize("seed", range(4))
def test_the_counts_equal_those_of_sets(graph_of, random_triples, tiny_chunks, seed):
    tiny_chunks()
    train = random_triples(seed, 200, entities=12)
    valid, test, false = (random_triples(seed + 10 * i, 100, entities=14) for i in (1, 2, 3))
    graph = graph_of(train=train, valid=valid, test=test, false_triples={"test": false}, symmetric=["r0"])

    def closed(triples):
        return {*triples, *(triple[::-1] for triple in triples if triple[1] == "r0")}

    def unseen(triples):
        return len({triple for triple in triples if {"e12", "e13"} & {*triple}})

    assert counts(graph) == {
        "duplicate triples in train": len(train) - len({*train}),
        "duplicate triples in valid": len(valid) - len({*valid}),
        "duplicate triples in test": len(test) - len({*test}),
        "duplicate false triples in test": len(false) - len({*false}),
        "valid triples that are also in train": len({*valid} & closed(train)),
        "test triples that are also in train": len({*test} & closed(train)),
        "test triples that are also in valid": len({*test} & closed(valid)),
        "test triples whose reverse is in train": sum(t[::-1] in train for t in {*test} - closed(train)),
        "valid triples with an entity that has no training triple": unseen(valid),
        "test triples with an entity that has no training triple": unseen(test),
        "self-loops": sum(head == tail for part in (train, valid, test) for head, _, tail in {*part}),
        "false triples that are also given as true": len({*false} & closed(train + valid + test)),
        "entities with no training triple": 2,
    }


def test_clean_data_has_no_warning(graph_of):
    assert graph_of(train=[("a", "r", "b"), ("b", "r", "c")], test=[("a", "r", "c")]).report() == {
        "entities": {"entity": 3},
        "pairs": {"links": {"relations": 1, "train": 2, "valid": 0, "test": 1}},
        "warnings": [],
    }


def test_a_lenient_import_reports_what_a_strict_one_refuses(graph_of):
    entities, triples = pa.table({"id": [*"abab"]}), [("a", "r", "b"), ("x", "r", "b"), ("a", "r", "y")]
    assert counts(graph_of(entities, strict=False, train=triples)) == {
        "rows whose id stands twice in the table": 2,
        "ids that are missing from the table of 'entity'": 2,
    }
    with pytest.raises(InputError, match=r"(?s)stands twice.*missing from the table"):
        graph_of(entities, train=triples)


def test_names_that_look_alike_are_kept_apart_with_a_warning(graph_of):
    triples = [("Caf\u00e9", "treats", "b"), ("Cafe\u0301", "Treats", "c"), ("Cafe", "cures", "\uff42")]
    report = graph_of(train=triples).report()
    assert (report["entities"]["entity"], report["pairs"]["links"]["relations"]) == (6, 3)
    differ = "that differ only in letter case or Unicode form"
    assert report["warnings"] == [
        rf"entities.entity: ids {differ}: 2 ('Cafe\u0301' and 'Caf\xe9'; 'b' and '\uff42'). "
        "They are kept apart.",
        f"pairs.links: relations {differ}: 1 ('Treats' and 'treats'). They are kept apart.",
    ]


def test_a_final_period_is_pointed_out(graph_of):
    graph = graph_of(train=[("a", "knows", "b"), ("b", "knows.", "c")])
    assert counts(graph) == {"relations that differ only in a final period, comma or semicolon": 1}


def test_relations_that_the_metrics_miss_or_the_model_cannot_learn(graph_of, random_triples):
    leaves = [(f"leaf{n}", "origin", "e0") for n in range(100)]
    warnings = str(graph_of(file=[*random_triples(0), *leaves, ("e1", "rare", "e2")]).report()["warnings"])
    assert "relations with no valid or test triple: 1 ('origin', 100 of " in warnings
    graph = graph_of(train=[("a", "r", "b")], test=[("a", "s", "b")])
    assert counts(graph) == {"relations that stand only in valid or test": 1}


@pytest.mark.parametrize("form", ["reversed", "same way", "same pair", "unrelated"])
def test_test_triples_that_another_relation_gives_away(spelled, random_triples, form):
    def pair(relation, triples):
        heads, _, tails = zip(*triples, strict=True)
        return pa.table({"head": heads, "relation": [relation] * len(heads), "tail": tails})

    links = random_triples(0, entities=100)
    others = {"same way": links, "unrelated": random_triples(1, entities=100)}.get(
        form, [t[::-1] for t in links]
    )
    tables = {"a": pair("buys", links), "b": pair("other", others)}
    if form == "same pair":
        tables = {"a": pa.concat_tables(tables.values())}
    pairs = {name: {"head": "e", "tail": "e", "file": table} for name, table in tables.items()}
    pairs["a"]["split"] = {"seed": 1}
    graph = Graph.from_tables(pairs=pairs)
    found = [
        text for text in graph.report()["warnings"] if text.startswith("pairs.a: ") and "mirrored" in text
    ]

    step = 1 if form == "same way" else -1
    trained = {(h, t)[::step] for h, r, t in spelled(graph, [*tables][-1], "train") if r == "other"}
    tested = [(h, t) in trained for h, r, t in spelled(graph, "a", "test") if r == "buys"]
    expected = f"{sum(tested)} of {len(tested)} of 'buys'"
    assert [expected in text for text in found] == [True] * (form != "unrelated")
