"""Holding out triples, or whole entities, for validation and testing.

Every choice follows from a hash of the seed and the triple or entity, so it does not depend on the order of
the rows, and is made one chunk at a time.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from kglink.data.importing.diagnostics import Diagnostics
from kglink.data.importing.external_sort import Spill
from kglink.data.importing.pairs.cuts import check_kinds, settle_cuts
from kglink.data.importing.pairs.earlier import NEW, EarlierSplits
from kglink.data.importing.pairs.pair_builder import SortedPair
from kglink.data.importing.pairs.split_sizes import further_counts
from kglink.data.importing.pairs.time_splits import split_by_time
from kglink.data.importing.sources import SplitSettings
from kglink.data.importing.vocabulary import Vocabulary
from kglink.data.store import Store
from kglink.schema import ANSWER, SPLITS
from kglink.support.hashing import scramble, seed_of

HASH_BITS = 60
COVERED = 1 << HASH_BITS


def split_pairs(
    pairs: Sequence[SortedPair], ids: Mapping[str, Vocabulary], diagnostics: Diagnostics, old: Store | None
) -> None:
    """Move triples from `train` to `valid` and `test`, in each pair whose settings ask for it."""
    check_kinds(pairs)
    sizes = {type: len(vocabulary) for type, vocabulary in ids.items()}
    settings = {pair: found for pair in pairs if (found := _settings(pair))}
    if old is not None:
        earlier = EarlierSplits(old, {type: vocabulary.final_ids() for type, vocabulary in ids.items()})
        for pair, found in settings.items():
            _keep_splits(pair, found, earlier, diagnostics)
    split_by_time({pair: found for pair, found in settings.items() if found.by == "time"}, ids)
    _hold_out_entities({pair: found for pair, found in settings.items() if found.by in ANSWER}, sizes)
    settle_cuts(pairs, diagnostics)
    if by_triple := {pair: found for pair, found in settings.items() if not found.by}:
        _hold_out_triples(by_triple, pairs, sizes)


def _settings(pair: SortedPair) -> SplitSettings | None:
    source = pair.source
    if not source.is_split_here:
        return None
    given: dict[str, object] = {split: 0.0 for split in ("valid", "test") if split in source.files}
    settings = source.split if isinstance(source.split, SplitSettings) else SplitSettings()
    return settings.model_copy(update=given | {"by": settings.by or ("time" if source.time else None)})


def _keep_splits(
    pair: SortedPair, settings: SplitSettings, earlier: EarlierSplits, diagnostics: Diagnostics
) -> None:
    """A split that is no longer wanted gives its triples to training. Stated times decide for themselves."""
    is_by_time = settings.by == "time"
    if not settings.keep or not earlier.has(pair.pair) or (is_by_time and settings.states_times):
        return
    sizes = (None, settings.valid, settings.test)
    pair.earlier, pair.kept_splits = earlier, tuple(n for n, size in enumerate(sizes) if size != 0)
    counts: Counter[int] = Counter()
    for rows in pair.true["train"].chunks():
        counts.update(pair.earlier_labels(rows).tolist())
    kept = counts.total() - counts[NEW]
    if kept and (counts[NEW] or not all(counts[split] for split in pair.kept_splits)):
        effect = ", so the cuts in time do not move on to later links" if is_by_time else ""
        diagnostics.note(
            f"pairs.{pair.pair.name}: {kept:,} of {counts.total():,} triples keep the splits that they had "
            f"for the model of train.warm_start{effect}. With `keep: false` in `split`, all are split anew."
        )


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
        labels = _earlier_entities(list(group), type, sizes[type])
        entities = np.flatnonzero(linked & (labels == NEW))
        entities = entities[np.argsort(scramble(entities, seed_of(settings.seed, "held-out entities")))]
        kept = np.bincount(labels[linked & (labels != NEW)], minlength=len(SPLITS)).tolist()
        valid, test = further_counts(settings, kept, len(entities), f"pairs.{pair.pair.name}")
        labels[labels == NEW] = 0
        labels[entities[:test]], labels[entities[test : test + valid]] = 2, 1
        for pair in group:
            _move_mentions(pair, type, labels)


def _earlier_entities(pairs: Sequence[SortedPair], type: str, size: int) -> np.ndarray:
    """The earlier split of each entity [size], which is the first that mentions it, or NEW."""
    firsts = np.full(size, len(SPLITS), np.int8)
    for pair in pairs:
        for rows in pair.true["train"].chunks() if pair.earlier else ():
            labels, triples = pair.earlier_labels(rows), pair.packing.unpack(rows[:, 0])
            for column in (column for column, end in pair.ends.items() if end == type):
                np.minimum.at(firsts, triples[labels != NEW, column], labels[labels != NEW])
    return np.where(firsts == len(SPLITS), NEW, firsts)


def _move_mentions(pair: SortedPair, type: str, labels: np.ndarray) -> None:
    columns = [column for column, end in pair.ends.items() if end == type]
    pair.distribute(lambda rows: labels[pair.packing.unpack(rows[:, 0])[:, columns]].max(axis=1))


def _hold_out_triples(
    pairs: Mapping[SortedPair, SplitSettings], all_pairs: Sequence[SortedPair], sizes: Mapping[str, int]
) -> None:
    """An entity's anchor is its triple with the highest hash in any pair. Anchors are held out last."""
    anchors = {type: np.full(size, -1) for type, size in sizes.items()}
    for pair in all_pairs:
        for triples, hashes in _claims(pair, pairs.get(pair)):
            for column, type in pair.ends.items():
                np.maximum.at(anchors[type], triples[:, column], hashes)
    for pair, settings in pairs.items():
        _take_lowest(pair, settings, anchors)


def _claims(pair: SortedPair, settings: SplitSettings | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Triples [m, 3], and how strongly each claims to be an anchor [m]. One that is sure to train covers."""
    for rows in pair.true["train"].chunks():
        triples = pair.packing.unpack(rows[:, 0])
        if settings is None:
            yield triples, np.full(len(rows), COVERED)
        else:
            labels = pair.earlier_labels(rows)
            yield (
                triples,
                np.select([labels == NEW, labels == 0], [_hashes(pair, triples, settings.seed), COVERED], -1),
            )


def _take_lowest(pair: SortedPair, settings: SplitSettings, anchors: Mapping[str, np.ndarray]) -> None:
    pool = pair.true["train"]
    relation_anchors = np.full(pair.packing.relations, -1)
    for triples, hashes in _claims(pair, settings):
        np.maximum.at(relation_anchors, triples[:, 1], hashes)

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

    def new_triples() -> Iterator[np.ndarray]:
        for rows in pool.chunks():
            labels, triples = pair.earlier_labels(rows), pair.packing.unpack(rows[:, 0])
            # Both directions of a symmetric triple count as one, as they do in `order`.
            keys = pair.undirected_keys(triples[labels != NEW])
            for number, spill in enumerate(old_keys):
                spill.append(keys[labels[labels != NEW] == number, None])
            yield triples[labels == NEW]

    old_keys = [Spill(pool.folder) for _ in SPLITS]
    order = ranked(map(priorities, new_triples()))
    kept = [sum(map(len, spill.drain_sorted())) for spill in old_keys]
    valid, test = further_counts(settings, kept, len(order), f"pairs.{pair.pair.name}")
    last_held = _nth(order, valid + test)
    last_valid = _nth(ranked(lots(rows[rows <= last_held]) for rows in order.chunks()), valid)
    order.clear()

    def label(rows: np.ndarray) -> np.ndarray:
        values, labels = priorities(pair.packing.unpack(rows[:, 0])), pair.earlier_labels(rows)
        drawn = np.where(values > last_held, 0, np.where(lots(values) <= last_valid, 1, 2))
        return np.where(labels == NEW, drawn, labels)

    pair.distribute(label)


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
