"""From the states of a text's tokens to its vector: the pooling, and the layers that a model has after it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from kglink.errors import InputError

ACTIVATIONS = ("Identity", "Tanh", "ReLU", "LeakyReLU", "GELU", "SiLU", "ELU", "Sigmoid", "Mish")


def pool(states: Tensor, mask: Tensor, modes: Sequence[str], unpooled: int = 0) -> Tensor:
    """states [n, length, width], mask [n, length] -> [n, width * modes].

    The first `unpooled` tokens of a text are left out, but never its last.
    """
    if unpooled:
        mask = _places(mask) > (mask.sum(1, keepdim=True) - 1).clamp(max=unpooled)
    return torch.cat([MODES[mode](states, mask) for mode in modes], 1)


def _weighted_mean(states: Tensor, weights: Tensor) -> Tensor:
    return (states * weights[..., None]).sum(1) / weights.sum(1, keepdim=True)


def _places(mask: Tensor) -> Tensor:
    """[n, length]: 1, 2, 3, ... on the tokens, and 0 elsewhere."""
    return mask * torch.arange(1, mask.shape[1] + 1, device=mask.device)


def _at(states: Tensor, places: Tensor) -> Tensor:
    return states[torch.arange(len(states), device=states.device), places]


MODES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mean": _weighted_mean,
    "cls": lambda states, mask: _at(states, mask.int().argmax(1)),
    "max": lambda states, mask: states.masked_fill(~mask[..., None], -torch.inf).amax(1),
    "last": lambda states, mask: _at(states, _places(mask).argmax(1)),
    "mean_sqrt_len_tokens": lambda states, mask: _weighted_mean(states, mask) * mask.sum(1)[:, None].sqrt(),
    "weightedmean": lambda states, mask: _weighted_mean(states, _places(mask)),
}


class Normalize(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return F.normalize(vectors, dim=-1)


class Truncate(nn.Module):
    def __init__(self, most: int) -> None:
        super().__init__()
        self.most = most

    def forward(self, vectors: Tensor) -> Tensor:
        return vectors[:, : self.most]


def make_head(layers: Sequence[Mapping[str, Any]], width: int) -> nn.Sequential:
    """The layers that follow the pooling, from their JSON values, for vectors of `width` numbers."""
    made = nn.Sequential()
    for layer in layers:
        if layer["kind"] == "linear":
            made.append(nn.Linear(width, layer["width"], bias=layer["bias"]))
            width = layer["width"]
        elif layer["kind"] == "layer_norm":
            made.append(nn.LayerNorm(width))
        elif layer["kind"] == "normalize":
            made.append(Normalize())
        elif layer["kind"] == "truncate":
            made.append(Truncate(layer["most"]))
        elif layer["kind"] in ACTIVATIONS:
            made.append(getattr(nn, layer["kind"])())
        else:
            raise ValueError(f"no layer is of the kind {layer['kind']!r}")
    return made


@torch.no_grad()
def fill_head(head: nn.Sequential, pretrained: Sequence[Tensor]) -> None:
    if weights := list(head.parameters()):
        if [weight.shape for weight in weights] != [weight.shape for weight in pretrained]:
            raise InputError("model: its dense layers do not fit its pooling, or have changed since training")
        for weight, given in zip(weights, pretrained, strict=True):
            weight.copy_(given)
