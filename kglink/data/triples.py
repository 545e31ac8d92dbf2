"""Training triples of several pairs, side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kglink.data.graph import Graph


@dataclass(frozen=True)
class Triples:
    """`rows [n, 3]` hold head, relation and tail; `pairs [n]` say which of the schema's pairs each is of.

    `extras` has a column [n] for each pair's number and column name. It is 0 in the rows of other pairs.
    `times [n]` is None unless some have a time, and then -inf for those that have none.
    """

    pairs: np.ndarray
    rows: np.ndarray
    extras: dict[tuple[int, str], np.ndarray]
    times: np.ndarray | None = None

    @classmethod
    def of_pair(
        cls, pair: int, rows: np.ndarray, extras: Mapping[str, np.ndarray], times: np.ndarray | None = None
    ) -> "Triples":
        columns = {(pair, name): np.asarray(column) for name, column in extras.items()}
        return cls(np.full(len(rows), pair), np.asarray(rows, np.int64), columns, times)

    @classmethod
    def join(cls, parts: Sequence["Triples"]) -> "Triples":
        types = {key: column.dtype for part in parts for key, column in part.extras.items()}
        extras = {
            key: np.concatenate([part.extras.get(key, np.zeros(len(part), dtype)) for part in parts])
            for key, dtype in types.items()
        }
        pairs, rows = np.concatenate([p.pairs for p in parts]), np.concatenate([p.rows for p in parts])
        if all(part.times is None for part in parts):
            return cls(pairs, rows, extras)
        times = [np.full(len(part), -np.inf) if part.times is None else part.times for part in parts]
        return cls(pairs, rows, extras, np.concatenate(times))

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: slice | np.ndarray) -> "Triples":
        extras = {key: column[index] for key, column in self.extras.items()}
        rows = self.rows[index] if isinstance(index, slice) else self.rows.take(index, axis=0)
        return Triples(self.pairs[index], rows, extras, None if self.times is None else self.times[index])


class StoredTriples:
    """The store's training triples, numbered through all pairs. Only those asked for are read."""

    def __init__(self, graph: Graph) -> None:
        self.columns = [(graph.triples(p, "train"), graph.extras(p, "train")) for p in graph.schema.pairs]
        self.times = [graph.times(pair, "train") for pair in graph.schema.pairs]
        self.starts = np.cumsum([0, *(len(rows) for rows, _ in self.columns)])

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __getitem__(self, numbers: np.ndarray) -> Triples:
        pairs = np.searchsorted(self.starts, numbers, side="right") - 1
        parts = []
        for pair, ((rows, extras), times) in enumerate(zip(self.columns, self.times, strict=True)):
            own = numbers[pairs == pair] - self.starts[pair]
            columns = {name: extra[own] for name, extra in extras.items()}
            own_times = None if times is None else np.asarray(times[own])
            parts.append(Triples.of_pair(pair, rows.take(own, axis=0), columns, own_times))
        return parts[0] if len(parts) == 1 else Triples.join(parts)[pairs.argsort(kind="stable").argsort()]


def training_triples(graph: Graph) -> int | None:
    """Their number in an epoch, which is unknown where there is a stream."""
    if any(graph.stream(pair) for pair in graph.schema.pairs):
        return None
    return len(StoredTriples(graph))


class Nodes:
    """One numbering of the entities of all types, for work that does not care about types."""

    def __init__(self, graph: Graph) -> None:
        schema = graph.schema
        starts = np.cumsum([0, *schema.entities.values()])
        self.count = int(starts[-1])
        self.starts = dict(zip(schema.entities, starts.tolist(), strict=False))
        self.offsets = np.array([[self.starts[p.head], self.starts[p.tail]] for p in schema.pairs.values()])

    def of(self, triples: Triples) -> np.ndarray:
        """The nodes [n, 2] at the head and the tail of each triple."""
        return triples.rows[:, ::2] + self.offsets.take(triples.pairs, axis=0)
