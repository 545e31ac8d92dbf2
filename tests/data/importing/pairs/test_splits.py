import pyarrow as pa
import pytest

from kglink.data.graph import Graph
from kglink.errors import InputError
from kglink.schema import SPLITS


def ends(triples):
    return {id for head, _, tail in triples for id in (head, tail)}


def sizes(graph, pair="links"):
    return [len(graph.triples(pair, split)) for split in SPLITS]


@pytest.mark.parametrize("seed", range(5))
def test_splits_divide_the_triples_and_training_covers_the_rest(graph_of, random_triples, spelled, seed):
    triples = [*random_triples(seed, 300, entities=200), ("e0", "rare", "e1")]
    graph = graph_of(file=triples, split={"valid": 0.1, "test": 0.15, "seed": seed})
    train, valid, test = (spelled(graph, split=split) for split in SPLITS)
    total = len(set(triples))
    assert train | valid | test == set(triples)
    assert sum(sizes(graph)) == total
    assert (len(valid), len(test)) == (round(total * 0.1), round(total * 0.15))
    assert ends(valid | test) <= ends(train)
    assert ("e0", "rare", "e1") in train


def test_the_seed_decides_and_the_order_of_rows_does_not(graph_of, random_triples):
    triples = random_triples(0)
    first = graph_of(file=triples).triples("links", "test").tolist()
    assert graph_of(file=triples[::-1] + triples[:9]).triples("links", "test").tolist() == first
    assert graph_of(file=triples, split={"seed": 1}).triples("links", "test").tolist() != first


def test_both_directions_and_duplicates_land_in_one_split(graph_of, random_triples, spelled):
    triples = random_triples(0)
    triples += [triple[::-1] for triple in triples] + triples
    graph = graph_of(file=triples, symmetric=["r0"], split={"valid": 0.2, "test": 0.2})
    parts = [spelled(graph, split=split) for split in SPLITS]
    assert sum(map(len, parts)) == len(set(triples))
    for part in parts:
        assert {triple[1] for triple in part if triple[::-1] not in part} == {"r1", "r2"}


def test_one_to_one_links_are_held_out_although_nothing_covers_them(graph_of):
    graph = graph_of(file=[(f"a{i}", "is", f"b{i}") for i in range(100)])
    assert sizes(graph) == [90, 5, 5]
    assert "test triples with an entity that has no training triple: 5" in str(graph.report())


def test_another_pair_counts_as_cover():
    venues = pa.table({"head": range(100), "tail": [i % 2 for i in range(100)]})
    authors = pa.table({"head": range(30), "tail": range(30)})
    pairs = {
        "venue": {"head": "paper", "tail": "venue", "file": venues, "split": {"valid": 10, "test": 10}},
        "author": {"head": "paper", "tail": "author", "file": authors, "split": "none"},
    }
    graph = Graph.from_tables({}, pairs)
    assert sizes(graph, "author") == [30, 0, 0]
    assert sizes(graph, "venue") == [80, 10, 10]
    assert graph.entities["paper"].degree.min() > 0


@pytest.mark.parametrize("by", ["head", "tail"])
def test_whole_entities_of_one_type_are_in_no_training_triple(graph_of, random_triples, spelled, by):
    triples = random_triples(0, 600)
    graph = graph_of(file=triples, split={"by": by, "valid": 0.1, "test": 0.1})
    train, valid, test = (spelled(graph, split=split) for split in SPLITS)
    held_out = ends(triples) - ends(train)
    assert len(held_out) == 8
    assert len(held_out - ends(valid)) == 4
    assert valid | test == {triple for triple in triples if ends([triple]) & held_out}


def test_pairs_hold_out_the_same_entities():
    table = pa.table({"head": [i // 3 for i in range(90)], "tail": [i % 7 for i in range(90)]})
    pair = {"head": "film", "tail": "actor", "file": table, "split": {"by": "head", "valid": 0, "test": 0.2}}
    graph = Graph.from_tables({}, {"a": pair, "b": pair | {"file": table[:60]}})
    assert sizes(graph, "a") == [72, 0, 18]
    assert (graph.entities["film"].degree == 0).sum() == 6


def test_given_splits_stay_and_validation_can_be_cut_from_training(graph_of, random_triples, spelled):
    train, test = list(set(random_triples(0))), random_triples(1, 10)
    assert sizes(graph_of(train=train)) == [len(train), 0, 0]
    graph = graph_of(train=train, test=test, split={"valid": 20})
    assert sizes(graph) == [len(train) - 20, 20, 10]
    assert spelled(graph, split="test") == set(test)


@pytest.mark.parametrize(("count", "expected"), [(1, [1, 0, 0]), (2, [1, 0, 1]), (3, [1, 1, 1])])
def test_a_tiny_pair_keeps_a_training_triple(graph_of, count, expected):
    assert sizes(graph_of(file=[("a", "r", f"b{i}") for i in range(count)])) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"split": {"valid": 0.5, "test": 0.5}}, "pairs.links.split: .*nothing to train on"),
        ({"split": {"test": 5000}}, "pairs.links.split: .*nothing to train on"),
        ({"split": {"test": 1.5}}, "whole number"),
        ({"split": {"tset": 0.1}}, "pairs.links.split.tset: .*'test'"),
        ({"split": {"test": 0.1}, "test": [("a", "r", "b")]}, "not both"),
    ],
)
def test_impossible_splits_are_refused(graph_of, random_triples, settings, message):
    with pytest.raises(InputError, match=message):
        graph_of(file=random_triples(0), **settings)
