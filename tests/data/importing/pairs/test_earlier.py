"""Splitting a grown file again, so that the old triples keep their splits."""

import numpy as np
import pyarrow as pa
import pytest

from kglink.data.importing.pairs.earlier import are_stored
from kglink.schema import SPLITS

SHARES = {"valid": 0.15, "test": 0.2}
KINDS = {
    "random": {"split": SHARES},
    "counts": {"split": {"valid": 30, "test": 40}},
    "symmetric": {"split": SHARES, "symmetric": ["r0"]},
    "head": {"split": SHARES | {"by": "head"}},
    "tail": {"split": SHARES | {"by": "tail"}},
    "time": {"split": SHARES, "time": "time"},
    "events": {"split": SHARES, "time": "time", "repeats": True, "symmetric": ["r0"]},
    "each head": {"split": SHARES | {"per": "head"}, "time": "time"},
}


def table(rows):
    return pa.table(dict(zip(["head", "relation", "tail", "time"], zip(*rows, strict=True), strict=True)))


def splits_of(graph):
    """Each link's split. An event is a link with its time."""
    pair, ids, found = graph.schema.pairs["links"], graph.entities["entity"].ids.to_pylist(), {}
    for split in SPLITS:
        for row, (h, r, t) in enumerate(graph.triples("links", split).tolist()):
            time = graph.times("links", split)[row] if pair.repeats else None
            found[ids[h], pair.relations[r], ids[t], time] = split
    return found


@pytest.fixture
def rows(random_triples):
    """Old rows, and new ones with further entities, whose ids sort among the old, and a further relation."""
    old = [(*triple, n // 3) for n, triple in enumerate(random_triples(0, 400, entities=30))]
    new = [(*triple, 150 + n // 3) for n, triple in enumerate(random_triples(1, 400, 120, relations=4))]
    return old, new


@pytest.mark.parametrize("kind", KINDS)
def test_old_triples_keep_their_splits(graph_of, rows, tiny_chunks, kind):
    if kind in ("symmetric", "each head"):
        tiny_chunks()
    old = graph_of(file=table(rows[0]), **KINDS[kind])
    grown = graph_of(file=table(rows[1] + rows[0]), **KINDS[kind])
    before, anew, after = map(splits_of, (old, grown, grown.split_like(old)))
    assert not before.items() <= anew.items()
    assert before.items() <= after.items()
    assert after.keys() == anew.keys()
    new = [split for link, split in after.items() if link not in before]
    expected = {"time": {"test"}, "events": {"test"}, "counts": {"train"}}.get(kind, set(SPLITS))
    assert set(new) == expected
    assert splits_of(old.split_like(old)) == before


def test_the_sizes_follow_the_shares_and_training_covers_the_new_entities(graph_of, rows, spelled):
    old = graph_of(file=table(rows[0]), split=SHARES)
    kept = graph_of(file=table(rows[0] + rows[1]), split=SHARES).split_like(old)
    train, valid, test = (spelled(kept, split=split) for split in SPLITS)
    total = len(train | valid | test)
    assert [len(valid), len(test)] == pytest.approx([0.15 * total, 0.2 * total], abs=1.5)
    assert {id for h, _, t in valid | test for id in (h, t)} <= {id for h, _, t in train for id in (h, t)}
    assert "triples keep the splits" in str(kept.report()["warnings"])


def test_a_held_out_entity_stays_out_of_training(graph_of, rows, spelled):
    old = graph_of(file=table(rows[0]), **KINDS["head"])
    kept = graph_of(file=table(rows[0] + rows[1]), **KINDS["head"]).split_like(old)
    seen = [{id for h, _, t in spelled(graph, split="train") for id in (h, t)} for graph in (old, kept)]
    held_out = set(old.entities["entity"].ids.to_pylist()) - seen[0]
    assert held_out and not held_out & seen[1]


@pytest.mark.parametrize("kind", ["head", "time", "each head"])
def test_no_trained_triple_is_held_out_when_the_kind_of_split_changes(graph_of, rows, spelled, kind):
    old = graph_of(file=table(rows[0]), split=SHARES)
    kept = graph_of(file=table(rows[0] + rows[1]), **KINDS[kind]).split_like(old)
    assert spelled(old, split="train") <= spelled(kept, split="train")
    assert spelled(kept, split="test")


def test_the_settings_can_ask_for_other_splits(graph_of, rows, spelled):
    old, grown = graph_of(file=table(rows[0]), **KINDS["time"]), table(rows[0] + rows[1])
    for split in (SHARES | {"keep": False}, {"valid": 200, "test": 250}):
        graph = graph_of(file=grown, time="time", split=split)
        assert splits_of(graph.split_like(old)) == splits_of(graph)
    old = graph_of(file=table(rows[0]), split=SHARES)
    kept = graph_of(file=grown, split={"valid": 0.15, "test": 0}).split_like(old)
    assert spelled(old, split="test") <= spelled(kept, split="train")
    assert spelled(old, split="valid") <= spelled(kept, split="valid")


@pytest.mark.parametrize("count", [0, 1, 2, 7, 100])
def test_the_search_agrees_with_a_set(count):
    random = np.random.default_rng(count)
    stored, wanted = np.unique(random.integers(0, 4, (count, 4)), axis=0), random.integers(-1, 5, (900, 4))
    is_symmetric = wanted[:, 1] == 0
    for width, times in ((3, None), (4, wanted[:, 3])):
        known = {tuple(row[:width]) for row in stored.tolist()}
        known |= {(t, r, h, *rest) for h, r, t, *rest in known if r == 0}
        found = are_stored(stored[:, :3], stored[:, 3], wanted[:, :3], times, is_symmetric)
        assert found.tolist() == [tuple(row[:width]) in known for row in wanted.tolist()]
