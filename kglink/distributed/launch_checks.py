"""The settings of `accelerate launch`: which ones are on, and which are refused."""

import os
from argparse import Namespace

import psutil
import torch
from accelerate import PartialState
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
OPTIONS = {"accumulation": "gradient_accumulation_steps", "clip": "gradient_clipping"}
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
        raise InputError("Accelerate's mixed_precision: fp8 is not supported; use bf16, fp16 or no")
    if PartialState._shared_state:  # The caller has an Accelerator already.
        check_device(PartialState().device)
    elif (found := torch.accelerator.current_accelerator(check_available=True)) and found.type != "cuda":
        warn(f"{_unusable(found)}, so this job runs on the CPU")
    if uses_fsdp():
        _check_fsdp()


def check_device(device: torch.device) -> None:
    if device.type not in ("cpu", "cuda"):
        raise InputError(f"{_unusable(device)}. Use the CPU, as with Accelerator(cpu=True) or device='cpu'.")


def _unusable(device: torch.device) -> str:
    reason = "exact ranks need float64, which it lacks" if device.type == "mps" else "it needs CUDA or a CPU"
    return f"kglink cannot use the device {device.type!r}: {reason}"


def training_options(processes: int) -> dict[str, float]:
    """The launcher's options that stand for a key of `train`, by that key. Others may be refused."""
    if os.environ.get("ACCELERATE_DYNAMO_BACKEND", "no").lower() != "no":
        raise InputError(
            "Accelerate's dynamo_backend: is not supported, as every step has other shapes and would be "
            "compiled again; launch with --dynamo_backend no"
        )
    given = vars(_launcher_arguments())
    if (given.get("num_processes") or 1) > processes:
        raise InputError(
            f"Accelerate's num_processes: {given['num_processes']} were asked for and {processes} started. "
            "Launch with --multi_gpu and without --cpu, on CPUs too."
        )
    steps = os.environ.get("ACCELERATE_GRADIENT_ACCUMULATION_STEPS") or given.get(OPTIONS["accumulation"])
    found = {"accumulation": int(steps or 1), "clip": given.get(OPTIONS["clip"])}
    return {key: value for key, value in found.items() if value is not None}


def _launcher_arguments() -> Namespace:
    """The launcher passes some options on to DeepSpeed alone, so they are read from its own command line."""
    for parent in psutil.Process().parents() if "ACCELERATE_MIXED_PRECISION" in os.environ else ():
        words = parent.as_dict(["cmdline"])["cmdline"] or []
        for place, word in enumerate(words):
            if word.endswith("launch") and "accelerate" in words[place - 1] + word:
                from accelerate.commands.launch import launch_command_parser

                return launch_command_parser().parse_known_args(words[place + 1 :])[0]
    return Namespace()


def _check_fsdp() -> None:
    from torch.distributed.fsdp import FSDPModule

    if os.environ.get("FSDP_VERSION") != "2":
        raise InputError("Accelerate's fsdp_version: FSDP 1 is not supported; set it to 2")
    if not hasattr(FSDPModule, "set_force_sum_reduction_for_comms"):
        raise InputError("Accelerate's distributed_type: FSDP needs a newer torch, which can sum in it")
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
