"""Sharding the weights of fine-tuned transformers with FSDP2, when Accelerate's config asks for it.

Only a transformer's backbone is sharded. Each call of it is then collective, forward and backward, so its
encoder runs in `lockstep`: equally often on every process. The helpers pass other tensors through unchanged.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed.tensor import DTensor, distribute_tensor

from kglink.distributed.accelerator import accelerator_for
from kglink.distributed.world import World
from kglink.errors import InputError
from kglink.model.encoders.base import Encoder
from kglink.model.encoders.text.backbones import recompute_activations
from kglink.model.precision import DTYPES, Precision


def shard_backbone(sharing: Sequence[Encoder], world: World, precision: Precision) -> None:
    """Shard the backbone of encoders that share their weights, if they have one that is trained."""
    if not (world.uses_fsdp and sharing[0].abilities.fine_tuned):
        return
    from accelerate import FullyShardedDataParallelPlugin
    from torch.distributed.fsdp import FSDPModule, MixedPrecisionPolicy

    backbone = sharing[0].abilities.backbone
    _check_same_layers_run(backbone)
    plugin = FullyShardedDataParallelPlugin()  # Reads the launcher's settings, on CPUs too.
    if plugin.activation_checkpointing:  # Accelerate's way would wrap the layers, and rename their weights.
        recompute_activations(backbone)
        plugin.activation_checkpointing = False
    if plugin.auto_wrap_policy:
        plugin.transformer_cls_names_to_wrap = _layer_classes(backbone, plugin.transformer_cls_names_to_wrap)
    # Under autocast alone, each call would keep a 16-bit copy of all weights for its backward pass.
    plugin.mixed_precision_policy = MixedPrecisionPolicy(DTYPES[precision], reduce_dtype=torch.float32)
    with accelerator_for(world, precision, plugin) as accelerator:
        # Accelerate 1.15 shards a model only beside an optimiser, and the real one is made later.
        accelerator.prepare(backbone, torch.optim.SGD([{"params": []}]))
    backbone.set_reshard_after_forward(plugin.reshard_after_forward, recurse=False)
    for unit in backbone.modules():
        if isinstance(unit, FSDPModule):
            unit.set_force_sum_reduction_for_comms(True)  # gloo has no other reduction.
    for encoder in sharing:
        encoder.lockstep = world


def _layer_classes(backbone: Any, given: list[str] | None) -> list[str]:
    """The classes of the modules whose weights are gathered one after another."""
    depth = getattr(backbone.config, "num_hidden_layers", None)
    lists = [module for module in backbone.modules() if isinstance(module, nn.ModuleList)]
    # MPNet, DistilBERT and DeBERTa, among others, do not name their layers.
    guessed = {type(layer).__name__ for modules in lists if len(modules) == depth for layer in modules}
    words = backbone.get_input_embeddings()  # Accelerate shards these itself, and fails if a layer has them.
    present = {type(module).__name__ for module in backbone.modules() if words not in module.modules()}
    if not (names := present.intersection(given or backbone._no_split_modules or guessed)):
        found = sorted({type(layer).__name__ for modules in lists for layer in modules})
        raise InputError(
            f"model: Accelerate's fsdp_transformer_layer_cls_to_wrap must name the class of the layers of "
            f"{backbone.name_or_path}, such as one of {found}"
        )
    return sorted(names)


def _check_same_layers_run(backbone: Any) -> None:
    for key, value in backbone.config.to_dict().items():
        if value and key.endswith(("layerdrop", "_experts")):
            raise InputError(
                f"model: {backbone.name_or_path} has {key} {value}, so processes would use different weights "
                "in a call, which FSDP cannot do. Use distributed_type MULTI_GPU."
            )


def is_sharded(tensor: Tensor | None) -> bool:
    return isinstance(tensor, DTensor)


def local_part(tensor: Tensor) -> Tensor:
    return tensor.to_local() if isinstance(tensor, DTensor) else tensor


def gathered(tensors: Mapping[str, Tensor], world: World) -> dict[str, Tensor]:
    """The whole tensors on the main process, and none on the others. A device holds one at a time."""
    result = {}
    for name, tensor in tensors.items():
        whole = tensor.detach()
        if isinstance(whole, DTensor):
            with world.contact():
                whole = whole.full_tensor()
        if world.is_main:
            result[name] = whole.cpu()
    return result


def shard_like(whole: Tensor, weight: Tensor | None) -> Tensor:
    """This process's part of a tensor that has the shape of `weight`. It is not collective."""
    if not isinstance(weight, DTensor) or whole.shape != weight.shape:
        return whole
    return distribute_tensor(whole, weight.device_mesh, weight.placements, src_data_rank=None)
