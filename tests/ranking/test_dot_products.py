import pytest
import torch

from kglink.ranking import dot_products
from kglink.ranking.exact_scores import DOT_TOLERANCE


@pytest.mark.parametrize("onednn", [False, True])
def test_either_library_stays_within_the_tolerance_of_the_screen(onednn, monkeypatch):
    monkeypatch.setattr(dot_products, "_is_onednn_faster", lambda _: onednn)
    left, right = torch.randn(170, 256, generator=torch.Generator().manual_seed(0)).split([70, 100])
    errors = dot_products.dot_products(left, right) - left.double() @ right.double().T
    assert (errors.abs() < DOT_TOLERANCE * left.norm(dim=1)[:, None] * right.norm(dim=1)).all()
