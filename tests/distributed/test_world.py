from types import SimpleNamespace

import pytest
import torch
import torch.distributed as dist

from kglink import InputError, KglinkError
from kglink.distributed import joining
from kglink.distributed.world import World


def test_a_gpu_has_one_name(monkeypatch):
    """Accelerate calls a single process's GPU `cuda`, and a loaded model `cuda:0`. The two are compared."""
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    accelerator = SimpleNamespace(process_index=0, num_processes=1, device=torch.device("cuda"))
    assert World(accelerator).device == World(device="cuda:0").device != World(device="cuda:1").device


def test_a_failed_exchange_keeps_its_cause():
    words = "NCCL error in: NCCLUtils.cpp:77\nncclInvalidUsage\nLast error:\nDuplicate GPU detected"
    with pytest.raises(KglinkError) as caught, World().contact():
        raise dist.DistBackendError(f"{words}\nException raised from create\nframe #0: c10::Error")
    assert str(caught.value) == f"an exchange between the processes failed: {words}"


@pytest.mark.parametrize("error", [RuntimeError("an illegal memory access"), torch.OutOfMemoryError("full")])
def test_another_error_within_an_exchange_stays_what_it_is(error):
    with pytest.raises(RuntimeError) as caught, World().contact():
        raise error
    assert caught.value is error


@pytest.mark.parametrize("text", ["0", "-5", "nan", "inf", "10 minutes", "1e9"])
def test_a_timeout_is_a_number_of_seconds(text, monkeypatch):
    monkeypatch.setenv("KGLINK_TIMEOUT", text)
    with pytest.raises(InputError, match="KGLINK_TIMEOUT: must be a number of seconds"):
        joining.timeout()
