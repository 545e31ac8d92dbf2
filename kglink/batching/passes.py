"""Passes over a sampler by DataLoader workers that stay alive from one pass to the next."""

import json
from collections.abc import Callable, Iterator
from ctypes import c_char
from multiprocessing.sharedctypes import RawArray

from torch.utils.data import IterableDataset

from kglink.batching.negatives import Mined
from kglink.batching.sampler import Cursor, Sampler, Share
from kglink.schema import Side

MESSAGE_BYTES = 4096


class Passes(IterableDataset[Share]):
    """Each worker has a copy of the sampler, so it reads from shared memory where its next pass starts.

    `read_mined` opens the hard negatives that have a name.
    """

    def __init__(
        self, sampler: Sampler, read_mined: Callable[[str | None], dict[tuple[str, Side], Mined]]
    ) -> None:
        self.sampler, self.read_mined = sampler, read_mined
        self.message = RawArray(c_char, MESSAGE_BYTES)

    def start_at(self, cursor: Cursor, steps_before: int, mined: str | None) -> None:
        self.message.value = json.dumps([cursor.epoch, cursor.position, steps_before, mined]).encode()

    def __iter__(self) -> Iterator[Share]:
        epoch, position, self.sampler.steps_before, mined = json.loads(self.message.value)
        self.sampler.cursor, self.sampler.mined = Cursor(epoch, position), self.read_mined(mined)
        yield from self.sampler
