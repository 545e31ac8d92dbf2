"""How many triples or entities a split holds out."""

import math
from collections.abc import Sequence

from kglink.data.importing.sources import SplitSettings
from kglink.errors import InputError

DEFAULT_SHARE = 0.05
DEFAULT_LIMIT = 20_000


def held_out_counts(settings: SplitSettings, total: int, key: str) -> tuple[int, int]:
    """How many of `total` go to validation and to testing. A share takes at least one, but not the last."""

    def count(size: float | None) -> int:
        if size is None:
            return min(count(DEFAULT_SHARE), DEFAULT_LIMIT)
        return max(round(size * total), size > 0) if size < 1 else int(size)

    sizes = [None if size is None else float(size) for size in (settings.valid, settings.test)]
    valid, test = map(count, sizes)
    if valid + test >= total and max(size or 0 for size in sizes) >= 1:
        raise InputError(f"{key}.split: holding out {valid + test:,} of {total:,} leaves nothing to train on")
    test = min(test, max(total - 1, 0))
    return min(valid, max(total - 1 - test, 0)), test


def further_counts(settings: SplitSettings, kept: Sequence[int], new: int, key: str) -> tuple[int, int]:
    """How many of the `new` ones go to validation and to testing, beside those `kept` in each split.

    A split gets no more than its share of them, or else a small addition might never be trained on.
    """
    total = sum(kept) + new
    wanted = zip(held_out_counts(settings, total, key), kept[1:], strict=True)
    valid, test = (min(max(count - has, 0), math.ceil(count * new / max(total, 1))) for count, has in wanted)
    return min(valid, new - test), test
