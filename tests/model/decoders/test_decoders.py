import pytest
import torch
import torch.nn.functional as F

import kglink
from kglink.model.decoders import base
from tests.pretend_gpu import DEVICE, PretendGpu


def as_complex(vector):
    return torch.complex(*vector.chunk(2))


def rotated(decoder, h, r, t):
    return as_complex(h) * torch.exp(1j * decoder.relations[r]) - as_complex(t)


def mlp(decoder, h, r, t):
    scale, shift = decoder.relations[r].chunk(2)
    return (
        h
        + decoder.outer.weight @ F.gelu((decoder.inner.weight @ h + decoder.inner.bias) * (1 + scale) + shift)
    ) @ t


class OnlyEach(kglink.DistMult):
    def score_each(self, queries, candidates):
        return (queries * candidates).tanh().sum(-1)


class OnlyMatrix(kglink.DistMult):
    def score(self, queries, candidates):
        return (queries @ candidates.T).tanh()


TEXTBOOK = {
    "dot": (kglink.Dot, lambda d, h, r, t: (h + d.relations[r]) @ t),
    "distmult": (kglink.DistMult, lambda d, h, r, t: (h * d.relations[r] * t).sum()),
    "complex": (
        kglink.ComplEx,
        lambda d, h, r, t: (as_complex(h) * as_complex(d.relations[r]) * as_complex(t).conj()).sum().real,
    ),
    "transe": (kglink.TransE, lambda d, h, r, t: -(h + d.relations[r] - t).norm()),
    "transe-1": (lambda: kglink.TransE(norm=1), lambda d, h, r, t: -(h + d.relations[r] - t).norm(1)),
    "rotate": (kglink.RotatE, lambda *given: -rotated(*given).norm()),
    "rotate-1": (lambda: kglink.RotatE(norm=1), lambda *given: -rotated(*given).abs().sum()),
    "rescal": (kglink.Rescal, lambda d, h, r, t: h @ d.relation_matrices[r] @ t),
    "mlp": (kglink.MLP, mlp),
    "only score_each": (OnlyEach, lambda d, h, r, t: (h * d.relations[r] * t).tanh().sum()),
    "only score": (OnlyMatrix, lambda d, h, r, t: (h * d.relations[r] * t).sum().tanh()),
}


def built(name):
    torch.manual_seed(0)
    decoder = TEXTBOOK[name][0]()
    decoder.build(4, 6)
    for weight in decoder.parameters():
        weight.data.normal_()
    return decoder.double()


@pytest.mark.parametrize("name", TEXTBOOK)
def test_scores_and_gradients_equal_the_textbook_formula(name, monkeypatch):
    monkeypatch.setattr(base, "CHUNK_NUMBERS", 100)
    decoder, relations = built(name), torch.tensor([3, 0, 3, 1, 0])
    heads, tails = (torch.randn(n, 6, dtype=torch.float64, requires_grad=True) for n in (5, 7))
    formula = TEXTBOOK[name][1]
    expected = torch.stack(
        [formula(decoder, h, r, t) for h, r in zip(heads, relations, strict=True) for t in tails]
    ).view(5, 7)
    queries, candidates = decoder.queries(heads, relations), decoder.candidates(tails)
    found = decoder.score(queries, candidates)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(decoder.score_each(queries, candidates[:5]), expected.diagonal())
    inputs, weights = [heads, tails, *decoder.parameters()], torch.randn_like(found)
    torch.testing.assert_close(
        torch.autograd.grad(found, inputs, weights), torch.autograd.grad(expected, inputs, weights)
    )


@pytest.mark.parametrize(
    "relations", [[2], [3, 0, 3, 1, 0], [1] * 9, [0, 1, 2, *[3] * 10], [0, 1, 2, 3] * 2, []]
)
def test_rescal_on_a_gpu_gives_the_same_without_waiting(relations):
    decoder, relations = built("rescal"), torch.tensor(relations, dtype=torch.int64)
    given = torch.randn(len(relations), 6, dtype=torch.float64, requires_grad=True)
    expected = (given[:, None] @ decoder.relation_matrices[relations])[:, 0]
    with PretendGpu() as gpu:
        decoder.relation_matrices.data = decoder.relation_matrices.data.to(DEVICE, non_blocking=True)
        moved = (tensor.to(DEVICE, non_blocking=True) for tensor in (given, relations))
        found = decoder.queries(*moved)
    inputs, weights = [given, decoder.relation_matrices], torch.randn_like(found)
    torch.testing.assert_close(found, expected)
    gradients = (torch.autograd.grad(each, inputs, weights) for each in (found, expected))
    torch.testing.assert_close(*gradients)
    assert not gpu.waits


@pytest.mark.parametrize("name", TEXTBOOK)
def test_no_queries_and_no_candidates_are_normal(name):
    decoder, vectors = built(name), torch.ones(3, 6, dtype=torch.float64)
    none = decoder.queries(vectors[:0], torch.zeros(0, dtype=torch.int64))
    assert decoder.score(none, vectors).shape == (0, 3)
    assert decoder.score(vectors, vectors[:0]).shape == (3, 0)
    assert decoder.score_each(none, vectors[:0]).shape == (0,)


@pytest.mark.parametrize("name", TEXTBOOK)
def test_no_tensor_of_queries_by_candidates_by_dim_is_kept(name):
    decoder, kept = built(name), []
    heads, tails = (torch.randn(50, 6, dtype=torch.float64, requires_grad=True) for _ in range(2))
    with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x.numel()) or x, lambda x: x):
        decoder.score(decoder.queries(heads, torch.arange(50) % 4), tails)
    assert 0 < max(kept) <= 50 * 50


@pytest.mark.parametrize("name", ["transe", "rotate", "rotate-1"])
def test_a_distance_of_zero_has_a_finite_gradient(name):
    vectors = torch.ones(2, 6, dtype=torch.float64, requires_grad=True)
    (built(name).score(vectors, vectors).sum() + built(name).score_each(vectors, vectors).sum()).backward()
    assert vectors.grad.isfinite().all()


@pytest.mark.parametrize("name", TEXTBOOK)
def test_a_decoder_can_start_as_the_identity(name):
    decoder, vectors = TEXTBOOK[name][0](), torch.randn(4, 6)
    decoder.build(4, 6)
    decoder.start_as_identity()
    torch.testing.assert_close(decoder.queries(vectors, torch.arange(4)), vectors)
