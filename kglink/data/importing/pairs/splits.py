"""Holding out triples, or whole entities, for validation and testing.

Every choice follows from a hash of the seed and the triple or entity, so it does not depend on the order of
the rows, and is made one chunk at a time.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from kglink.data.importing.external_sort import Spill
from kglink.data.importing.pairs.pair_builder import SortedPair
from kglink.data.importing.sources import SplitSettings
from kglink.errors import InputError
from kglink.schema import ANSWER, SPLITS
from kglink.support.hashing import scramble, seed_of

DEFAULT_SHARE = 0.05
DEFAULT_LIMIT = 20_000
HASH_BITS = 60
COVERED = 1 << HASH_BITS


def split_pairs(pairs: Sequence[SortedPair], sizes: Mapping[str, int]) -> None:
    """Move triples from `train` to `valid` and `test`, in each pair whose settings ask for it."""
    settings = {pair: found for pair in pairs if (found := _settings(pair))}
    _hold_out_entities({pair: found for pair, found in settings.items() if found.by}, sizes)
    if by_triple := {pair: found for pair, found in settings.items() if not found.by}:
        _hold_out_triples(by_triple, pairs, sizes)


def _settings(pair: SortedPair) -> SplitSettings | None:
    source = pair.source
    if source.split == "none" or source.streaming:
        return None
    if source.split is None and source.file is None and source.join is None:
        return None
    given: dict[str, int] = {split: 0 for split in ("valid", "test") if split in source.files}
    return (source.split or SplitSettings()).model_copy(update=given)


def _counts(settings: SplitSettings, total: int, key: str) -> tuple[int, int]:
    """How many of `total` go to validation and to testing. A share takes at least one, but not the last."""

    def count(size: float | None) -> int:
        if size is None:
            return min(count(DEFAULT_SHARE), DEFAULT_LIMIT)
        return max(round(size * total), size > 0) if size < 1 else int(size)

    valid, test = count(settings.valid), count(settings.test)
    if valid + test >= total and max(settings.valid or 0, settings.test or 0) >= 1:
        raise InputError(f"{key}.split: holding out {valid + test:,} of {total:,} leaves nothing to train on")
    test = min(test, max(total - 1, 0))
    return min(valid, max(total - 1 - test, 0)), test


def _distribute(pair: SortedPair, label: Callable[[np.ndarray], np.ndarray]) -> None:
    """Move each training triple to its split. `label`: triples [m, 3] -> places in SPLITS [m]."""
    pool = pair.true["train"]
    pair.true["train"] = Spill(pool.folder, pool.width)
    for rows in pool.chunks():
        labels = label(pair.packing.unpack(rows[:, 0]))
        for number, split in enumerate(SPLITS):
            pair.true[split].append(rows[labels == number])
    pool.clear()


def _hold_out_entities(pairs: Mapping[SortedPair, SplitSettings], sizes: Mapping[str, int]) -> None:
    """Pairs that hold out one type with the same sizes and seed hold out the same entities."""
    groups: dict[tuple[str, str], dict[SortedPair, SplitSettings]] = {}
    for pair, settings in pairs.items():
        type = pair.pair.head if settings.by == "head" else pair.pair.tail
        groups.setdefault((type, settings.model_dump_json(exclude={"by"})), {})[pair] = settings
    for (type, _), group in groups.items():
        linked = np.zeros(sizes[type], bool)
        for pair, settings in group.items():
            for triples in pair.triples(pair.true["train"]):
                linked[triples[:, ANSWER[settings.by or "head"]]] = True
        entities = np.flatnonzero(linked)
        entities = entities[np.argsort(scramble(entities, seed_of(settings.seed, "held-out entities")))]
        valid, test = _counts(settings, len(entities), f"pairs.{pair.pair.name}")
        labels = np.zeros(sizes[type], np.int8)
        labels[entities[:test]], labels[entities[test : test + valid]] = 2, 1
        for pair in group:
            _move_mentions(pair, type, labels)


def _move_mentions(pair: SortedPair, type: str, labels: np.ndarray) -> None:
    columns = [column for column, end in pair.ends.items() if end == type]
    _distribute(pair, lambda triples: labels[triples[:, columns]].max(axis=1))


def _hold_out_triples(
    pairs: Mapping[SortedPair, SplitSettings], all_pairs: Sequence[SortedPair], sizes: Mapping[str, int]
) -> None:
    """An entity's anchor is its triple with the highest hash in any pair. Anchors are held out last."""
    anchors = {type: np.full(size, -1) for type, size in sizes.items()}
    for pair in all_pairs:
        for triples in pair.triples(pair.true["train"]):
            hashes = _hashes(pair, triples, pairs[pair].seed) if pair in pairs else COVERED
            for column, type in pair.ends.items():
                np.maximum.at(anchors[type], triples[:, column], hashes)
    for pair, settings in pairs.items():
        _take_lowest(pair, settings, anchors)


def _take_lowest(pair: SortedPair, settings: SplitSettings, anchors: Mapping[str, np.ndarray]) -> None:
    pool = pair.true["train"]
    relation_anchors = np.full(pair.packing.relations, -1)
    for triples in pair.triples(pool):
        np.maximum.at(relation_anchors, triples[:, 1], _hashes(pair, triples, settings.seed))

    def priorities(triples: np.ndarray) -> np.ndarray:
        """What a triple anchors, and below that its hash. A relation outweighs both entities."""
        hashes = _hashes(pair, triples, settings.seed)
        anchored = 3 * (relation_anchors[triples[:, 1]] == hashes)
        for column, type in pair.ends.items():
            anchored += anchors[type][triples[:, column]] == hashes
        return anchored << HASH_BITS | hashes

    def lots(priorities: np.ndarray) -> np.ndarray:
        """A second draw, so that validation and testing get the anchors alike."""
        return scramble(priorities, seed_of(settings.seed, "valid or test")).view(np.int64)

    def ranked(chunks: Iterator[np.ndarray]) -> Spill:
        return Spill(pool.folder, 1, Spill(pool.folder, 1, chunks).drain_sorted())

    order = ranked(map(priorities, pair.triples(pool)))
    valid, test = _counts(settings, len(order), f"pairs.{pair.pair.name}")
    if not valid + test:
        return
    last_held = _nth(order, valid + test)
    last_valid = _nth(ranked(lots(rows[rows <= last_held]) for rows in order.chunks()), valid)
    order.clear()

    def label(triples: np.ndarray) -> np.ndarray:
        values = priorities(triples)
        return np.where(values > last_held, 0, np.where(lots(values) <= last_valid, 1, 2))

    _distribute(pair, label)


def _hashes(pair: SortedPair, triples: np.ndarray, seed: int) -> np.ndarray:
    """triples [m, 3] -> int64 [m] below COVERED, the same for both directions of a symmetric triple."""
    heads, relations, tails = triples[:, 0], triples[:, 1], triples[:, 2]
    flip = pair.pair.is_symmetric(relations) & (heads > tails)
    keys = pair.packing.pack(np.where(flip, tails, heads), relations, np.where(flip, heads, tails))
    return (scramble(keys, seed_of(seed, "held-out triples")) >> np.uint64(64 - HASH_BITS)).view(np.int64)


def _nth(values: Spill, n: int) -> int:
    """The `n`th value, counted from 1; for 0, one that is below them all."""
    for rows in values.chunks():
        if 0 < n <= len(rows):
            return int(rows[n - 1, 0])
        n -= len(rows)
    return -(2**63)
