"""Sharding the weights of fine-tuned transformers with FSDP2, when Accelerate's config asks for it.

Only a transformer's backbone is sharded. Each call of it is then collective, forward and backward, so its
encoder runs in `lockstep`: equally often on every process. The helpers pass other tensors through unchanged.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed.tensor import DTensor, distribute_tensor

from kglink.distributed.world import World
from kglink.errors import InputError
from kglink.model.encoders.base import Encoder
from kglink.model.encoders.text.transformer import Transformer
from kglink.model.precision import Precision

DTYPES = {"fp32": None, "bf16": torch.bfloat16, "fp16": torch.float16}


def shard_backbone(sharing: Sequence[Encoder], world: World, precision: Precision) -> None:
    """Shard the backbone of encoders that share their weights, if they have one that is trained."""
    leader = sharing[0]
    if not (world.uses_fsdp and isinstance(leader, Transformer) and not leader.frozen):
        return
    from accelerate import FullyShardedDataParallelPlugin
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    _check_same_layers_run(leader)
    plugin = FullyShardedDataParallelPlugin()  # Reads the launcher's settings, on CPUs too.
    if plugin.activation_checkpointing:
        leader.backbone.gradient_checkpointing_enable({"use_reentrant": False})
    # Under autocast alone, each call would keep a 16-bit copy of all weights for its backward pass.
    policy = MixedPrecisionPolicy(param_dtype=DTYPES[precision], reduce_dtype=torch.float32)
    for module in [*_layers(leader, plugin), leader.backbone]:
        unit = fully_shard(
            module, mesh=world.mesh, reshard_after_forward=plugin.reshard_after_forward, mp_policy=policy
        )
        # The loss is divided by the step's global count already. And gloo has no other reduction than sums.
        unit.set_gradient_divide_factor(1.0)
        unit.set_force_sum_reduction_for_comms(True)
    for encoder in sharing:
        encoder.lockstep = world


def _layers(encoder: Transformer, plugin: Any) -> list[nn.Module]:
    """The modules whose weights are gathered one after another, inner ones first."""
    if plugin.auto_wrap_policy is None:
        return []
    depth = getattr(encoder.config, "num_hidden_layers", None)
    lists = [module for module in encoder.backbone.modules() if isinstance(module, nn.ModuleList)]
    # MPNet, DistilBERT and DeBERTa, among others, do not name their layers.
    guessed = {type(layer).__name__ for modules in lists if len(modules) == depth for layer in modules}
    names = plugin.transformer_cls_names_to_wrap or encoder.backbone._no_split_modules or guessed
    layers = [module for module in encoder.backbone.modules() if type(module).__name__ in names]
    if not layers:
        found = sorted({type(layer).__name__ for modules in lists for layer in modules})
        raise InputError(
            f"model: Accelerate's fsdp_transformer_layer_cls_to_wrap must name the class of the layers of "
            f"{encoder.model}, such as one of {found}"
        )
    return layers[::-1]


def _check_same_layers_run(encoder: Transformer) -> None:
    for key, value in encoder.config.to_dict().items():
        if value and key.endswith(("layerdrop", "_experts")):
            raise InputError(
                f"model: {encoder.model} has {key} {value}, so processes would use different weights in a "
                "call, which FSDP cannot do. Use distributed_type MULTI_GPU."
            )


def is_sharded(tensor: Tensor | None) -> bool:
    return isinstance(tensor, DTensor)


def attach_gradients(weights: Iterable[Tensor], device: torch.device) -> Tensor:
    """Give the sharded ones among `weights` gradients that are views of one buffer, which is returned."""
    shards = [(weight, weight.to_local().shape) for weight in weights if isinstance(weight, DTensor)]
    sizes = [shape.numel() for _, shape in shards]
    buffer = torch.zeros(sum(sizes), device=device)
    for (weight, shape), part in zip(shards, buffer.split(sizes), strict=True):
        weight.grad = DTensor.from_local(
            part.view(shape),
            weight.device_mesh,
            weight.placements,
            shape=weight.shape,
            stride=weight.stride(),
        )
    return buffer


def gathered(tensors: Mapping[str, Tensor], world: World) -> dict[str, Tensor]:
    """The whole tensors on the main process, and none on the others. A device holds one at a time."""
    result = {}
    for name, tensor in tensors.items():
        whole = tensor.detach()
        if isinstance(whole, DTensor):
            whole = world.unshard(whole)
        if world.is_main:
            result[name] = whole.cpu()
    return result


def shard_like(whole: Tensor, weight: Tensor | None) -> Tensor:
    """This process's part of a tensor that has the shape of `weight`. It is not collective."""
    if not isinstance(weight, DTensor) or whole.shape != weight.shape:
        return whole
    return distribute_tensor(whole, weight.device_mesh, weight.placements, src_data_rank=None)
