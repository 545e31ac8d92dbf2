"""Warnings about triples that flatter the metrics, or that a model cannot learn from."""

from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any

import numpy as np

from kglink.data.checking.mirrors import mirror_warnings, relation_counts
from kglink.data.importing.diagnostics import MAX_EXAMPLES, Diagnostics
from kglink.data.importing.external_sort import CHUNK_ROWS
from kglink.data.ragged import is_among
from kglink.data.store import LATER, Store
from kglink.data.values.times import spell_time
from kglink.schema import GIVEN, SPLITS, Pair

Test = Callable[[np.ndarray], np.ndarray]
ROW = np.dtype([("head", np.int32), ("relation", np.int32), ("tail", np.int32)])
# A rare relation misses the held-out splits by chance. A common one has this share of its pair's triples,
# and should have this many held out.
COMMON_SHARE, EXPECTED_HELD_OUT = 0.01, 4


def check_triples(graph: Store, streamed: Container[str]) -> list[str]:
    diagnostics = Diagnostics()
    for pair in graph.schema.pairs.values():
        for what, triples, test, advice in _checks(graph, pair):
            for start in range(0, len(triples), CHUNK_ROWS):
                chunk = triples[start : start + CHUNK_ROWS]
                found = chunk[test(chunk)]
                examples = (" ".join(map(repr, spell_triple(graph, pair, triple))) for triple in found)
                diagnostics.count(f"pairs.{pair.name}: {what}", len(found), examples, advice)
        if pair.one_to_one:
            _check_partners(graph, pair, diagnostics)
        elif not len(graph.triples(pair.name, "train")) and pair.name not in streamed:
            diagnostics.note(f"pairs.{pair.name}: there are no training triples.")
        elif pair.name not in streamed:
            _check_relations(graph, pair, diagnostics)
    matched = {
        type for pair in graph.schema.pairs.values() if pair.one_to_one for type in (pair.head, pair.tail)
    }
    for name, entities in graph.entities.items():
        if name in matched:  # Most of them are yet to find their partner.
            continue
        unseen = np.flatnonzero(entities.degree == 0)
        ids = map(repr, entities.ids.take(unseen[:MAX_EXAMPLES]).to_pylist())
        diagnostics.count(f"entities.{name}: entities with no training triple", len(unseen), ids)
    return [*diagnostics.warnings, *mirror_warnings(graph)]


def time_spans(graph: Store, pair: Pair) -> dict[str, Any]:
    """A pair's cut, and the number of links and the first and last time in each of its parts."""
    parts = [
        *((split, graph.times(pair.name, split)) for split in SPLITS),
        (LATER, graph.later(pair.name)[1]),
    ]
    spans: dict[str, Any] = {}
    for part, times in parts:
        if pair.time and times is not None and len(times):
            first, last = (spell_time(time, pair.time) for time in (times.min(), times.max()))
            spans[part] = {"links": len(times), "first": first, "last": last}
    return {"cut": pair.cut, "spans": spans}


def _check_partners(graph: Store, pair: Pair, diagnostics: Diagnostics) -> None:
    for side in GIVEN:
        known, role = graph.known(pair.name, side, "all"), pair.opposite(side)
        given, counts = np.unique(known.keys // known.packing.answers, return_counts=True)
        ids = graph.entities[pair.given_type(side)].ids.take(given[counts > 1][:MAX_EXAMPLES]).to_pylist()
        advice = "The pair is `one_to_one`, so only one of each can be assigned."
        what = f"pairs.{pair.name}: {role}s with several partners"
        diagnostics.count(what, int((counts > 1).sum()), map(repr, ids), advice)


def _check_relations(graph: Store, pair: Pair, diagnostics: Diagnostics) -> None:
    train, valid, test = (relation_counts(graph, pair, split) for split in SPLITS)
    held_out, total = valid + test, train + valid + test

    def count(what: str, chosen: np.ndarray, advice: str) -> None:
        numbers = sorted(np.flatnonzero(chosen), key=lambda number: -total[number])
        examples = (f"{pair.relations[n]!r}, {total[n]:,} of {total.sum():,} triples" for n in numbers)
        diagnostics.count(f"pairs.{pair.name}: {what}", len(numbers), examples, advice)

    shares = total / total.sum()
    is_common = (shares >= COMMON_SHARE) & (shares * held_out.sum() >= EXPECTED_HELD_OUT)
    count(
        "relations with no valid or test triple",
        is_common & (held_out == 0),
        "The metrics say nothing about them.",
    )
    advice = "The model cannot learn them, and they count in the metrics."
    count("relations that stand only in valid or test", (train == 0) & (held_out > 0), advice)


def _checks(graph: Store, pair: Pair) -> Iterator[tuple[str, np.ndarray, Test, str]]:
    """What is looked for, in which triples, a test from triples [m, 3] to bool [m], and advice."""
    triples = {split: graph.triples(pair.name, split) for split in SPLITS}
    heads, tails = graph.entities[pair.head].degree, graph.entities[pair.tail].degree

    def in_train(rows: np.ndarray) -> np.ndarray:
        return graph.known(pair.name, "tail", "train").contains(*rows.T)

    def in_valid(rows: np.ndarray) -> np.ndarray:
        mirrored = pair.is_symmetric(rows[:, 1]) & _contains(triples["valid"], rows[:, ::-1])
        return _contains(triples["valid"], rows) | mirrored

    def reverse_in_train(rows: np.ndarray) -> np.ndarray:
        found = np.zeros(len(rows), bool)
        for other in graph.schema.pairs.values():
            if (other.head, other.tail) == (pair.tail, pair.head):
                numbers = {name: number for number, name in enumerate(other.relations)}
                relations = np.array([numbers.get(name, -1) for name in pair.relations])[rows[:, 1]]
                known = graph.known(other.name, "tail", "train")
                found |= (relations >= 0) & known.contains(rows[:, 2], relations, rows[:, 0])
        return found & ~in_train(rows)

    def has_unseen(rows: np.ndarray) -> np.ndarray:
        return (heads[rows[:, 0]] == 0) | (tails[rows[:, 2]] == 0)

    def is_true(rows: np.ndarray) -> np.ndarray:
        return graph.known(pair.name, "tail", "all").contains(*rows.T)

    if not pair.repeats:  # There a link may well happen again. The import compares the times too.
        advice = "Splits should not overlap."
        advice += " If a link can happen again, set `repeats: true`." if pair.time else ""
        for split in SPLITS[1:]:
            yield f"{split} triples that are also in train", triples[split], in_train, advice
        yield "test triples that are also in valid", triples["test"], in_valid, advice
        advice = "They are easy to predict; `symmetric` keeps both directions in one split."
        yield "test triples whose reverse is in train", triples["test"], reverse_in_train, advice
    for split in () if pair.one_to_one else SPLITS[1:]:
        what = f"{split} triples with an entity that has no training triple"
        yield what, triples[split], has_unseen, "They count in the metrics."
    for split in SPLITS:
        if pair.head == pair.tail:
            yield "self-loops", triples[split], lambda rows: rows[:, 0] == rows[:, 2], ""
        yield "false triples that are also given as true", graph.false_triples(pair.name, split), is_true, ""


def _contains(triples: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Whether each of `rows` [m, 3] is among the sorted `triples` [n, 3]."""
    return is_among(np.ascontiguousarray(rows).view(ROW).ravel(), triples.view(ROW).ravel())


def spell_triple(graph: Store, pair: Pair, triple: np.ndarray | Sequence[int]) -> tuple[str, str, str]:
    head, relation, tail = map(int, triple)
    heads, tails = graph.entities[pair.head].ids, graph.entities[pair.tail].ids
    return heads[head].as_py(), pair.relations[relation], tails[tail].as_py()
