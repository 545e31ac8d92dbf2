"""A text encoder that is fast and needs no download."""

import re
import unicodedata
import zlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor

from kglink.batching.batch import Attached
from kglink.batching.sampler import Share
from kglink.data.entities import Entities
from kglink.data.ragged import Ragged
from kglink.model.encoders.base import Abilities, TableEncoder
from kglink.model.sharded_table import Table

WORD = re.compile(r"[^\W_]{1,32}")  # A longer run, as in a script without spaces, counts as several.


class Ngrams(TableEncoder):
    """The sum of a learned vector for each word and each character n-gram, over the root of their number.

    Both are hashed into `buckets` rows, so there is no vocabulary, and a new word is known by its parts.
    `sizes` are the lengths of the n-grams. A text is cut after `max_tokens` words.
    """

    kind = "ngrams"
    weight_arguments = ("buckets",)

    def __init__(
        self,
        columns: Sequence[str] = (),
        *,
        sizes: Sequence[PositiveInt] = (3, 4),
        buckets: PositiveInt = 65_536,
        max_tokens: PositiveInt = 64,
        share: str | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(columns, share=share, name=name)
        self.sizes, self.buckets, self.max_tokens = tuple(sizes), buckets, max_tokens

    @property
    def abilities(self) -> Abilities:
        return super().abilities._replace(table_rows=self.buckets, negatives=256, max_tokens=self.max_tokens)

    def build(self, dim: int) -> None:
        self.table = Table(self.buckets, dim, scale=0.05)

    def prepare(self, entities: Entities) -> dict[str, np.ndarray | Ragged]:
        texts = [_words(text, self.max_tokens) for text in entities.texts(self.columns)]
        rows = [[n % self.table.count for word in text for n in _hashes(word, self.sizes)] for text in texts]
        return {"ngrams": Ragged.from_lists(rows), "words": np.array([*map(len, texts)], np.int32)}

    def truncated(self, texts: list[str]) -> int:
        return sum(len(_words(text, self.max_tokens + 1)) > self.max_tokens for text in texts)

    def costs(self, inputs: Mapping[str, Any]) -> np.ndarray:
        return inputs["words"]

    def step_inputs(self, entities: Attached, share: Share, type: str) -> dict[str, Any]:
        """The rows and the bags. Their sizes depend on the texts, so the host would wait for a GPU's."""
        row_ids = self.rows_for(entities.inputs)
        return {"planned_rows": row_ids, "bags": self._bags(entities.inputs, row_ids)}

    def rows_for(self, inputs: dict[str, Tensor]) -> Tensor:
        if "planned_rows" in inputs:
            return inputs["planned_rows"]
        ngrams = inputs["ngrams"][inputs["ngrams_mask"]]
        return ngrams.bincount(minlength=1).nonzero()[:, 0]

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        """ngrams [n, length], rows [k, dim] -> [n, dim]. An empty text gives zeros."""
        bags = inputs["bags"] if "bags" in inputs else self._bags(inputs, inputs["row_ids"])
        lengths = inputs["ngrams_mask"].sum(1)
        sums = F.embedding_bag(bags, inputs["rows"], lengths.cumsum(0) - lengths, mode="sum")
        return sums * lengths.clamp(min=1).rsqrt()[:, None]

    def _bags(self, inputs: dict[str, Tensor], row_ids: Tensor) -> Tensor:
        """The place in `row_ids` of each n-gram, one text after another."""
        places = row_ids.new_empty(self.table.count)
        places[row_ids] = torch.arange(len(row_ids), device=row_ids.device)
        return places[inputs["ngrams"][inputs["ngrams_mask"]]]

    def cache_key(self) -> Any:
        return [self.sizes, self.table.count, self.max_tokens]


def _words(text: str, limit: int) -> list[str]:
    matches = WORD.finditer(unicodedata.normalize("NFKC", text).casefold())
    return [match[0] for match in islice(matches, limit)]


@lru_cache(maxsize=50_000)
def _hashes(word: str, sizes: tuple[int, ...]) -> list[int]:
    marked = f"<{word}>"
    length = len(marked)
    parts = [marked[i : i + size] for size in sizes if size < length for i in range(length - size + 1)]
    return [zlib.crc32(part.encode()) for part in (marked, *parts)]
