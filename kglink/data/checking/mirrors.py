"""Finding test triples that another relation gives away, as `bought_by` does for `buys`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from kglink.data.importing.external_sort import CHUNK_ROWS
from kglink.data.ragged import ranges
from kglink.data.store import Store
from kglink.schema import Pair, Split

# Two relations link the same entities now and then. A copy does so for most triples.
MIN_TRIPLES, MIN_SHARE = 3, 0.5
# The many relations of one pair overlap more often, so there a copy must also be of about the same size.
MIN_TRIPLES_WITHIN, MIN_SHARE_WITHIN, MIN_SIZE_WITHIN = 5, 0.75, 0.8

Relation = tuple[str, int]  # A pair's name, and a relation's number in it.


def relation_counts(graph: Store, pair: Pair, split: Split) -> np.ndarray:
    """The triples [relations] of each relation in a split."""
    counts = np.zeros(len(pair.relations), np.int64)
    for triples in _chunks(graph.triples(pair.name, split)):
        counts += np.bincount(triples[:, 1], minlength=len(counts))
    return counts


def mirror_warnings(graph: Store) -> Iterator[str]:
    """A warning for each pair whose test triples are mostly training triples of one other relation."""
    pairs = graph.schema.pairs
    tested = {name: relation_counts(graph, pair, "test") for name, pair in pairs.items()}
    trained = {name: relation_counts(graph, pair, "train") for name, pair in pairs.items()}
    found: dict[str, dict[int, tuple[int, str]]] = defaultdict(dict)
    for ((name, relation), (other, copy), is_reversed), count in sorted(_coincidences(graph).items()):
        total, sizes = tested[name][relation], sorted([trained[name][relation], trained[other][copy]])
        own, others = pairs[name].relations[relation], pairs[other].relations[copy]
        if is_reversed and own == others:  # These are counted one by one, as reverses.
            continue
        if pairs[name].repeats:  # Among events, an earlier one between the same two entities is no copy.
            continue
        if name == other:
            is_alike = is_reversed and sizes[0] >= MIN_SIZE_WITHIN * sizes[1]
            is_copy = is_alike and count >= max(MIN_TRIPLES_WITHIN, MIN_SHARE_WITHIN * total)
        else:
            is_copy = count >= min(MIN_TRIPLES, total) and count > MIN_SHARE * total
        if is_copy and count > found[name].get(relation, (0, ""))[0]:
            way = "reversed, as" if is_reversed else "as"
            found[name][relation] = (
                count,
                f"{count:,} of {total:,} of {own!r}, {way} {others!r} of pairs.{other}",
            )
    for name, relations in found.items():
        if copies := sorted(relations.values(), reverse=True):
            examples = "; ".join([text for _, text in copies[:3]] + ["..."] * (len(copies) > 3))
            yield (
                f"pairs.{name}: test triples that are mirrored in train under another relation: "
                f"{sum(count for count, _ in copies):,} ({examples}). They are easy to predict; "
                "if one relation is a copy of the other, leave it out."
            )


def _coincidences(graph: Store) -> Counter[tuple[Relation, Relation, bool]]:
    """How many test triples of a relation have the ends of a training triple of another, reversed or not."""
    by_ends: dict[tuple[str, str], list[Pair]] = defaultdict(list)
    for pair in graph.schema.pairs.values():
        by_ends[pair.head, pair.tail].append(pair)
    counts: Counter[tuple[Relation, Relation, bool]] = Counter()
    for (head, tail), pairs in by_ends.items():
        links = _TestLinks(graph, pairs)
        for is_reversed, ends in ((False, (head, tail)), (True, (tail, head))):
            for other in by_ends.get(ends, []):
                # Within one pair only reverses are looked for, so there is no need for this pass.
                if is_reversed or len(pairs) > 1:
                    for own, copy, count in links.shared_with(
                        graph.triples(other.name, "train"), is_reversed
                    ):
                        counts[own, (other.name, copy), is_reversed] += count
    return counts


class _TestLinks:
    """The ends of the test triples of pairs between the same two types, sorted."""

    def __init__(self, graph: Store, pairs: Sequence[Pair]) -> None:
        self._relations = [(pair.name, number) for pair in pairs for number in range(len(pair.relations))]
        starts = np.cumsum([0, *(len(pair.relations) for pair in pairs)])
        parts = [
            graph.triples(pair.name, "test") + np.array([0, at, 0])
            for pair, at in zip(pairs, starts, strict=False)
        ]
        heads, relations, tails = np.concatenate(parts).T
        self._is_head = np.bincount(heads, minlength=graph.schema.entities[pairs[0].head]) > 0
        self._is_tail = np.bincount(tails, minlength=graph.schema.entities[pairs[0].tail]) > 0
        order = np.argsort(heads << 32 | tails)
        self._keys, self._numbers = (heads << 32 | tails)[order], relations[order]

    def shared_with(self, train: np.ndarray, is_reversed: bool) -> Iterator[tuple[Relation, int, int]]:
        """A tested relation, a relation of `train` [n, 3], and a number of links that are in both."""
        for triples in _chunks(train[:, ::-1] if is_reversed else train):
            triples = triples[self._is_head[triples[:, 0]] & self._is_tail[triples[:, 2]]].astype(np.int64)
            keys = triples[:, 0] << 32 | triples[:, 2]
            firsts, stops = (np.searchsorted(self._keys, keys, side) for side in ("left", "right"))
            both = self._numbers[ranges(firsts, stops - firsts)] << 32 | np.repeat(
                triples[:, 1], stops - firsts
            )
            codes, counts = np.unique(both, return_counts=True)
            for code, count in zip(codes.tolist(), counts.tolist(), strict=True):
                yield self._relations[code >> 32], code & 0xFFFFFFFF, count


def _chunks(triples: np.ndarray) -> Iterator[np.ndarray]:
    return (triples[start : start + CHUNK_ROWS] for start in range(0, len(triples), CHUNK_ROWS))
