"""Ranks, top-k and the baseline against sorting all float64 scores, on vectors that tie and nearly tie."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
import torch

import kglink
from kglink.evaluation import evaluator
from kglink.ranking import exact_scores
from kglink.ranking.exact_scores import exact_arithmetic
from kglink.ranking.first_order import retriever_for

ENTITIES, DIM = 300, 32
DECODERS = [kglink.ComplEx, kglink.TransE, kglink.MLP, lambda: kglink.RotatE(norm=1)]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setitem(exact_scores.BLOCK_SCORES, "cpu", 1500)
    monkeypatch.setattr(evaluator, "QUERY_CHUNK", 17)


@pytest.fixture(scope="module")
def graph():
    random = np.random.default_rng(0)
    rows = np.unique(random.integers(0, [25, 3, ENTITIES], (700, 3)), axis=0)
    pair = {"head": "e", "tail": "e"}
    for split, part in zip(
        ("test", "valid", "train"), np.split(random.permutation(rows), [40, 240]), strict=True
    ):
        pair[split] = pa.table(list(part.T), names=["head", "relation", "tail"])
    return kglink.Graph.from_tables({"e": pa.table({"id": range(ENTITIES)})}, {"p": pair})


def vectors_of(kind):
    random = np.random.default_rng(1)
    vectors = random.normal(size=(ENTITIES, DIM)).astype(np.float32)
    if kind == "constant":
        return np.ones_like(vectors)
    if kind == "few distinct":
        return vectors[np.arange(ENTITIES) % 7]
    vectors[100:200] = vectors[:100]
    vectors[200:] = vectors[:100] * (1 + 2e-7 * random.normal(size=(100, DIM)))
    return vectors


def catalogue_of(graph, vectors, make=kglink.ComplEx):
    torch.manual_seed(0)
    decoder = make()
    decoder.build(6, DIM)
    for weight in decoder.parameters():
        weight.data.normal_()
    encoded = kglink.encode_catalogue(lambda rows: rows["x"], {"x": vectors}, kglink.World())
    return kglink.Catalogue(graph, {"e": encoded}, {"p": decoder})


def queries_of(graph, side):
    """Each test query, with its known answers in all splits."""
    turn = 1 if side == "tail" else -1
    every = [
        row[::turn] for split in ("train", "valid", "test") for row in graph.triples("p", split).tolist()
    ]
    for given, relation, answer in (row[::turn] for row in graph.triples("p", "test").tolist()):
        yield given, relation, answer, {row[2] for row in every if row[:2] == [given, relation]}


@torch.no_grad()
def all_scores(catalogue, vectors, side, given, relation):
    decoder, vectors = catalogue.in_float64(catalogue.scorers["p"][0]).decoder, torch.tensor(vectors).double()
    query = decoder.queries(vectors[[given]], torch.tensor([relation + 3 * (side == "head")]))
    return decoder.score_each(query.expand(ENTITIES, -1), vectors).float().tolist()


def rank(scores, answer, rivals):
    return (
        1
        + sum(scores[id] > scores[answer] for id in rivals)
        + sum(scores[id] == scores[answer] for id in rivals) / 2
    )


@pytest.mark.parametrize("make", DECODERS)
@pytest.mark.parametrize("kind", ["near ties", "few distinct", "constant"])
@pytest.mark.parametrize("allowed", [None, np.arange(0, ENTITIES, 3)], ids=["all", "restricted"])
def test_ranks_and_top_k_equal_brute_force(graph, make, kind, allowed):
    vectors = vectors_of(kind)
    catalogue, pool = (
        catalogue_of(graph, vectors, make),
        set(range(ENTITIES) if allowed is None else allowed.tolist()),
    )
    found = kglink.evaluate(catalogue, candidates=None if allowed is None else {"e": allowed})
    for result in found.results:
        queries = [query for query in queries_of(graph, result.side) if query[2] in pool]
        retriever = retriever_for(catalogue, result.pair, result.side, "all", allowed)
        ids, scores = retriever.top(*np.array([query[:2] for query in queries]).T, 5)
        turn = 1 if result.side == "tail" else -1
        counts = Counter(tuple(row[::turn][1:]) for row in graph.triples("p", "train").tolist())
        for row, (given, relation, answer, known) in enumerate(queries):
            expected = all_scores(catalogue, vectors, result.side, given, relation)
            assert result.ranks[row] == rank(expected, answer, pool - known)
            assert result.popularity[row] == rank(
                [counts[relation, id] for id in range(ENTITIES)], answer, pool - known
            )
            best = sorted(pool - known, key=lambda id, scores=expected: (-scores[id], id))[:5]
            assert (ids[row].tolist(), scores[row].tolist()) == (best, [expected[id] for id in best])
    assert found.metrics["queries"] + found.metrics.get("outside_candidates", 0) == 80


def test_top_k_is_padded_where_candidates_run_out(graph):
    catalogue, pair = catalogue_of(graph, vectors_of("constant")), graph.schema.pairs["p"]
    ids, scores = retriever_for(catalogue, pair, "tail", None, np.array([4, 9])).top(
        np.array([0]), np.array([0]), 4
    )
    assert ids.tolist() == [[4, 9, -1, -1]] and scores[0, 2] == -torch.inf


def test_one_score_for_all_gives_the_mean_rank(graph):
    assert kglink.evaluate(catalogue_of(graph, vectors_of("constant"))).metrics["mrr"] == pytest.approx(
        2 / ENTITIES, rel=0.05
    )


@pytest.mark.parametrize("make", DECODERS)
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_score_that_is_not_finite_is_an_error_even_for_a_bystander(graph, make, value):
    vectors = vectors_of("near ties")
    vectors[max(set(range(ENTITIES)) - set(graph.triples("p", "test").ravel().tolist())), 3] = value
    with pytest.raises(kglink.KglinkError, match="not finite"):
        kglink.evaluate(catalogue_of(graph, vectors, make))


def test_ranks_ignore_the_callers_autocast(graph):
    catalogue = catalogue_of(graph, vectors_of("near ties"), kglink.MLP)
    with torch.autocast("cpu", torch.bfloat16):
        found = kglink.evaluate(catalogue).metrics
    assert found == kglink.evaluate(catalogue).metrics


def test_groups_a_sample_and_a_custom_metric(graph):
    class Top50(kglink.Metric):
        def of_ranks(self, ranks):
            return ranks <= 50

    catalogue = catalogue_of(graph, vectors_of("near ties"))
    whole = kglink.evaluate(catalogue, metrics=[Top50()])
    ranks, rows = (
        np.concatenate([r.ranks for r in whole.results]),
        np.tile(graph.triples("p", "test"), (2, 1)),
    )
    unseen = ~np.isin(rows[:, [0, 2]], graph.triples("p", "train")[:, [0, 2]]).all(axis=1)
    assert whole.metrics["by_relation"]["1"]["Top50"] == pytest.approx(np.mean(ranks[rows[:, 1] == 1] <= 50))
    assert whole.metrics["by_seen"]["unseen"]["mean_rank"] == pytest.approx(ranks[unseen].mean())
    assert whole.metrics["by_side"]["head"]["mrr"] == pytest.approx(np.mean(1 / ranks[40:]))
    sample = kglink.evaluate(catalogue, sample=20).metrics
    assert (sample["queries"], sample["sampled_from"]) == (20, 80) and "sampled_from" not in whole.metrics


@pytest.mark.parametrize("sample", [1, 7, 50, 10_000])
def test_a_sample_keeps_to_its_number_however_many_relations_and_pairs(sample):
    def pair(shift, **more):
        rows = [(n, f"r{n}", (n + shift) % ENTITIES) for n in range(40)]
        table = pa.table(list(zip(*rows, strict=True)), names=["head", "relation", "tail"])
        return {"head": "e", "tail": "e", "train": table, "test": table, **more}

    pairs = {"p": pair(1), "q": pair(2, predict="tail"), "r": pair(3)}
    graph = kglink.Graph.from_tables({"e": pa.table({"id": range(ENTITIES)})}, pairs)
    encoded = kglink.encode_catalogue(lambda rows: rows["x"], {"x": vectors_of("near ties")}, kglink.World())
    decoders = dict.fromkeys(pairs, lambda heads, _, tails: (heads * tails).sum(1))
    catalogue = kglink.Catalogue(graph, {"e": encoded}, decoders)
    metrics = kglink.evaluate(catalogue, sample=sample).metrics
    assert metrics["queries"] == min(sample, 200)
    if sample == 50:
        assert [part["queries"] for part in metrics["by_pair"].values()] == [20, 10, 20]


class Named(kglink.Metric):
    def __init__(self, name, of_ranks=lambda ranks: ranks <= 5):
        self.name, self.of_ranks = name, of_ranks


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sample": 0}, "sample: must be"),
        ({"sample": -5}, "sample: must be"),
        ({"sample": 0.5}, "sample: must be"),
        ({"candidates": {"f": np.arange(9)}}, "no entity type 'f'"),
        ({"candidates": {"e": np.arange(-1, ENTITIES)}}, "numbers from 0 to 299"),
        ({"metrics": [Named("mrr")]}, "'mrr' is taken"),
        ({"metrics": [Named("mine"), Named("mine")]}, "'mine' is taken"),
        ({"metrics": [Named("mine", torch.mean)]}, "a value for each"),
    ],
)
def test_a_bad_argument_of_evaluate_is_explained(graph, arguments, message):
    with pytest.raises(kglink.InputError, match=message):
        kglink.evaluate(catalogue_of(graph, vectors_of("constant")), **arguments)


def test_products_are_fp32_whatever_the_caller_has_switched_on():
    left, right = torch.randn(256, 256), torch.randn(256, 256)
    wanted = left @ right
    torch.set_float32_matmul_precision("medium")
    try:
        with exact_arithmetic(left.device):
            assert torch.equal(left @ right, wanted)
        assert torch.backends.mkldnn.matmul.fp32_precision == "bf16"
    finally:
        torch.set_float32_matmul_precision("highest")
