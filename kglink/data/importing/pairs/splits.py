"""Holding out triples, or whole entities, for validation and testing.

Every choice follows from a hash of the seed and the triple or entity, so it does not depend on the order of
the rows, and is made one chunk at a time.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from kglink.data.importing.diagnostics import Diagnostics
from kglink.data.importing.external_sort import Spill
from kglink.data.importing.pairs.cuts import check_kinds, settle_cuts
from kglink.data.importing.pairs.pair_builder import SortedPair
from kglink.data.importing.pairs.split_sizes import held_out_counts
from kglink.data.importing.pairs.time_splits import split_by_time
from kglink.data.importing.sources import SplitSettings
from kglink.data.importing.vocabulary import Vocabulary
from kglink.schema import ANSWER
from kglink.support.hashing import scramble, seed_of

HASH_BITS = 60
COVERED = 1 << HASH_BITS


def split_pairs(pairs: Sequence[SortedPair], ids: Mapping[str, Vocabulary], diagnostics: Diagnostics) -> None:
    """Move triples from `train` to `valid` and `test`, in each pair whose settings ask for it."""
    check_kinds(pairs)
    sizes = {type: len(vocabulary) for type, vocabulary in ids.items()}
    settings = {pair: found for pair in pairs if (found := _settings(pair))}
    split_by_time({pair: found for pair, found in settings.items() if found.by == "time"}, ids)
    _hold_out_entities({pair: found for pair, found in settings.items() if found.by in ANSWER}, sizes)
    settle_cuts(pairs, diagnostics)
    if by_triple := {pair: found for pair, found in settings.items() if not found.by}:
        _hold_out_triples(by_triple, pairs, sizes)


def _settings(pair: SortedPair) -> SplitSettings | None:
    source = pair.source
    if source.split == "none" or source.streaming:
        return None
    if source.split is None and source.file is None and source.join is None:
        return None
    given: dict[str, object] = {split: 0.0 for split in ("valid", "test") if split in source.files}
    settings = source.split or SplitSettings()
    return settings.model_copy(update=given | {"by": settings.by or ("time" if source.time else None)})


def _distribute(pair: SortedPair, label: Callable[[np.ndarray], np.ndarray]) -> None:
    """Move each training triple to its split. `label`: triples [m, 3] -> places in SPLITS [m]."""
    pair.distribute(lambda rows: label(pair.packing.unpack(rows[:, 0])))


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
                linked[triples[:, 0 if settings.by == "head" else 2]] = True
        entities = np.flatnonzero(linked)
        entities = entities[np.argsort(scramble(entities, seed_of(settings.seed, "held-out entities")))]
        valid, test = held_out_counts(settings, len(entities), f"pairs.{pair.pair.name}")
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
    valid, test = held_out_counts(settings, len(order), f"pairs.{pair.pair.name}")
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
    keys = pair.undirected_keys(triples)
    return (scramble(keys, seed_of(seed, "held-out triples")) >> np.uint64(64 - HASH_BITS)).view(np.int64)


def _nth(values: Spill, n: int) -> int:
    """The `n`th value, counted from 1; for 0, one that is below them all."""
    for rows in values.chunks():
        if 0 < n <= len(rows):
            return int(rows[n - 1, 0])
        n -= len(rows)
    return -(2**63)
