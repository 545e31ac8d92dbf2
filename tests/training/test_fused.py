"""The hand-written gradients against autograd's."""

import pytest
import torch

from kglink.model.decoders.complex import multiply
from kglink.training.fused import Penalty, SoftmaxInBf16, SoftmaxOfProducts


def with_gradients(function, inputs, weights):
    inputs = [tensor.clone().requires_grad_() for tensor in inputs]
    result = function(*inputs)
    return [result, *torch.autograd.grad(result, inputs, weights)]


@pytest.mark.parametrize(("function", "tolerance"), [(SoftmaxOfProducts, 1e-6), (SoftmaxInBf16, 0.01)])
@pytest.mark.parametrize("shifted", [False, True])
@pytest.mark.parametrize(("m", "n"), [(2, 0), (1, 1), (32, 31), (32, 32), (45, 100)])
def test_the_softmax_of_products_is_the_cross_entropy(m, n, shifted, function, tolerance):
    torch.manual_seed(m + n)
    inputs = [torch.randn(m), torch.randn(m, 16), torch.randn(n, 16) / 4]
    is_known = torch.rand(m, n) < 0.2
    is_known[m // 2] = True  # A query without any negative.
    known, weights = is_known.nonzero().T, torch.rand(m)
    shifts = 2 * torch.rand(n) if shifted else None

    def plain(positives, queries, candidates):
        scores = (queries @ candidates.T + (shifts if shifted else 0)).masked_fill(is_known, -torch.inf)
        return -torch.cat([positives[:, None], scores], 1).log_softmax(1)[:, 0]

    fused = with_gradients(lambda *tensors: function.apply(*tensors, known, shifts), inputs, weights)
    for found, wanted in zip(fused, with_gradients(plain, inputs, weights), strict=True):
        assert (found - wanted).norm() <= tolerance * wanted.norm()


@pytest.mark.parametrize(("function", "largest"), [(SoftmaxOfProducts, 501.1), (SoftmaxInBf16, 87.3)])
def test_extreme_scores_keep_their_gradients(function, largest):
    positives, known = torch.tensor([12.0, -500.0]), torch.empty(2, 0, dtype=torch.int64)
    losses, slopes, *_ = with_gradients(
        lambda *tensors: function.apply(*tensors, known, None),
        [positives, torch.zeros(2, 4), torch.zeros(3, 4)],
        torch.ones(2),
    )
    small = 3 * float(torch.tensor(-12.0).exp())
    assert losses.tolist() == pytest.approx([small, largest], rel=0.01)
    assert slopes.tolist() == pytest.approx([-small, -1], rel=0.01)


@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize(("n3", "l2"), [(0.1, 0), (0, 0.2), (0.1, 0.2)])
def test_the_penalty_is_of_each_numbers_length(parts, n3, l2):
    torch.manual_seed(0)
    factors, weights = torch.randn(5, parts, 7), torch.rand(5)
    factors[0] = 0

    def plain(factors):
        return (n3 * factors.norm(dim=1) ** 3 + l2 * factors.norm(dim=1) ** 2).sum(1)

    fused = with_gradients(lambda factors: Penalty.apply(factors, n3, l2), [factors], weights)
    torch.testing.assert_close(fused, with_gradients(plain, [factors], weights))


def test_the_complex_product_is_torchs():
    torch.manual_seed(0)
    inputs, weights = [torch.randn(5, 8), torch.randn(5, 8)], torch.randn(5, 8)

    def plain(left, right):
        product = torch.complex(*left.chunk(2, 1)) * torch.complex(*right.chunk(2, 1))
        return torch.cat([product.real, product.imag], 1)

    torch.testing.assert_close(
        with_gradients(multiply, inputs, weights), with_gradients(plain, inputs, weights)
    )
