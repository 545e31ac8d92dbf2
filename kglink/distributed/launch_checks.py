"""The kinds of parallelism that `accelerate launch` can ask for: which one is on, and which are refused."""

import os

from accelerate.utils import disable_fsdp_ram_efficient_loading, parse_flag_from_env

from kglink.errors import InputError
from kglink.support.console import warn

INSTEAD = "use distributed_type MULTI_GPU, or FSDP with fsdp_version 2"
REFUSED = {
    "ACCELERATE_USE_DEEPSPEED": f"distributed_type: DEEPSPEED is not supported; {INSTEAD}",
    "ACCELERATE_USE_MEGATRON_LM": f"distributed_type: MEGATRON_LM is not supported; {INSTEAD}",
    "ACCELERATE_USE_PARALLELISM_CONFIG": (
        "parallelism_config: tensor, context, sequence and hybrid parallelism are not supported; "
        "remove it, and FSDP shards over all processes"
    ),
}
REFUSED_WITH_FSDP = {
    "FSDP_OFFLOAD_PARAMS": "fsdp_offload_params: CPU offload is not supported; set it to false",
    "FSDP_ACTIVATION_CHECKPOINTING_OFFLOAD": (
        "fsdp_activation_checkpointing_offload: CPU offload is not supported; set it to false"
    ),
}


def uses_fsdp() -> bool:
    return parse_flag_from_env("ACCELERATE_USE_FSDP")


def check_launch() -> None:
    """Refuse what would be ignored, or fail later. Call it before making an `Accelerator`."""
    for variable, message in (REFUSED | (REFUSED_WITH_FSDP if uses_fsdp() else {})).items():
        if parse_flag_from_env(variable):
            raise InputError(f"Accelerate's {message}")
    if os.environ.get("ACCELERATE_MIXED_PRECISION") == "fp8":
        raise InputError("Accelerate's mixed_precision: fp8 is not supported; train.precision sets it")
    if uses_fsdp():
        _check_fsdp()


def _check_fsdp() -> None:
    from torch.distributed.fsdp import FSDPModule

    if os.environ.get("FSDP_VERSION") != "2":
        raise InputError("Accelerate's fsdp_version: FSDP 1 is not supported; set it to 2")
    if not hasattr(FSDPModule, "set_force_sum_reduction_for_comms"):
        raise InputError(
            "Accelerate's distributed_type: FSDP needs a torch that can sum in it; upgrade torch"
        )
    if os.environ.get("FSDP_AUTO_WRAP_POLICY", "").upper() == "SIZE_BASED_WRAP":
        raise InputError(
            "Accelerate's fsdp_auto_wrap_policy: SIZE_BASED_WRAP is not supported; use TRANSFORMER_BASED_WRAP"
        )
    if os.environ.get("FSDP_IGNORED_MODULES"):
        raise InputError(
            "Accelerate's fsdp_ignored_modules: is not supported; remove it, as only transformers are sharded"
        )
    if parse_flag_from_env("FSDP_CPU_RAM_EFFICIENT_LOADING"):
        # The launcher's default. With it, transformers gives all but a machine's first process no weights.
        disable_fsdp_ram_efficient_loading()
        warn("Accelerate's fsdp_cpu_ram_efficient_loading is turned off: each process reads the weights")
