"""Seeded random graphs and settings, with the processes simulated: the sampler needs no process group."""

from collections import Counter
from itertools import chain, product

import datasets
import numpy as np
import pyarrow as pa
import pytest
import torch
from torch.utils.data import DataLoader

import kglink
from kglink.batching import orders
from kglink.batching.division import fill
from kglink.batching.sampler import Cursor
from tests.launch import SHARED_DATA

ORDERS = ["random", "by_head", "by_tail", "neighbourhood"]


@pytest.fixture(autouse=True)
def small_windows(monkeypatch, tmp_path):
    monkeypatch.setenv("KGLINK_CACHE", str(tmp_path / "cache"))  # A cached order depends on the window.
    monkeypatch.setattr(orders, "WINDOW", 37)


def table(rows, **more):
    return pa.table({"head": rows[:, 0], "relation": rows[:, 1], "tail": rows[:, 2], **more})


def random_graph(random):
    counts = {type: int(random.integers(2, 40)) for type in "abc"}
    pairs = {}
    for name in ("ab", "bb", "ca"):
        drawn = random.integers(0, [counts[name[0]], 3, counts[name[1]]], (random.integers(1, 90), 3))
        rows = np.unique(drawn, axis=0)
        train = table(rows, label=rows @ [1000, 100, 1])
        pairs[name] = {"head": name[0], "tail": name[1], "train": train, "extras": ["label"]}
    pairs["ab"] |= {"predict": "tail", "valid": table(np.array([[0, 0, 1], [1, 0, 0]]), label=[1, 1000])}
    return kglink.Graph.from_tables({type: pa.table({"id": range(n)}) for type, n in counts.items()}, pairs)


def global_triples(graph, batch, name):
    pair, (heads, relations, tails) = graph.schema.pairs[name], batch.pairs[name].T
    return torch.stack(
        [batch.entities[pair.head].ids[heads], relations, batch.entities[pair.tail].ids[tails]], 1
    )


def all_triples(graph, batches):
    return [(n, *row) for b in batches for n in b.pairs for row in global_triples(graph, b, n).tolist()]


def steps(graph, processes, inputs=None, **settings):
    collate = kglink.Collate(graph, inputs)
    samplers = [
        kglink.Sampler(graph, rank=rank, processes=processes, **settings) for rank in range(processes)
    ]
    return [[*map(collate, shares)] for shares in zip(*samplers, strict=True)]


@pytest.mark.parametrize("seed", range(24))
def test_batches_resolve_to_the_graph(seed):
    random = np.random.default_rng(seed)
    graph, processes = random_graph(random), int(random.integers(1, 6))
    rows = {t: [[id] * (1 + id % 4) for id in range(count)] for t, count in graph.schema.entities.items()}
    inputs = {t: {"x": kglink.Ragged.from_lists(own), "y": -np.arange(len(own))} for t, own in rows.items()}
    settings = {
        "batch_size": int(random.integers(1, 50)),
        "batch_tokens": int(random.integers(1, 200)) if seed % 3 == 0 else None,
        "costs": {type: own["x"].lengths for type, own in inputs.items()},
        "order": ORDERS[seed % 4],
        "negatives": kglink.Negatives(uniform=int(random.integers(0, 9))),
    }
    found, alone = steps(graph, processes, inputs, **settings), steps(graph, 1, **settings)
    stored = [(name, *row) for name in graph.schema.pairs for row in graph.triples(name, "train").tolist()]
    assert sorted(all_triples(graph, chain(*found))) == sorted(stored)
    for step, (whole,) in zip(found, alone, strict=True):
        assert sorted(all_triples(graph, step)) == sorted(all_triples(graph, [whole]))
        for batch in step:
            assert batch.totals == {name: len(rows) for name, rows in whole.pairs.items()}
            assert {t: sorted(p.ids.tolist()) for t, p in batch.pools.items()} == {
                t: p.ids.tolist() for t, p in whole.pools.items()
            }
            check_attached(graph, batch, rows)
            check_known(graph, batch, set(stored))


def check_attached(graph, batch, rows):
    used = {type: set(batch.pools[type].provided.tolist()) if type in batch.pools else set() for type in rows}
    for name, pair in graph.schema.pairs.items():
        used[pair.head] |= set(batch.pairs[name][:, 0].tolist())
        used[pair.tail] |= set(batch.pairs[name][:, 2].tolist())
        labels = [
            1000 * h + 100 * int(pair.relations[r]) + t
            for h, r, t in global_triples(graph, batch, name).tolist()
        ]
        assert batch.extras[name]["label"].tolist() == labels
    for type, attached in batch.entities.items():
        ids, inputs = attached.ids.tolist(), attached.inputs
        assert used[type] == set(range(len(ids))) and len(set(ids)) == len(ids)
        assert [x[mask].tolist() for x, mask in zip(inputs["x"], inputs["x_mask"], strict=True)] == [
            rows[type][id] for id in ids
        ]
        assert inputs["y"].tolist() == [-id for id in ids]


def check_known(graph, batch, stored):
    """Exactly the training answers are masked: other rows' too, and none of a held-out triple."""
    for (name, side), known in batch.known.items():
        expected = [
            [row, column]
            for row, (h, r, t) in enumerate(global_triples(graph, batch, name).tolist())
            for column, id in enumerate(batch.pools[graph.schema.pairs[name].answer_type(side)].ids.tolist())
            if ((name, h, r, id) if side == "tail" else (name, id, r, t)) in stored
        ]
        assert sorted(known.T.tolist()) == expected


@pytest.mark.parametrize("seed", range(4))
def test_without_the_mask_only_a_rows_own_answer_is_no_negative(seed):
    graph, negatives = (
        random_graph(np.random.default_rng(seed)),
        kglink.Negatives(uniform=4, in_batch=3, mask=False),
    )
    masked = 0
    for batch in chain(*steps(graph, 3, batch_size=20, negatives=negatives)):
        for (name, side), known in batch.known.items():
            answers = global_triples(graph, batch, name)[:, 2 if side == "tail" else 0]
            if len(answers):
                pool = batch.pools[graph.schema.pairs[name].answer_type(side)]
                assert known.T.tolist() == (answers[:, None] == pool.ids).nonzero().tolist()
                masked += known.shape[1]
    assert masked


def test_each_entity_weighs_one_on_average_however_often_it_answers():
    rows = np.array([(head, 0, head % 2) for head in range(2, 20)])
    graph = kglink.Graph.from_tables(
        {"e": pa.table({"id": range(20)})}, {"p": {"head": "e", "tail": "e", "train": table(rows)}}
    )
    negatives, total, count = kglink.Negatives(uniform=5, weighted=True), torch.zeros(20), 0
    for seed in range(150):
        for batch, _ in steps(graph, 2, batch_size=3, negatives=negatives, seed=seed):
            total[batch.pools["e"].ids] += batch.pools["e"].log_weights.exp()
            count += 1
    assert (total / count).tolist() == pytest.approx([1] * 20, abs=0.2)
    assert steps(graph, 1)[0][0].pools["e"].log_weights is None


def summary(graph, batches):
    return [
        (all_triples(graph, [b]), {t: p.ids.tolist() for t, p in b.pools.items()}, b.next) for b in batches
    ]


@pytest.mark.parametrize("order", ORDERS)
def test_workers_and_a_cursor_give_the_batches_of_a_plain_pass(order):
    graph = random_graph(np.random.default_rng(1))
    sampler = kglink.Sampler(
        graph, 9, rank=1, processes=2, order=order, negatives=kglink.Negatives(uniform=3)
    )
    sampler.set_epoch(2)
    collate = kglink.Collate(graph)
    expected = summary(graph, map(collate, sampler))
    assert summary(graph, DataLoader(sampler, batch_size=None, collate_fn=collate, num_workers=2)) == expected
    assert expected[-1][2] == Cursor(3)
    for done, (*_, cursor) in enumerate(expected[:-1], 1):
        sampler.cursor = cursor
        assert summary(graph, map(collate, sampler)) == expected[done:]


@pytest.mark.parametrize("total", [1, 2, 3, 64, 65, 1000])
def test_permute_is_a_permutation(total):
    first, second = (orders.permute(np.arange(total), total, seed).tolist() for seed in (1, 2))
    assert sorted(first) == sorted(second) == list(range(total))
    assert total < 64 or first != second


def documents(sizes):
    rows = np.array(
        [(document, 0, 100 * document + n) for document, size in enumerate(sizes) for n in range(size)]
    )
    return kglink.Graph.from_tables(
        {"d": {}, "q": {}}, {"p": {"head": "d", "tail": "q", "train": table(rows)}}
    )


def test_only_a_group_larger_than_a_step_is_split():
    graph = documents([25, 1, 4, 7, 3, 10, 2])
    found = steps(graph, 3, batch_size=10, order="by_head")
    holders = Counter(head for batch in chain(*found) for head in {t[1] for t in all_triples(graph, [batch])})
    assert holders == {0: 3} | dict.fromkeys(range(1, 7), 1)
    assert max(step[0].totals["p"] for step in found) == 10


def test_a_token_budget_is_kept_and_divided_evenly():
    graph = documents([1] * 3000)
    costs = np.random.default_rng(0).lognormal(3, 0.9, 3000).astype(int).clip(2, 256)
    found = steps(graph, 4, batch_tokens=12_000, costs={"d": costs}, negatives=kglink.Negatives(uniform=40))
    for step in found[:-1]:
        paid = sum(costs[triple[1]] + 1 for triple in all_triples(graph, step))
        assert 12_000 - 257 < paid <= 12_000
        loads = [costs[b.entities["d"].ids].sum() + len(b.entities["q"].ids) for b in step]
        assert max(loads) < 1.1 * np.mean(loads)
        assert len(step[0].pairs["p"]) > 3 * len(step[-1].pairs["p"])


def test_a_neighbourhood_is_divided_evenly_even_if_it_is_one_group():
    costs = {"q": np.random.default_rng(0).integers(5, 50, 400)}
    none = kglink.Negatives(uniform=0)
    for step in steps(
        documents([400]), 3, batch_size=200, order="neighbourhood", costs=costs, negatives=none
    ):
        loads = [costs["q"][batch.entities["q"].ids].sum() for batch in step]
        assert max(loads) < 1.05 * np.mean(loads)


@pytest.mark.parametrize("seed", range(6))
def test_planned_routes_are_what_the_processes_would_ask_of_each_other(seed):
    graph, size = random_graph(np.random.default_rng(seed)), 2 + seed % 3
    collate, negatives = kglink.Collate(graph), kglink.Negatives(uniform=seed)
    samplers = [kglink.Sampler(graph, 9, rank=r, processes=size, negatives=negatives) for r in range(size)]
    for shares, type in product(zip(*samplers, strict=True), "abc"):
        batches = [*map(collate, shares)]
        ids = [batch.entities[type].ids for batch in batches]
        both = zip(batches, shares, strict=True)
        routes = [kglink.Embedding().step_inputs(b.entities[type], share, type)["route"] for b, share in both]
        for rank, route in enumerate(routes):
            served = [(own[own % size == rank] // size).tolist() for own in ids]
            assert [part.tolist() for part in route.wanted.split(route.served)] == served
            asked = [ids[rank][ids[rank] % size == owner].tolist() for owner in range(size)]
            assert [part.tolist() for part in ids[rank][route.order].split(route.asked)] == asked
            assert route.distinct.tolist() == sorted(set(chain(*served)))
            assert torch.equal(route.distinct[route.places], route.wanted)


@pytest.mark.parametrize("order", ["random", "neighbourhood"])
@pytest.mark.parametrize("size", [1, 16, 97, 500])
def test_a_loader_knows_its_length(toy_graph, order, size):
    sampler = kglink.Sampler(toy_graph, size, rank=2, processes=3, order=order)
    loader = torch.utils.data.DataLoader(sampler, batch_size=None, collate_fn=kglink.Collate(toy_graph))
    assert len(loader) == sum(1 for _ in loader)


@pytest.mark.parametrize("settings", [{"order": "by_head"}, {"batch_tokens": 50}])
def test_a_length_that_changes_with_the_epoch_is_not_guessed(toy_graph, settings):
    with pytest.raises(TypeError, match="not known with batch_tokens, by_head"):
        len(kglink.Sampler(toy_graph, 16, **settings))


def test_no_two_steps_have_one_seed_and_a_resume_keeps_it(toy_graph):
    sampler, collate, batches = kglink.Sampler(toy_graph, 16), kglink.Collate(toy_graph), []
    for epoch in range(2):
        sampler.set_epoch(epoch)
        batches += map(collate, sampler)
    assert len({batch.seed for batch in batches}) == len(batches) == 14
    sampler.cursor = batches[9].next
    assert collate(next(iter(sampler))).seed == batches[10].seed


def test_fill_levels_the_loads():
    assert np.bincount(fill(np.ones(10), np.array([0.0, 20.0, 4.0])), minlength=3).tolist() == [7, 0, 3]


def test_a_rule_must_hand_out_each_triple_once():
    sampler = kglink.Sampler(
        documents([4]), processes=2, divide=lambda step, rank, processes: np.array([0, 1 + rank])
    )
    with pytest.raises(
        kglink.InputError, match=r"train.divide: .* gave 1 to no process and 1 to more than one"
    ):
        next(iter(sampler))


def test_given_false_triples_become_candidates():
    pair = {"head": "e", "tail": "e", "train": table(np.array([[0, 0, 1]])), "predict": "tail"}
    pair["false_triples"] = table(np.array([[0, 0, 5], [0, 0, 6], [0, 0, 7], [2, 0, 8]]))
    graph = kglink.Graph.from_tables({"e": pa.table({"id": range(9)})}, {"p": pair})
    for count in (0, 2, 9):
        ((batch,),) = steps(
            graph, 1, negatives=kglink.Negatives(uniform=0, in_batch=False, false_triples=count)
        )
        assert set(batch.pools["e"].ids.tolist()) <= {5, 6, 7} and len(batch.pools["e"].ids) == min(count, 3)


def rows_of_shards(shards):
    for shard in shards:
        yield from ({"head": n % 11, "tail": n // 11} for n in shard)


@pytest.mark.parametrize("order", ORDERS)
def test_a_stream_with_unequal_shards_loses_and_repeats_nothing(order):
    shards = [range(3), range(3, 100), range(100, 100), range(100, 121)]
    stream = datasets.IterableDataset.from_generator(rows_of_shards, gen_kwargs={"shards": shards})
    pairs = {"p": {"head": "e", "tail": "e", "train": stream, "streaming": True}}
    graph = kglink.Graph.from_tables({"e": pa.table({"id": range(11)})}, pairs)

    def read(cursor):
        samplers = [kglink.Sampler(graph, 8, rank=rank, processes=3, order=order) for rank in range(3)]
        for sampler in samplers:
            sampler.cursor = cursor
        loaders = [
            DataLoader(s, batch_size=None, collate_fn=kglink.Collate(graph), num_workers=2) for s in samplers
        ]
        return list(zip(*map(list, loaders), strict=True))

    found = read(Cursor())
    assert sorted(all_triples(graph, chain(*found))) == [("p", h, 0, t) for h in range(11) for t in range(11)]
    assert summary(graph, chain(*read(found[5][0].next))) == summary(graph, chain(*found[6:]))
    for batch in found[0]:
        check_known(graph, batch, set(all_triples(graph, found[0])))


@pytest.mark.skipif(not SHARED_DATA.exists(), reason="needs WN18RR")
def test_neighbourhoods_need_few_entities(monkeypatch):
    monkeypatch.undo()
    graph, none = kglink.Graph.from_path(SHARED_DATA / "wn18rr"), kglink.Negatives(uniform=0)
    entities = {
        order: sum(len(b.entities["entity"].ids) for (b,) in steps(graph, 1, order=order, negatives=none))
        / 86_835
        for order in ("random", "neighbourhood")
    }
    assert entities["neighbourhood"] < 0.9 and entities["random"] > 1.9
