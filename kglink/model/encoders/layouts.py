"""Laying texts out for a transformer: in few calls, with little padding."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kglink.data.ragged import ranges

MAX_PADDING = 0.09
LONGEST_PACKED = 64  # Attention costs the square of a row's length, whatever is masked.


@dataclass(frozen=True)
class Layout:
    """Some `texts` in a grid of `shape`: a row for each, or packed, each from its flat place in `starts`."""

    texts: slice
    lengths: list[int]
    shape: tuple[int, int]
    starts: np.ndarray | None = None

    def arrange(self, tokens: Tensor, mask: Tensor, first_position: int) -> tuple[Tensor, dict[str, Tensor]]:
        """All tokens and their mask [n, length] -> the grid's tokens, and the model's other arguments."""
        tokens, mask = tokens[self.texts, : self.lengths[0]], mask[self.texts, : self.lengths[0]]
        if self.starts is None:
            return tokens, {"attention_mask": mask.long()}
        lengths, grid = np.array(self.lengths), np.zeros((2, self.shape[0] * self.shape[1]), np.int64)
        places, grid[0] = ranges(self.starts, lengths), -1
        grid[:, places] = np.repeat(np.arange(len(lengths)), lengths), ranges(0 * lengths, lengths)
        texts, positions = (
            torch.from_numpy(grid).to(tokens.device, non_blocking=True).unflatten(1, self.shape)
        )
        apart = texts[:, None, :, None] != texts[:, None, None, :]
        bias = torch.zeros_like(apart, dtype=torch.float32).masked_fill_(apart, -torch.inf)
        return tokens[texts, positions], {"attention_mask": bias, "position_ids": positions + first_position}

    def by_text(self, states: Tensor) -> Tensor:
        """The grid's states [*shape, width] -> [texts, longest, width]. Past a text's end is anything."""
        if self.starts is None:
            return states
        places = (self.starts[:, None] + np.arange(self.lengths[0])) % states.shape[:2].numel()
        flat = torch.from_numpy(places.ravel()).to(states.device, non_blocking=True)
        return states.flatten(0, 1).index_select(0, flat).unflatten(0, places.shape)


def first_position(config: Any) -> int | None:
    """The number of a text's first position, if this kind of model can read several texts in one row."""
    if getattr(config, "is_decoder", False):
        return None
    if config.model_type in ("roberta", "xlm-roberta"):
        return config.pad_token_id + 1
    return 0 if config.model_type in ("bert", "distilbert", "electra") else None


def layouts(
    lengths: list[int], most_tokens: int, pack: bool, padding: float = MAX_PADDING
) -> Iterator[Layout]:
    """Cut texts, longest first, into runs of about one length. With `pack`, short ones share rows instead."""
    start, ends = 0, np.cumsum([0, *lengths])
    while start < len(lengths):
        stop = _end_of_run(lengths, start, most_tokens, padding)
        layout = Layout(slice(start, stop), lengths[start:stop], (stop - start, lengths[start]))
        most = int(np.searchsorted(ends, ends[start] + (1 - padding) * most_tokens, side="right")) - 1
        if pack and most > stop and lengths[start] <= LONGEST_PACKED:
            tried = (_packed(slice(start, most), lengths, lengths[start] * n // 2) for n in (2, 3, 4))
            limit = (ends[most] - ends[start]) / (1 - padding)
            layout = next((each for each in tried if each.shape[0] * each.shape[1] <= limit), layout)
        yield layout
        start = layout.texts.stop


def _end_of_run(lengths: list[int], start: int, most_tokens: int, padding: float) -> int:
    tokens = lengths[start]
    for row in range(start + 1, len(lengths)):
        tokens, padded = tokens + lengths[row], (row - start + 1) * lengths[start]
        if padded > most_tokens or tokens < (1 - padding) * padded:
            return row
    return len(lengths)


def _packed(texts: slice, lengths: list[int], width: int) -> Layout:
    """Each text, longest first, goes into the fullest row that has room."""
    rooms: list[tuple[int, int]] = []
    starts = []
    for length in lengths[texts]:
        place = bisect_left(rooms, (length, 0))
        room, row = rooms.pop(place) if place < len(rooms) else (width, len(rooms))
        starts.append((row + 1) * width - room)
        insort(rooms, (room - length, row))
    return Layout(texts, lengths[texts], (len(rooms), width), np.array(starts))
