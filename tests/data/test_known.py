import tracemalloc

import numpy as np
import pytest

from kglink.data.known import KnownAnswers, Packing
from kglink.schema import ANSWER, GIVEN, SPLITS


def as_list(rows, values):
    return list(zip(rows.tolist(), values.tolist(), strict=True))


@pytest.mark.parametrize("seed", range(20))
def test_lookups_equal_a_set(seed):
    random = np.random.default_rng(seed)
    # Numbers that differ by 2^16 collide in the sieve of `among`.
    answers = np.sort(np.concatenate([np.arange(15), np.arange(15) + 2**16]))
    packing = Packing(3, int(answers[-1]) + 1)
    count = random.integers(0, 400) * (seed > 0)
    triples = random.integers(0, 6, count), random.integers(0, 3, count), random.choice(answers, count)
    truth = set(zip(*(column.tolist() for column in triples), strict=True))
    known = KnownAnswers(np.unique(packing.pack(*triples)), packing)

    # Entities beyond those that were packed stand for the ones that `with_entities` adds.
    everyone = np.append(answers, packing.answers + np.arange(3))
    size = random.integers(0, 25)
    given, relations = random.integers(0, 8, size, np.int32), random.integers(0, 3, size, np.int32)
    expected = [
        (i, a) for i in range(size) for a in everyone.tolist() if (given[i], relations[i], a) in truth
    ]
    assert len(known) == len(truth)
    assert as_list(*known.of(given, relations)) == expected

    for start, stop in [(0, 0), (3, 9), (9, 3), (5, 2**20), (packing.answers, packing.answers + 9)]:
        found = as_list(*known.between(given, relations, start, stop))
        assert found == [(row, answer) for row, answer in expected if start <= answer < stop]

    for count in (0, 1, 4, 12, len(everyone)):
        candidates = np.sort(random.choice(everyone, count, replace=False))
        rows, columns = known.among(given, relations, candidates)
        assert sorted(as_list(rows, candidates[columns])) == [e for e in expected if e[1] in candidates]

    asked = random.choice(everyone, size)
    assert known.contains(given, relations, asked).tolist() == [e in expected for e in enumerate(asked)]


def test_among_stays_bounded_when_a_query_has_a_million_answers():
    known = KnownAnswers(np.arange(0, 2_000_000, 2), Packing(1, 2_000_000))
    queries, candidates = np.zeros(64, np.int32), np.arange(100) * 19_999
    tracemalloc.start()
    rows, columns = known.among(queries, queries, candidates)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sorted(as_list(rows, columns)) == [
        (row, column) for row in range(64) for column in range(0, 100, 2)
    ]
    assert peak < 1_000_000


def test_a_draw_does_not_list_the_answers_of_a_hub():
    """Entity 0 has a million even answers, entity 1 has six odd ones, and entity 2 has one."""
    packing, random = Packing(1, 2_000_000), np.random.default_rng(0)
    keys = [np.arange(0, 2_000_000, 2), packing.pack(1, 0, np.arange(1, 12, 2)), [packing.pack(2, 0, 99)]]
    known, given = KnownAnswers(np.concatenate(keys), packing), np.array([1, 2, 3] + [0] * 500)
    tracemalloc.start()
    drawn = known.draw(given, 0 * given, 4, random)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000
    odd, even = set(drawn[drawn % 2 == 1].tolist()), drawn[drawn % 2 == 0]
    assert len(odd) == 5 and 99 in odd and odd < {1, 3, 5, 7, 9, 11, 99}
    assert len(even) == 2000 and np.histogram(even, 4, (0, 2_000_000))[0].min() > 400


@pytest.mark.parametrize("side", ["head", "tail"])
@pytest.mark.parametrize("which", ["train", "all", "false"])
def test_a_graph_knows_its_triples_and_their_symmetric_reverses(graph_of, random_triples, side, which):
    graph = graph_of(file=random_triples(0), false_triples=random_triples(1, 50), symmetric=["r1"])
    parts = [graph.triples("links", split) for split in (SPLITS if which == "all" else ["train"])]
    triples = graph.false_triples("links", "train") if which == "false" else np.concatenate(parts)
    triples = np.concatenate([triples, triples[triples[:, 1] == 1, ::-1]])
    expected = {(row[GIVEN[side]], row[1], row[ANSWER[side]]) for row in triples.tolist()}

    given, relations = np.divmod(np.arange(40 * 3), 3)
    rows, answers = graph.known("links", side, which).of(given, relations)
    assert set(zip(given[rows], relations[rows], answers, strict=True)) == expected
    assert len(rows) == len(expected) > 0
