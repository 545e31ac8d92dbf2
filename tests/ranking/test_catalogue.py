"""A catalogue of one's own vectors, with decoders or with functions that score triples."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch

import kglink
from kglink.ranking import exact_scores, function_decoder
from tests.launch import launch

ENTITIES, DIM = 200, 8


class Noisy(kglink.Dot):
    def candidates(self, vectors):
        return torch.nn.functional.dropout(vectors, 0.5, self.training)


@pytest.fixture(scope="module")
def graph():
    links = pa.table({"head": range(ENTITIES), "tail": np.roll(range(ENTITIES), 1)})
    return kglink.Graph.from_tables({"e": {}}, {"p": {"head": "e", "tail": "e", "file": links}})


def catalogue_of(graph, decoder, count=ENTITIES):
    rows = {"x": np.random.default_rng(0).normal(size=(count, DIM)).astype(np.float32)}
    vectors = kglink.encode_catalogue(lambda rows: rows["x"], rows, kglink.World())
    return kglink.Catalogue(graph, {"e": vectors}, {"p": decoder})


def test_a_decoder_in_training_mode_ranks_without_dropout_and_is_left_alone(graph):
    decoder = Noisy()
    decoder.build(2, DIM)
    found = kglink.evaluate(catalogue_of(graph, decoder)).metrics
    assert decoder.training
    assert found == kglink.evaluate(catalogue_of(graph, decoder.eval())).metrics


def test_vectors_must_be_those_of_all_entities(graph):
    with pytest.raises(kglink.InputError, match="201 vectors for the 200 entities of 'e'"):
        catalogue_of(graph, kglink.Dot(), ENTITIES + 1)


class Network(torch.nn.Module):
    """Tells a head from a tail, also under a symmetric relation."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.relations, self.dropout = torch.nn.Embedding(3, DIM), torch.nn.Dropout()
        self.inner, self.outer = torch.nn.Linear(3 * DIM, 13), torch.nn.Linear(13, 1)

    def forward(self, heads, relations, tails):
        hidden = self.inner(torch.cat([heads, self.relations(relations), tails], 1)).tanh()
        return self.outer(self.dropout(hidden))[:, 0]


def closure():
    network = Network().eval()
    return lambda heads, relations, tails: network(heads, relations, tails)


def unsteady():
    """Its last bits depend on a triple's place in the batch, as those of a matrix product can."""
    score = closure()
    return lambda *triples: score(*triples) * (1 + 1.2e-7 * (torch.arange(len(triples[0])) % 3))


VECTORS = np.random.default_rng(1).normal(size=(50, DIM)).astype(np.float32)[np.arange(ENTITIES) % 50]


def three_relations():
    random = np.random.default_rng(0)
    rows = random.permutation(np.unique(random.integers(0, [15, 3, ENTITIES], (500, 3)), axis=0))
    pair = {"head": "e", "tail": "e", "symmetric": ["1"]}
    for split, part in zip(("test", "train"), np.split(rows, [40]), strict=True):
        pair[split] = pa.table(list(part.T), names=["head", "relation", "tail"])
    return kglink.Graph.from_tables({"e": pa.table({"id": range(ENTITIES)})}, {"p": pair})


def ranks_by(score, world, **options):
    vectors = kglink.encode_catalogue(lambda rows: rows["x"], {"x": VECTORS}, world)
    catalogue = kglink.Catalogue(three_relations(), {"e": vectors}, {"p": score})
    return {result.side: result.ranks.tolist() for result in kglink.evaluate(catalogue, **options).results}


@torch.no_grad()
def plain_ranks(candidates=range(ENTITIES)):
    graph, network, vectors = three_relations(), Network().eval().double(), torch.tensor(VECTORS).double()
    known = {tuple(row) for split in ("train", "test") for row in graph.triples("p", split).tolist()}
    known |= {(t, r, h) for h, r, t in known if graph.schema.pairs["p"].relations[r] == "1"}
    ranks = {"tail": [], "head": []}
    for h, r, t in graph.triples("p", "test").tolist():
        for side, answer in (("tail", t), ("head", h)):
            rivals = {(h, r, n) if side == "tail" else (n, r, t) for n in candidates} - known
            heads, relations, tails = torch.tensor([(h, r, t), *rivals]).T
            own, *scores = network(vectors[heads], relations, vectors[tails]).float().tolist()
            if answer in candidates:
                ranks[side].append(1 + sum(score > own for score in scores) + scores.count(own) / 2)
    return ranks


@pytest.mark.parametrize("make", [Network, closure, unsteady, lambda: Network().eval().forward])
def test_a_function_or_module_ranks_as_brute_force_does_and_equal_vectors_tie(make, monkeypatch):
    monkeypatch.setitem(exact_scores.BLOCK_SCORES, "cpu", 3000)
    expected = plain_ranks()
    assert any(rank % 1 for rank in expected["head"])
    assert ranks_by(make(), kglink.World()) == expected
    assert ranks_by(make(), kglink.World(), candidates={"e": np.arange(120)}) == plain_ranks(range(120))


def test_a_function_gets_bounded_fp32_batches_and_a_module_is_left_alone():
    network, calls = Network(), set()
    network.register_forward_pre_hook(lambda _, inputs: calls.add(tuple((x.shape, x.dtype) for x in inputs)))
    ranks_by(network, kglink.World())
    vectors = ((function_decoder.ROWS, DIM), torch.float32)
    assert calls == {(vectors, ((function_decoder.ROWS,), torch.int64), vectors)}
    assert network.training and network.inner.weight.dtype == torch.float32


def test_a_function_ranks_alike_on_three_processes(tmp_path):
    launch([__file__], 3, cwd=tmp_path)
    assert json.loads((tmp_path / "found.json").read_text()) == [3, plain_ranks()]


def without_inverses():
    decoder = kglink.DistMult()
    decoder.build(1, DIM)
    return decoder


@pytest.mark.parametrize(
    ("decoder", "cause"),
    [
        ("complex", "must be callable"),
        (None, "must be callable"),
        (kglink.ComplEx(), "relations"),
        (kglink.ComplEx, "arguments"),
        (without_inverses(), "out of range"),
        (lambda heads, tails: (heads * tails).sum(1), "takes 2 positional arguments"),
        (lambda heads, relations, tails: heads @ tails.T, r"got \[1024, 1024\]"),
        (lambda heads, relations, tails: heads[:, :1], r"got \[1024, 1\]"),
        (lambda heads, relations, tails: None, "got NoneType"),
        (Network().forward, "eval mode"),
    ],
)
def test_anything_else_is_told_what_is_needed(graph, decoder, cause):
    with pytest.raises(kglink.InputError, match=rf"'p' needs .*build\(2, dim\).*score\(heads.*{cause}"):
        catalogue_of(graph, decoder)


def test_vectors_and_decoders_must_come_by_name(graph):
    with pytest.raises(kglink.InputError, match="result of encode_catalogue"):
        kglink.Catalogue(graph, {"e": torch.zeros(ENTITIES, DIM)}, {"p": closure()})
    vectors = kglink.encode_catalogue(lambda rows: rows["x"], {"x": VECTORS}, kglink.World())
    with pytest.raises(kglink.InputError, match="'p' needs a decoder by its name"):
        kglink.Catalogue(graph, {"e": vectors}, closure())


def test_a_function_whose_score_is_not_finite_is_an_error():
    with pytest.raises(kglink.KglinkError, match="not finite"):
        ranks_by(lambda heads, relations, tails: tails[:, 0].log(), kglink.World())


if __name__ == "__main__":
    world = kglink.World.launched()
    found = ranks_by(unsteady(), world)
    if world.is_main:
        Path("found.json").write_text(json.dumps([world.size, found]))
