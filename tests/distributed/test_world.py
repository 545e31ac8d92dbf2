from types import SimpleNamespace

import torch

from kglink.distributed.world import World


def test_a_gpu_has_one_name(monkeypatch):
    """Accelerate calls a single process's GPU `cuda`, and a loaded model `cuda:0`. The two are compared."""
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    accelerator = SimpleNamespace(process_index=0, num_processes=1, device=torch.device("cuda"))
    assert World(accelerator).device == World(device="cuda:0").device != World(device="cuda:1").device
