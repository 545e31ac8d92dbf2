"""Holding out the latest links: those after one cut for all, or the last ones of each head or tail."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

import numpy as np

from kglink.data.importing.external_sort import Spill
from kglink.data.importing.pairs.earlier import NEW
from kglink.data.importing.pairs.pair_builder import TIME, SortedPair
from kglink.data.importing.pairs.split_sizes import DEFAULT_SHARE, held_out_counts
from kglink.data.importing.sources import SplitSettings
from kglink.data.importing.timing.ticks import NEVER, to_ticks
from kglink.data.importing.vocabulary import Vocabulary
from kglink.data.values.times import read_time
from kglink.errors import InputError, under
from kglink.schema import ANSWER, GIVEN, SPLITS, Side


def split_by_time(pairs: Mapping[SortedPair, SplitSettings], ids: Mapping[str, Vocabulary]) -> None:
    """Pairs with the same shares get one cut, or one's future would be in another's past."""
    groups: dict[tuple[object, object], list[SortedPair]] = {}
    for pair, settings in pairs.items():
        if settings.per:
            _cut_each(pair, settings, settings.per, ids[pair.pair.given_type(settings.per)])
        else:
            groups.setdefault((settings.valid, settings.test), []).append(pair)
    for group in groups.values():
        settings = pairs[group[0]]
        if settings.states_times:
            _cut_at_stated_times(group, settings)
        else:
            _cut_at(group, *_as_before(group, *_first_ticks(group, settings)))


def _cut_at(group: Sequence[SortedPair], valid: int, test: int) -> list[int]:
    """Returns how many links stay for training, and how many move to validation and to testing."""
    counts = np.zeros(len(SPLITS), np.int64)

    def label(rows: np.ndarray) -> np.ndarray:
        labels = np.where(rows[:, TIME] >= test, 2, rows[:, TIME] >= valid)
        counts[:] += np.bincount(labels, minlength=len(SPLITS))
        return labels

    for pair in group:
        pair.distribute(label)
    return counts.tolist()


def _as_before(group: Sequence[SortedPair], valid: int, test: int) -> tuple[int, int]:
    """The ticks nearest to these at which the links of an earlier graph stay in their splits."""
    firsts, ends = np.full(len(SPLITS), NEVER), np.full(len(SPLITS), -NEVER)
    for pair in group:
        for rows in pair.true["train"].chunks() if pair.earlier else ():
            labels = pair.earlier_labels(rows)
            np.minimum.at(firsts, labels[labels != NEW], rows[labels != NEW, TIME])
            np.maximum.at(ends, labels[labels != NEW], rows[labels != NEW, TIME] + 1)
    # If the earlier splits were not cut by time, no cut keeps them all. Then no trained link is held out.
    return int(max(min(valid, firsts[1]), ends[0])), int(max(min(test, firsts[2]), *ends[:2]))


def _cut_at_stated_times(group: Sequence[SortedPair], settings: SplitSettings) -> None:
    first = group[0]
    key, kind = f"pairs.{first.pair.name}.split", first.pair.time or "numbers"
    ticks = {}
    for split in SPLITS[1:]:
        if stated := getattr(settings, split):
            with under(f"{key}.{split}", leading=True):
                ticks[split] = int(to_ticks(np.array(read_time(stated, kind))))
    valid, test = ticks.get("valid", NEVER), ticks.get("test", NEVER)
    if len(ticks) == 2 and valid >= test:
        raise InputError(f"{key}: the first time of `valid` must be before that of `test`")
    spans = [span for pair in group if (span := pair.span("train"))]
    counts = dict(zip(SPLITS, _cut_at(group, valid, test), strict=True))
    for split in ("train", *ticks):
        if spans and not counts[split]:
            earliest, latest = min(span[0] for span in spans), max(span[1] for span in spans)
            raise InputError(
                f"{key}: no link falls in {split}, as the times go from {first.spell(earliest)} to "
                f"{first.spell(latest)}. By time, `valid` and `test` are shares below 1 or first times, "
                "not counts."
            )
    for pair in group:
        pair.first_ticks = ticks


def _first_ticks(group: Sequence[SortedPair], settings: SplitSettings) -> tuple[int, int]:
    """Where validation and testing begin. Each is the time that comes nearest to the wanted size."""
    key, total = f"pairs.{group[0].pair.name}", sum(len(pair.true["train"]) for pair in group)
    valid, test = held_out_counts(settings, total, key)
    starts = _starts(group)
    # Each split needs a time of its own, as equal times are never parted.
    if len(starts) <= bool(valid) + bool(test) and valid + test:
        raise InputError(
            f"{key}.split: the links have only {len(starts)} different time(s), too few to split them by "
            "time. Check `time`, or set `split: none`."
        )

    def nearest(before: int, lowest: int, highest: int) -> tuple[int, int]:
        """The place, within the bounds, and the tick of the time that has about `before` earlier links."""
        best, offset = (total + 1, 0, 0), 0
        for rows in starts.chunks():
            places = offset + np.arange(len(rows))
            gaps = np.where((lowest <= places) & (places <= highest), abs(rows[:, 1] - before), total + 1)
            row = int(gaps.argmin())
            best = min(best, (int(gaps[row]), offset + row, int(rows[row, 0])))
            offset += len(rows)
        return best[1:]

    place, first_test = len(starts), NEVER
    if test:
        place, first_test = nearest(total - test, 1 + bool(valid), len(starts) - 1)
    return nearest(total - test - valid, 1, place - 1)[1] if valid else NEVER, first_test


def _starts(group: Sequence[SortedPair]) -> Spill:
    """A row for each distinct time, in order: its tick, and the number of links before it."""
    folder = group[0].true["train"].folder
    counted = Spill(folder, 3)
    for number, rows in enumerate(rows for pair in group for rows in pair.true["train"].chunks()):
        ticks, counts = np.unique(rows[:, TIME], return_counts=True)
        counted.append(np.column_stack([ticks, np.full(len(ticks), number), counts]))
    starts, before = Spill(folder, 2), 0
    for rows in counted.drain_sorted(by=2):
        ticks, firsts = np.unique(rows[:, 0], return_index=True)
        starts.append(np.column_stack([ticks, before + (rows[:, 2].cumsum() - rows[:, 2])[firsts]]))
        before += int(rows[:, 2].sum())
    return starts


def _cut_each(pair: SortedPair, settings: SplitSettings, per: Side, others: Vocabulary) -> None:
    """Order each entity's links by time, and those of one time by the id at their other end."""
    pool, places = pair.true["train"], others.places_by_id()
    ordered = Spill(pool.folder, 4 + pool.width)
    for rows in pool.chunks():
        triples = pair.packing.unpack(rows[:, 0])
        order = [triples[:, ANSWER[per]], rows[:, TIME], places[triples[:, GIVEN[per]]], triples[:, 1]]
        ordered.append(np.column_stack([*order, rows]))
    pool.clear()

    valid, test = (Fraction(str(DEFAULT_SHARE if s is None else s)) for s in (settings.valid, settings.test))

    def labelled() -> Iterator[np.ndarray]:
        for rows in ordered.drain_sorted(by=4):
            _, firsts, counts = np.unique(rows[:, 0], return_index=True, return_counts=True)
            later = np.repeat(firsts + counts - 1, counts) - np.arange(len(rows))
            held, tested = (np.repeat(_share_of(counts, share), counts) for share in (valid + test, test))
            labels = np.where(later < tested, 2, later < held)
            if pair.earlier:
                labels = _between_earlier(labels, pair.earlier_labels(rows[:, 4:]), counts)
            yield np.column_stack([rows[:, 4:], labels])

    spill = pair.lowest_of_reverses(Spill(pool.folder, pool.width + 1, labelled()), -1)
    for rows in spill.drain_sorted(by=2):
        for number, split in enumerate(SPLITS):
            pair.true[split].append(rows[rows[:, -1] == number, :-1])


def _between_earlier(labels: np.ndarray, earlier: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Old links keep their `earlier` labels, and a new one stays between those of the old ones around it.

    The rows are in order, and each entity has `counts` of them.
    """
    offsets = len(SPLITS) * np.repeat(np.arange(len(counts)), counts)  # They keep the entities apart.
    lowest = np.maximum.accumulate(offsets + np.where(earlier == NEW, 0, earlier)) - offsets
    highest = np.minimum.accumulate((offsets + np.where(earlier == NEW, 2, earlier))[::-1])[::-1] - offsets
    return np.where(earlier == NEW, np.clip(labels, lowest, highest), earlier)


def _share_of(counts: np.ndarray, share: Fraction) -> np.ndarray:
    """Rounded down, so that an entity keeps its first link. In floats, 0.7 * 90 would give 62."""
    distinct, places = np.unique(counts, return_inverse=True)
    return np.array([int(count * share) for count in distinct.tolist()])[places]
