"""Laying texts out for a transformer: in few calls, with little padding."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kglink.data.ragged import ranges
from kglink.distributed.devices import is_gpu

MAX_PADDING = 0.09
GPU_SPARE_TOKENS = 4096  # A GPU reads about so many in the time that the host takes to start another call.
# The lengths of shared rows. Attention costs their square, whatever is masked. A CPU compiles kernels for
# each new shape and keeps them, so there are few.
WIDTHS = (32, 64, 96, 128)
LONGEST_PACKED = 64


@dataclass(frozen=True)
class Layout:
    """Some `texts [k]` of `lengths [k]` in a grid: a row for each, or from flat places `starts [k]`."""

    texts: np.ndarray
    lengths: np.ndarray
    shape: tuple[int, int]
    starts: np.ndarray | None = None

    def mask(self, device: torch.device) -> Tensor:
        """[k, longest], true on tokens."""
        return _on(np.arange(self.lengths.max()) < self.lengths[:, None], device)

    def arrange(self, tokens: Tensor, first_position: int | None) -> tuple[Tensor, dict[str, Tensor]]:
        """The tokens of all texts [n, length] -> the grid's tokens, and the model's other arguments."""
        if self.starts is None:
            own, mask = tokens[_on(self.texts, tokens.device), : self.shape[1]], self.mask(tokens.device)
            # A model that can share rows takes a finished mask. It would search a plain one for padding,
            # and wait for a GPU to answer.
            is_finished = first_position is not None and is_gpu(tokens.device)
            return own, {"attention_mask": _bias(~mask[:, None, None]) if is_finished else mask.long()}
        grid = np.zeros((2, self.shape[0] * self.shape[1]), np.int64)
        places = ranges(self.starts, self.lengths)
        grid[0] = -1  # Padding is a text of its own.
        grid[:, places] = np.repeat(self.texts, self.lengths), ranges(0 * self.lengths, self.lengths)
        texts, positions = _on(grid, tokens.device).unflatten(1, self.shape)
        bias = _bias(texts[:, None, :, None] != texts[:, None, None, :])
        numbers = positions + (first_position or 0)
        return tokens[texts, positions], {"attention_mask": bias, "position_ids": numbers}

    def by_text(self, states: Tensor) -> Tensor:
        """The grid's states [*shape, width] -> [k, longest, width]. Past a text's end is anything."""
        if self.starts is None:
            return states
        places = (self.starts[:, None] + np.arange(self.lengths.max())) % states.shape[:2].numel()
        flat = states.flatten(0, 1).index_select(0, _on(places.ravel(), states.device))
        return flat.unflatten(0, places.shape)


def _bias(hidden: Tensor) -> Tensor:
    return torch.zeros_like(hidden, dtype=torch.float32).masked_fill_(hidden, -torch.inf)


def _on(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(array).to(device, non_blocking=True)


def first_position(config: Any) -> int | None:
    """The number of a text's first position, if this kind of model can read several texts in one row."""
    if getattr(config, "is_decoder", False):
        return None
    if config.model_type in ("roberta", "xlm-roberta"):
        return config.pad_token_id + 1
    return 0 if config.model_type in ("bert", "distilbert", "electra") else None


def layouts(
    lengths: np.ndarray, most_tokens: int, pack: bool, padding: float = MAX_PADDING, spare: int = 0
) -> list[Layout]:
    """A call for each run of like lengths. With `pack`, short texts share rows if that saves calls.

    A call may have a share of `padding`, and `spare` tokens of padding beyond that.
    """
    order = (-lengths).argsort(kind="stable")
    plain = list(_in_runs(order, lengths, most_tokens, padding, spare))
    short = [run for run in plain if run.shape[1] <= LONGEST_PACKED]
    if pack and len(short) > 1:
        texts = np.concatenate([run.texts for run in short])
        for width in (width for width in WIDTHS if short[0].shape[1] <= width <= most_tokens):
            packed = list(_packed(texts, lengths[texts], width, most_tokens // width))
            size = width * sum(call.shape[0] for call in packed)
            if len(packed) < len(short) and lengths[texts].sum() + spare >= (1 - padding) * size:
                return plain[: -len(short)] + packed
    return plain


def _in_runs(
    order: np.ndarray, lengths: np.ndarray, most_tokens: int, padding: float, spare: int
) -> Iterator[Layout]:
    """Cut the texts in `order`, longest first, wherever a call would be too large or pad too much."""
    falling, starts, tokens = lengths[order].tolist(), [0] if len(order) else [], 0
    for row, length in enumerate(falling):
        padded = (row - starts[-1] + 1) * falling[starts[-1]]
        if row and (padded > most_tokens or tokens + length + spare < (1 - padding) * padded):
            starts.append(row)
            tokens = 0
        tokens += length
    for start, stop in pairwise([*starts, len(order)]):
        yield Layout(order[start:stop], lengths[order[start:stop]], (stop - start, falling[start]))


def _packed(texts: np.ndarray, lengths: np.ndarray, width: int, most_rows: int) -> Iterator[Layout]:
    """Each text, longest first, goes into the fullest row that has room."""
    rooms: list[tuple[int, int]] = []
    starts = np.empty(len(texts), np.int64)
    for number, length in enumerate(lengths.tolist()):
        place = bisect_left(rooms, (length, 0))
        room, row = rooms.pop(place) if place < len(rooms) else (width, len(rooms))
        starts[number] = (row + 1) * width - room
        insort(rooms, (room - length, row))
    for first in range(0, len(rooms), most_rows):
        own, rows = starts // (most_rows * width) == first // most_rows, min(most_rows, len(rooms) - first)
        yield Layout(texts[own], lengths[own], (rows, width), starts[own] - first * width)
