import pytest
import torch
import torch.nn.functional as F

import kglink


def adversarial(positive, negatives):
    weights = (0.5 * negatives).softmax(0).detach()
    return -F.logsigmoid(3 + positive) - (weights * F.logsigmoid(-negatives - 3)).sum()


FORMULAS = [
    (kglink.Softmax(), lambda positive, negatives: -torch.cat([positive[None], negatives]).log_softmax(0)[0]),
    (
        kglink.Margin(2),
        lambda positive, negatives: F.relu(2 + negatives - positive).sum() / max(len(negatives), 1),
    ),
    (kglink.Adversarial(margin=3, sharpness=0.5), adversarial),
]


@pytest.mark.parametrize(("loss", "formula"), FORMULAS)
@pytest.mark.parametrize("candidates", [0, 6])
def test_losses_and_gradients_equal_the_formula_on_the_unmasked_negatives(loss, formula, candidates):
    torch.manual_seed(0)
    positives, negatives = ((5 * torch.randn(*shape)).requires_grad_() for shape in ([4], [4, candidates]))
    known = torch.rand(4, candidates) < torch.tensor([0, 0.3, 0.6, 1])[:, None]
    found = loss(positives, negatives.masked_fill(known, -torch.inf))
    expected = torch.stack([formula(positives[row], negatives[row][~known[row]]) for row in range(4)])
    torch.testing.assert_close(found, expected)
    gradients = (
        torch.autograd.grad(x, [positives, negatives], torch.arange(1.0, 5)) for x in (found, expected)
    )
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("loss", [loss for loss, _ in FORMULAS])
def test_scores_of_16_bits_give_a_loss_of_32(loss):
    negatives = torch.tensor([[300.0, -2.0]], dtype=torch.bfloat16, requires_grad=True)
    found = loss(torch.tensor([1.0]), negatives)
    found.backward()
    assert torch.equal(found, loss(torch.tensor([1.0]), negatives.float())) and negatives.grad[0, 0] > 0
