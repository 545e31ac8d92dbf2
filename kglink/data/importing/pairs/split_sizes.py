"""How many triples or entities a split holds out."""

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
