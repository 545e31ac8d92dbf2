"""The links that the collate attaches, against lists of all links that are filtered one by one."""

import math
from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pytest

import kglink
from kglink.batching.neighbours.link_sampler import LinkSampler
from kglink.batching.neighbours.surroundings import Reach, Surroundings
from kglink.data.adjacency import Adjacency

ALL, NEVER = 1000, -math.inf  # A fan-out that no entity here reaches, and the time of a link without one.
each_graph = pytest.mark.parametrize("timed", [False, True], ids=["untimed", "timed"])


def make_graph(timed):
    """Dense, so that most links have reverses, and others beside them. `owns` never has a time."""
    random, sizes = np.random.default_rng(0), {"user": 12, "item": 9}

    def pair(head, tail, relations, count, has_time, **settings):
        columns = {"head": head, "tail": tail}
        table = {
            key: [f"{t}{n}" for n in random.integers(sizes[t], size=count)] for key, t in columns.items()
        }
        table["relation"] = random.choice(relations, count)
        if has_time:
            table["when"] = random.integers(20, size=count)
            settings |= {"time": "when", "repeats": True}
        return {"head": head, "tail": tail, "train": pa.table(table), **settings}

    pairs = {
        "likes": pair("user", "item", ["likes", "views"], 90, timed),
        "liked": pair("item", "user", ["liked_by"], 40, timed),
        "knows": pair("user", "user", ["follows", "met"], 60, timed, symmetric=["met"]),
        "owns": pair("user", "item", ["owns"], 25, False),
    }
    ids = {type: pa.table({"id": [f"{type}{n}" for n in range(size + 1)]}) for type, size in sizes.items()}
    return kglink.Graph.from_tables(ids, pairs)


def events_of(graph):
    """Each training triple as (pair, head, relation, tail, time), where an entity is (type, number)."""
    events = []
    for name, pair in graph.schema.pairs.items():
        triples, times = graph.triples(name, "train").tolist(), graph.times(name, "train")
        for (h, r, t), time in zip(triples, [NEVER] * len(triples) if times is None else times, strict=True):
            events.append((pair, (pair.head, h), r, (pair.tail, t), float(time)))
    return events


def events_in(share):
    pairs, triples = list(share.schema.pairs.values()), share.triples
    times = [NEVER] * len(triples) if triples.times is None else triples.times
    rows = zip((pairs[number] for number in triples.pairs), triples.rows.tolist(), times, strict=True)
    return [(pair, (pair.head, h), r, (pair.tail, t), time) for pair, (h, r, t), time in rows]


def gives_away(link, triple):
    """Whether a link is the triple or a reverse of it, and is not an earlier event."""
    if NEVER < link[4] < triple[4]:
        return False
    either_way = any(pair.relations[relation] in pair.symmetric for pair, _, relation, *_ in (link, triple))
    is_reverse = (link[1], link[3]) == (triple[3], triple[1])
    return (
        link[:4] == triple[:4] or is_reverse or (either_way and (link[1], link[3]) == (triple[1], triple[3]))
    )


def visible_links(graph, step):
    """{entity: [(neighbour, label, time)]}. A link that repeats counts once, from its first time on."""
    firsts, label, links = {}, Adjacency.of(graph).label, {}
    for event in sorted(events_of(graph), key=lambda event: event[4]):
        firsts.setdefault(event[:4], event)
    for link in firsts.values():
        pair, head, relation, tail, time = link
        if not any(gives_away(link, triple) for triple in step):
            for own, side, other in ((head, "tail", tail), (tail, "head", head)):
                links.setdefault(own, []).append(
                    (other, int(label(pair.name, side, np.array(relation))), time)
                )
    return links


def expected_tree(links, entity, depth, before):
    own = [(other, label) for other, label, time in links.get(entity, []) if time < before]
    if not depth:
        return entity
    heard = sorted((expected_tree(links, other, depth - 1, before), label) for other, label in own)
    return expected_tree(links, entity, depth - 1, before), tuple(heard)


def trees_of(batch, type):
    """{entity: all that it hears}, as nested (own, ((neighbour, label), ...)), read through the indices."""
    around = batch.neighbourhoods[type]
    trees = [(name, id) for name in around.types for id in batch.entities[name].ids.tolist()]
    for hop in around.hops.values():
        heard = [[] for _ in hop.own]
        for source, target, label in zip(*hop.edges.tolist(), hop.labels.tolist(), strict=True):
            heard[target].append((trees[source], label))
        trees = [
            (trees[own], tuple(sorted(links))) for own, links in zip(hop.own.tolist(), heard, strict=True)
        ]
    targets = batch.entities[type].ids[around.targets].tolist()
    return {(type, id): tree for id, tree in zip(targets, trees, strict=True)}


def entities_in(tree):
    if isinstance(tree[0], str):
        return {tree}
    return entities_in(tree[0]).union(*(entities_in(other) for other, _ in tree[1]))


def steps(graph, fanout, count=8, uniform=3, batch_size=6, **settings):
    """Shares with their batches, for an encoder on each type."""
    collate, negatives = kglink.Collate(graph), kglink.Negatives(uniform=uniform)
    collate.surroundings = Surroundings(graph, {type: Reach(type, fanout) for type in graph.entities})
    shares = islice(kglink.Sampler(graph, batch_size, negatives=negatives, **settings), count)
    return [(share, collate(share)) for share in shares]


def all_trees(batch):
    return trees_of(batch, "user") | trees_of(batch, "item")


@each_graph
@pytest.mark.parametrize("order", ["random", "by_head"])
def test_an_entity_hears_all_but_the_steps_triples_their_reverses_and_the_future(timed, order):
    graph, cutoffs = make_graph(timed), set()
    for share, batch in steps(graph, [ALL, ALL], order=order, rank=1, processes=2):
        step = events_in(share)  # Those of the other process too.
        assert set(step) <= set(events_of(graph))
        links, times = visible_links(graph, step), {time for *_, time in step if time > NEVER}
        for entity, tree in all_trees(batch).items():
            own = [time for _, head, _, tail, time in step if entity in (head, tail) and time > NEVER]
            allowed = [min(own)] if own else times or [math.inf]
            assert tree in [expected_tree(links, entity, 2, before) for before in allowed]
            cutoffs.update(allowed)
    assert len(cutoffs) > 10 if timed else cutoffs == {math.inf}


@each_graph
def test_the_graph_has_reverses_and_repeats_to_hide(timed):
    events = events_of(make_graph(timed))
    kinds = Counter(a[0].name for a in events for b in events if a[:4] != b[:4] and gives_away(a, b))
    assert len(kinds) == 4 and min(kinds.values()) > 3
    assert (len({event[:4] for event in events}) < len(events)) == timed


def test_entities_with_no_triple_in_the_step_are_cut_off_at_various_times():
    """Or else the length of its history would give a negative away."""
    graph = make_graph(timed=True)
    ((share, batch),) = steps(graph, [ALL], count=1, uniform="all", batch_size=4)
    step = events_in(share)
    links, times = visible_links(graph, step), {time for *_, time in step if time > NEVER}
    named = {end for _, head, _, tail, _ in step for end in (head, tail)}
    others = {entity: tree for entity, tree in all_trees(batch).items() if entity not in named}
    for before in [*times, math.inf]:
        assert any(tree != expected_tree(links, entity, 1, before) for entity, tree in others.items())


@each_graph
def test_a_fanout_draws_that_many_different_visible_links(timed):
    graph = make_graph(timed)
    for (_, few), (_, every) in zip(steps(graph, [3, 2]), steps(graph, [ALL, ALL]), strict=True):
        whole = all_trees(every)
        for entity, (own, heard) in all_trees(few).items():
            drawn, visible = (
                Counter((t[0], label) for t, label in links) for links in (heard, whole[entity][1])
            )
            assert drawn <= visible and len(heard) == min(3, visible.total())
            assert all(len(tree[1]) <= 2 for tree in [own, *(other for other, _ in heard)])


@each_graph
def test_a_process_attaches_what_it_needs_once_and_hears_what_one_process_would(timed):
    graph = make_graph(timed)
    alone = [all_trees(batch) for _, batch in steps(graph, [2, 1], uniform=1)]
    for processes, rank in [(2, 0), (2, 1), (3, 0), (3, 1), (3, 2)]:
        found = steps(graph, [2, 1], uniform=1, rank=rank, processes=processes)
        for expected, (share, batch) in zip(alone, found, strict=True):
            mine = [e for e, owner in zip(events_in(share), share.owners, strict=True) if owner == rank]
            named = {end for _, head, _, tail, _ in mine for end in (head, tail)}
            named |= {(type, id) for type, ids in share.candidates.items() for id in ids[rank].tolist()}
            assert all_trees(batch) == {entity: expected[entity] for entity in named}
            attached = [(type, id) for type, own in batch.entities.items() for id in own.ids.tolist()]
            assert sorted(attached) == sorted(set().union(*(entities_in(expected[e]) for e in named)))
            remapped = [
                (pair, (pair.head, int(batch.entities[pair.head].ids[h])), r, int(tails[t]))
                for name, pair in graph.schema.pairs.items()
                for tails in [batch.entities[pair.tail].ids]
                for h, r, t in batch.pairs[name].tolist()
            ]
            assert Counter(remapped) == Counter((pair, h, r, t[1]) for pair, h, r, t, _ in mine)


def test_each_link_is_drawn_equally_often():
    graph, counts = make_graph(timed=False), Counter()
    degree = int(Adjacency.of(graph).degrees(np.array(0)))
    for seed in range(1000):
        counts.update(LinkSampler(graph, seed).ranks(np.array([0]), np.array([degree]), 4)[1].tolist())
    assert sorted(counts) == list(range(degree)) and degree > 12
    assert list(counts.values()) == pytest.approx([4000 / degree] * degree, rel=0.25)


def test_the_draw_changes_with_the_seed_and_with_the_step():
    graph = make_graph(timed=False)
    collate, (share, batch) = kglink.Collate(graph), steps(graph, [2], count=1)[0]
    collate.surroundings = Surroundings(graph, {type: Reach(type, [2]) for type in graph.entities})
    assert all_trees(collate(share)) == all_trees(batch)
    for other in (replace(share, seed=1), replace(share, number=share.number + 1)):
        assert all_trees(collate(other)) != all_trees(batch)
