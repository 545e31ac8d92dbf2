"""The calls of encoders that make up a training step's forward pass."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from kglink.batching.batch import Batch
from kglink.batching.sampler import Share
from kglink.model.encoders.base import Encoded, Encoder
from kglink.schema import Side
from kglink.support.hashing import seed_of


class Call(NamedTuple):
    """An `encoder` of a `type`, by name. It encodes the batch's entities of that type.

    With a `query` (a pair, the number of one of its scorers, and a side), it reads those queries instead.
    """

    type: str
    encoder: str
    query: tuple[str, int, Side] | None = None

    def inputs(self, batch: Batch) -> dict[str, Any]:
        return ({} if self.query else self._prepared(batch)) | batch.per_step[self]

    def step_inputs(self, encoder: Encoder, share: Share, batch: Batch) -> dict[str, Any]:
        """The collate's hook."""
        entities = replace(batch.entities[self.type], inputs=self._prepared(batch))
        return encoder.step_inputs(entities, share, self.type)

    def seed(self, batch: Batch, micro_batch: "MicroBatch | None") -> int:
        """Dropout is keyed by the step and the call, so that a resume and a replay draw the same again."""
        own = seed_of(batch.seed, self.query) if self.query else seed_of(batch.seed, self.type, self.encoder)
        return seed_of(own, micro_batch.number if micro_batch else 0)

    def _prepared(self, batch: Batch) -> dict[str, Tensor]:
        attached, prefix = batch.entities[self.type].inputs, f"{self.encoder}/"
        return {key.removeprefix(prefix): rows for key, rows in attached.items() if key.startswith(prefix)}


ANCHOR = Call("", "")  # See `LinkModel.forward`.


@dataclass(frozen=True)
class MicroBatch:
    """The `rows` of each call's inputs that are encoded together, or None for all."""

    number: int
    rows: Mapping[Call, np.ndarray | None]

    def select(self, call: Call, batch: Batch) -> dict[str, Any]:
        inputs, rows = call.inputs(batch), self.rows[call]
        return inputs if rows is None else {name: column[rows] for name, column in inputs.items()}


@dataclass(frozen=True)
class Messages:
    """Only the passing of messages, from what the other calls have `encoded`, in so many `pieces`."""

    encoded: Mapping[Call, Encoded]
    pieces: int = 1

    def inputs(self, view: tuple[str, tuple[str, ...]], batch: Batch) -> Tensor:
        """The sum [n, dim] of a view's encoders. Some id vectors are left out, as for new entities."""
        (type, names), parts = view, []
        for call in (Call(type, name) for name in names):
            vectors, kept = self.encoded[call].vectors, batch.per_step[call].get("kept")
            parts.append(vectors if kept is None else vectors * kept[:, None])
        return sum(parts[1:], parts[0])


def own_random_state(device: torch.device) -> AbstractContextManager[None]:
    """What is seeded or drawn within leaves the caller's random state as it was."""
    return torch.random.fork_rng([device] if device.type == "cuda" else [])


def seed_dropout(device: torch.device, seed: int) -> None:
    """`torch.manual_seed` takes most of a millisecond, to note the seed for devices that are not there."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
