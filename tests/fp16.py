"""fp16 on a CPU, with real autocast and a real scaler. Accelerate and kglink allow it only on GPUs."""

from contextlib import contextmanager
from unittest.mock import patch

import torch

from kglink.distributed.accelerator import accelerator_for


@contextmanager
def fp16_on_the_cpu(scale):
    @contextmanager
    def with_a_scaler(world, precision):
        with accelerator_for(world, precision) as accelerator:
            accelerator.native_amp = True
            accelerator.scaler = torch.amp.GradScaler("cpu", init_scale=scale, growth_interval=1000)
            yield accelerator

    with (
        patch("kglink.training.trainer.accelerator_for", with_a_scaler),
        patch("kglink.training.setup._precision", lambda *_: ("fp16", "a test")),
    ):
        yield
