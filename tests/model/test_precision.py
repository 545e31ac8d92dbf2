import pytest
import torch

from kglink.distributed.devices import CPU
from kglink.model import precision


@pytest.mark.parametrize(
    ("has_bf16", "seconds_in_bf16", "chosen"),
    [(True, 0.25, "bf16"), (True, 0.9, "fp32"), (True, 3.0, "fp32"), (False, 0.25, "fp32")],
)
def test_a_cpu_trains_in_bf16_only_where_a_trial_shows_it_faster(
    monkeypatch, has_bf16, seconds_in_bf16, chosen
):
    seconds = {torch.float32: 1.0, torch.bfloat16: seconds_in_bf16}
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_bf16)
    monkeypatch.setattr(precision, "repeat", lambda product, **_: [9.0, seconds[product().dtype]])
    monkeypatch.setattr(precision, "_gain_of_bf16", precision._gain_of_bf16.__wrapped__)
    assert precision.fastest(CPU) == chosen
