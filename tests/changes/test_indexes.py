"""An index into which links were inserted is the index that all links would have made."""

import numpy as np
import pyarrow as pa
import pytest

import kglink
from kglink.data.adjacency import Adjacency
from kglink.data.history.moments import NOW
from kglink.data.history.snapshot import History, events_seen
from kglink.ranking.evidence.link_groups import link_groups

ENDS = {"p": ("a", "b"), "q": ("b", "b")}


def random_links(name, count, entities, seed):
    rows = np.random.default_rng(seed).integers([entities, 3, entities, 6], size=(count, 4)).tolist()
    head, tail = ENDS[name]
    return [(f"{head}{h}", f"{name}{r}", f"{tail}{t}", time) for h, r, t, time in rows]


def graph_of(ids, links):
    pairs = {}
    for name, (head, tail) in ENDS.items():
        table = pa.table(list(zip(*links[name], strict=True)), names=["head", "relation", "tail", "time"])
        pairs[name] = {"head": head, "tail": tail, "train": table, "time": "time", "repeats": True}
    return kglink.Graph.from_tables({type: pa.table({"id": own}) for type, own in ids.items()}, pairs)


@pytest.mark.parametrize(("count", "entities"), [(1, 9), (40, 9), (40, 14)])
def test_added_links_are_where_an_import_puts_them(count, entities):
    old = {name: random_links(name, 150, 9, seed) for seed, name in enumerate(ENDS)}
    new = {name: random_links(name, count, entities, 2 + seed) for seed, name in enumerate(ENDS)}
    grown = graph_of({type: [f"{type}{n}" for n in range(9)] for type in "ab"}, old)
    grown = grown.with_triples(new["p"]).with_triples(new["q"])
    ids = {type: grown.entities[type].ids.to_pylist() for type in "ab"}
    graphs = History(grown).at(NOW), graph_of(ids, {name: old[name] + new[name] for name in ENDS})
    for index in (events_seen, link_groups):
        for found, wanted in zip(*map(index, graphs), strict=True):
            np.testing.assert_array_equal(found, wanted)
    found, wanted = (
        own.links(np.arange(own.count), np.diff(own.offsets)) for own in map(Adjacency.of, graphs)
    )
    assert sorted(zip(*found, strict=True)) == sorted(zip(*wanted, strict=True))

    events = events_seen(graphs[0])
    nodes = np.repeat(np.arange(len(events.offsets) - 1), np.diff(events.offsets))
    by_node, by_kind = (
        (nodes, events.times, events.targets),
        (nodes, events.labels, events.times, events.targets),
    )
    orders = slice(None), events.by_kind, events.by_label
    for keys, order in zip((by_node, by_kind, (events.labels, events.times, nodes)), orders, strict=True):
        rows = np.column_stack(keys)[order].tolist()
        assert rows == sorted(rows)
