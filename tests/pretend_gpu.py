"""A stand-in for a GPU, which finds tensors on the wrong device where there is only a CPU.

Tensors that are made on `DEVICE`, moved to it, or computed from such are marked, and CUDA's rules hold for
them. It also notes each call in which the host would wait for a GPU. It does not see into the backward pass,
and knows nothing of CUDA's kernels, its autocast or NCCL.
"""

import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torch.distributed.tensor import DTensor
from torch.overrides import TorchFunctionMode

from kglink.distributed.world import World
from kglink.evaluation import evaluator

DEVICE = torch.device("cpu", 7)
INDEXING = ("__getitem__", "__setitem__", "index_put", "index_put_")
ACROSS_DEVICES = ("copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as")
READING = ("item", "tolist", "__bool__", "__int__", "__float__", "__index__", "equal", "allclose")
SIZED_BY_VALUES = ("nonzero", "argwhere", "unique", "unique_consecutive", "bincount", "masked_select")
COLLECTIVES = ("all_to_all", "gather_rows", "sum", "sum_in_place", "copy_from_main")


def tree_leaves(value):
    if not isinstance(value, list | tuple):
        return [value]
    return [leaf for item in value for leaf in tree_leaves(item)]


def is_there(tensor):
    with torch._C.DisableTorchFunction():
        return isinstance(tensor, DTensor) or hasattr(tensor.untyped_storage(), "is_there")


def _mark(result):
    for tensor in tree_leaves(result):
        if isinstance(tensor, Tensor) and not isinstance(tensor, DTensor):
            tensor.untyped_storage().is_there = True
    return result


def _is_device(value):
    return isinstance(value, torch.device | str) and str(value) == str(DEVICE)


def _is_called_by_fsdp():
    """FSDP knows only the CPU here. On a GPU, all that it makes would be there."""
    return sys._getframe(2).f_globals.get("__name__", "").startswith("torch.distributed.fsdp")


def _waits(name, args, kwargs, there):
    """The host waits to read values, for a size that depends on them, and for a plain copy either way."""
    if name in ("tensor", "as_tensor"):
        return _is_device(kwargs.get("device")) and not any(there)
    if name == "copy_":
        return len(set(there)) > 1 and not kwargs.get("non_blocking")
    if not any(there[:1]):
        return False
    if name in INDEXING:
        indices = [index for index in tree_leaves(args[1]) if isinstance(index, Tensor | np.ndarray)]
        if any(isinstance(i, np.ndarray) or not is_there(i) or i.dtype == torch.bool for i in indices):
            return True
        if name != "__setitem__" or (isinstance(args[2], Tensor) and is_there(args[2])):
            return False
        # A slice is filled with a number, but a single place gets a copy of it.
        return bool(indices) or isinstance(args[2], Tensor) or not args[0][args[1]].dim()
    if name == "repeat_interleave":
        return len(there) > 1 and "output_size" not in kwargs
    return name in READING + SIZED_BY_VALUES or name == "new_tensor"


@contextmanager
def pretending():
    """The launched processes are on the stand-in. As under NCCL, their collectives take no other tensors."""

    def for_nccl(function):
        def checked(world, *arguments):
            if torch._C._current_graph_task_id() < 0:  # In a backward pass, the stand-in sees no tensors.
                assert all(is_there(value) for value in arguments if isinstance(value, Tensor))
            return function(world, *arguments)

        return checked

    with ExitStack() as stack:
        stack.enter_context(patch.object(World.launched(), "device", DEVICE))
        for owner, name in [*((World, name) for name in COLLECTIVES), (evaluator, "gather_results")]:
            stack.enter_context(patch.object(owner, name, for_nccl(getattr(owner, name))))
        yield stack.enter_context(PretendGpu())


class PretendGpu(TorchFunctionMode):
    """`waits` has the call and kglink's file for each time that the host would have waited."""

    def __init__(self):
        super().__init__()
        self.waits = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if _is_called_by_fsdp():
            return _mark(function(*args, **kwargs))
        values = tree_leaves([*args, *kwargs.values()])
        tensors = [value for value in values if isinstance(value, Tensor)]
        there = [*map(is_there, tensors)]
        if name == "__get__" and function.__self__.__name__ == "device" and there[0]:
            return DEVICE
        if name in ("numpy", "__array__", "pin_memory") and there[0]:
            raise TypeError(f"{name} of a tensor that is on the device")
        if name in ("to", "cpu"):
            return self._move(function, args, kwargs, values, there)
        if name in INDEXING:  # Indices may be on the CPU, and so may what is copied to a slice.
            indices = [index for index in tree_leaves(args[1]) if not isinstance(index, int | slice)]
            mixed = not there[0] and any(isinstance(index, Tensor) and is_there(index) for index in indices)
            if indices and len(args) > 2 and isinstance(args[2], Tensor) and args[2].dim():
                mixed |= is_there(args[2]) != there[0]
            there = there[:1]
        else:
            on_cpu = any(tensor.dim() and not flag for tensor, flag in zip(tensors, there, strict=True))
            mixed = name not in ACROSS_DEVICES and any(there) and on_cpu
        if mixed:
            raise RuntimeError(f"{name} got tensors on the device and on the CPU")
        if _waits(name, args, kwargs, [*map(is_there, tensors)]):
            self._wait(name)
        result = function(*args, **kwargs)
        if kwargs.get("device") is not None:
            return _mark(result) if _is_device(kwargs["device"]) else result
        return _mark(result) if any(there[:1] if name in ACROSS_DEVICES else there) else result

    def _move(self, function, args, kwargs, values, there):
        devices = [value for value in values if isinstance(value, torch.device | str)]
        arrives = function.__name__ == "to" and (_is_device(devices[0]) if devices else there[-1])
        result = function(*args, **kwargs)
        if arrives != there[0]:
            result = result.clone()
            if not kwargs.get("non_blocking"):
                self._wait(function.__name__)
        return _mark(result) if arrives else result

    def _wait(self, name):
        frame = sys._getframe()
        while frame.f_back and not frame.f_globals.get("__name__", "").startswith("kglink."):
            frame = frame.f_back
        self.waits.append(f"{name} in {Path(frame.f_code.co_filename).name}")
