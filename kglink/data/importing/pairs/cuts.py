"""How the splits lie in time, and keeping every pair's later links away from a global cut."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from kglink.data.importing.diagnostics import Diagnostics
from kglink.data.importing.external_sort import Spill
from kglink.data.importing.pairs.pair_builder import TIME, SortedPair
from kglink.data.importing.timing.ticks import NEVER
from kglink.errors import InputError
from kglink.schema import SPLITS, Cut, Split


def check_kinds(pairs: Sequence[SortedPair]) -> None:
    """The times of all pairs are compared with each other."""
    names = {pair.pair.time: pair.pair.name for pair in reversed(pairs) if pair.pair.time}
    if len(names) > 1:
        raise InputError(
            f"pairs.{names['numbers']}.time holds numbers and pairs.{names['dates']}.time holds dates, which "
            "cannot be compared. Save the times of all pairs in one way."
        )


def settle_cuts(pairs: Sequence[SortedPair], diagnostics: Diagnostics) -> None:
    """Once the pairs are split: set each one's `cut`, and move the links that come too late to `later`."""
    timed = [pair for pair in pairs if pair.pair.time]
    # A pair that loses links may turn out to have a global cut itself, which then binds the others.
    while True:
        for pair in timed:
            pair.pair = replace(pair.pair, cut=_cut_of(pair))
        cut = [pair for pair in timed if pair.pair.cut == "global"]
        test = min((_first_tick(pair, "test") for pair in cut), default=NEVER)
        held_out = min([test, *(_first_tick(pair, "valid") for pair in cut)])
        if not sum(_move(pair, "train", held_out) + _move(pair, "valid", test) for pair in timed):
            break
    for pair in timed:
        if late := _move_false(pair, held_out):
            fate = "are held out with the true ones" if pair in cut else "are left out"
            diagnostics.note(
                f"pairs.{pair.pair.name}: {late:,} false triples come after the cut in time, and {fate}."
            )
    for pair in pairs:
        diagnostics.note(*_notes(pair, cut))
        if pair.pair.repeats and pair.pair.cut == "mixed":
            what = f"pairs.{pair.pair.name}: links that stand in several splits with the same time"
            diagnostics.count(what, _overlap(pair), advice="Splits should not overlap.")


def _cut_of(pair: SortedPair) -> Cut | None:
    if not len(pair.true["valid"]) + len(pair.true["test"]):
        return None
    spans = filter(None, map(pair.span, SPLITS))
    return "global" if all(before[1] < after[0] for before, after in pairwise(spans)) else "mixed"


def _first_tick(pair: SortedPair, split: Split) -> int:
    span = pair.span(split)
    return pair.first_ticks.get(split, span[0] if span else NEVER)


def _move(pair: SortedPair, split: Split, first: int) -> int:
    """Move the links of `split` from the tick `first` on, and return their number."""
    span, pool = pair.span(split), pair.true[split]
    if span is None or span[1] < first:
        return 0
    pair.true[split] = Spill(pool.folder, pool.width)
    for rows in pool.chunks():
        is_late = rows[:, TIME] >= first
        pair.true[split].append(rows[~is_late])
        pair.later.append(rows[is_late])
    moved = len(pool) - len(pair.true[split])
    pool.clear()
    pair.later = Spill(pool.folder, pool.width, pair.later.drain_sorted(by=2))
    return moved


def _move_false(pair: SortedPair, first: int) -> int:
    """Take the false triples from the tick `first` on out of training, and return their number.

    In a pair with a global cut, each goes to the split of its time.
    """
    pool = pair.false["train"]
    starts = [_first_tick(pair, split) if pair.pair.cut == "global" else NEVER for split in SPLITS[1:]]
    pair.false["train"] = Spill(pool.folder, pool.width)
    for rows in pool.chunks():
        ticks = rows[:, TIME]
        pair.false["train"].append(rows[ticks < first])
        pair.false["valid"].append(rows[(ticks >= starts[0]) & (ticks < starts[1])])
        pair.false["test"].append(rows[ticks >= starts[1]])
    for split in SPLITS[1:]:
        pair.false[split] = Spill(pool.folder, pool.width, pair.false[split].drain_sorted(2, 1))
    moved = len(pool) - len(pair.false["train"])
    pool.clear()
    return moved


def _overlap(pair: SortedPair) -> int:
    events = (rows[:, : TIME + 1] for spill in pair.true.values() for rows in spill.chunks())
    together = Spill(pair.later.folder, TIME + 1, events)
    return len(together) - sum(map(len, together.drain_sorted(by=2)))


def _notes(pair: SortedPair, cut: Sequence[SortedPair]) -> list[str]:
    key, notes = f"pairs.{pair.pair.name}", []
    if cut and not pair.pair.time:
        notes.append(
            f"{key}: has no `time`, so its training links are taken as always known, also before the cut in "
            f"time of pairs.{cut[0].pair.name}."
        )
    if pair.pair.cut == "mixed":
        per = getattr(pair.source.split, "per", None)
        cause = f"a cut for each {per} lets other {per}s' later links in"
        notes.append(
            f"{key}: {cause if per else 'its splits overlap in time, which lets later links in'}, so the "
            "metrics can be better than a forecast would be."
        )
    if len(pair.later):
        notes.append(
            f"{key}: {len(pair.later):,} links would show the future to another pair's held-out links, "
            "so they are neither trained on nor evaluated. They serve as evidence for later queries."
        )
    return notes
