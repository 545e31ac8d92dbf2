import re

import pyarrow as pa
import pytest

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
