"""A stand-in for a GPU, which finds tensors on the wrong device where there is only a CPU.

Tensors that are made on `DEVICE`, moved to it, or computed from such are marked, and CUDA's rules hold for
them. It knows nothing of CUDA's kernels, its autocast or NCCL.
"""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

DEVICE = torch.device("cpu", 7)
INDEXING = ("__getitem__", "__setitem__", "index_put", "index_put_")
ACROSS_DEVICES = ("copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as")


def is_there(tensor):
    with torch._C.DisableTorchFunction():
        return hasattr(tensor.untyped_storage(), "is_there")


def _mark(result):
    for tensor in tree_leaves(result):
        if isinstance(tensor, Tensor):
            tensor.untyped_storage().is_there = True
    return result


def _is_device(value):
    return isinstance(value, torch.device | str) and str(value) == str(DEVICE)


class PretendGpu(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        values = tree_leaves((args, kwargs))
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
        return _mark(result) if arrives else result
