"""An `Accelerator` with one run's settings."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from accelerate import Accelerator, DistributedType, ParallelismConfig, PartialState
from accelerate.state import AcceleratorState, GradientState
from accelerate.utils import DistributedDataParallelKwargs, GradientAccumulationPlugin, GradScalerKwargs
from torch.distributed.device_mesh import init_device_mesh

from kglink.distributed.world import World


@contextmanager
def accelerator_for(world: World, precision: str, fsdp_plugin: Any = None) -> Iterator[Accelerator]:
    """Accelerate keeps its settings for the whole process, and refuses to change them. But a process may
    train several models, each in its own precision, so the settings are swapped in here and put back after.
    """
    shared = [state._shared_state for state in (PartialState, AcceleratorState, GradientState)]
    before = [dict(values) for values in shared]
    try:
        AcceleratorState()._mixed_precision = mixed_precision = "no" if precision == "fp32" else precision
        accelerator = Accelerator(
            mixed_precision=mixed_precision,
            device_placement=False,  # `LinkModel.place` has done that.
            step_scheduler_with_optimizer=False,  # Or the scheduler would advance once for each process.
            # A micro-batch's loss is divided by the whole step's count already.
            gradient_accumulation_plugin=GradientAccumulationPlugin(num_steps=1),
            kwargs_handlers=[
                # A process may have no entity of some type in a step, and then does not call its encoders.
                DistributedDataParallelKwargs(find_unused_parameters=True, gradient_as_bucket_view=True),
                GradScalerKwargs(init_scale=2.0**14, growth_interval=1000),
            ],
        )
        accelerator.sync_gradients = True  # The caller's own `accumulate` may have left optimisers waiting.
        if fsdp_plugin:  # Accelerate turns FSDP on by itself only on GPUs.
            PartialState().distributed_type = DistributedType.FSDP
            state = AcceleratorState()
            state.fsdp_plugin = fsdp_plugin
            state.parallelism_config = ParallelismConfig(dp_shard_size=world.size)
            names = tuple(state.parallelism_config.fsdp_dim_names)
            state.device_mesh = init_device_mesh(world.device.type, (world.size,), mesh_dim_names=names)
        yield accelerator
    finally:
        for values, earlier in zip(shared, before, strict=True):
            values.update(earlier)
