"""From a share of a step to tensors: attach the entities that it refers to, and index them locally."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from kglink.batching.batch import Attached, Batch, Pool
from kglink.batching.sampler import Share
from kglink.data.graph import Graph
from kglink.data.known import KnownAnswers
from kglink.data.ragged import Ragged, distinct
from kglink.errors import InputError, suggest
from kglink.schema import ANSWER, GIVEN, Pair, Side

# Named arrays with a row for each entity of a type.
Inputs = Mapping[str, np.ndarray | Ragged]


class Collate:
    """Turns a `Share` into a `Batch`. `inputs` has, for any of the types, what to attach to its entities."""

    def __init__(self, graph: Graph, inputs: Mapping[str, Inputs] | None = None) -> None:
        self.graph, self.schema, self.inputs = graph, graph.schema, inputs or {}
        for type, columns in self.inputs.items():
            if type not in self.schema.entities:
                raise InputError(f"inputs.{type}: no such type. {suggest(type, self.schema.entities)}")
            for name, column in columns.items():
                if len(column) != (count := self.schema.entities[type]):
                    raise InputError(f"inputs.{type}.{name}: {len(column)} rows for {count} entities")

    def __call__(self, share: Share) -> Batch:
        mine = share.triples[np.flatnonzero(share.owners == share.rank)]
        pairs = list(self.schema.pairs.values())
        triples = {pair.name: mine.rows.compress(mine.pairs == n, axis=0) for n, pair in enumerate(pairs)}

        # A type's entities: those that the triples refer to, and the candidates that this process provides.
        wanted = {type: [np.empty(0, np.int64)] for type in self.schema.entities}
        for pair in pairs:
            wanted[pair.head].append(triples[pair.name][:, 0])
            wanted[pair.tail].append(triples[pair.name][:, 2])
        for type, provided in share.candidates.items():
            wanted[type].append(provided[share.rank])
        ids = {type: distinct(np.concatenate(parts)) for type, parts in wanted.items()}

        def local(type: str, global_ids: np.ndarray) -> Tensor:
            return torch.from_numpy(np.searchsorted(ids[type], global_ids))

        def remapped(pair: Pair) -> Tensor:
            heads, relations, tails = triples[pair.name].T
            return torch.stack([local(pair.head, heads), torch.tensor(relations), local(pair.tail, tails)], 1)

        pools = {
            type: Pool(
                torch.from_numpy(np.concatenate(parts)),
                [*map(len, parts)],
                local(type, parts[share.rank]),
                torch.from_numpy(np.log(share.weights[type])) if share.weights else None,
            )
            for type, parts in share.candidates.items()
        }
        extras: dict[str, dict[str, Tensor]] = {pair.name: {} for pair in pairs}
        for (number, name), column in mine.extras.items():
            extras[pairs[number].name][name] = torch.from_numpy(column[mine.pairs == number])
        totals = np.bincount(share.triples.pairs, minlength=len(pairs)).tolist()
        return Batch(
            entities={
                type: Attached(torch.from_numpy(own), take(self.inputs.get(type, {}), own))
                for type, own in ids.items()
            },
            pairs={pair.name: remapped(pair) for pair in pairs},
            extras=extras,
            pools=pools,
            known={
                (pair.name, side): self._known(share, pair, side, triples[pair.name], pools)
                for pair in pairs
                for side in pair.trained_sides
            },
            totals=dict(zip(self.schema.pairs, totals, strict=True)),
            next=share.next,
        )

    def _known(
        self, share: Share, pair: Pair, side: Side, triples: np.ndarray, pools: dict[str, Pool]
    ) -> Tensor:
        """[2, k]: which triples' queries have which of the pool's candidates as no negative."""
        if not len(triples):
            return torch.empty(2, 0, dtype=torch.int64)
        candidates = pools[pair.answer_type(side)].ids.numpy()
        order = candidates.argsort()
        given, ascending = triples[:, GIVEN[side]], candidates[order]
        if share.negatives.mask is False:
            found = [_among(triples[:, ANSWER[side]], ascending)]
        else:
            found = [self._answers(share, pair, side).among(given, triples[:, 1], ascending)]
        if share.negatives.own is False and pair.head == pair.tail:
            found.append(_among(given, ascending))
        rows, columns = map(np.concatenate, zip(*found, strict=True))
        return torch.from_numpy(np.stack([rows, order[columns]]))

    def _answers(self, share: Share, pair: Pair, side: Side) -> KnownAnswers:
        """A stream has no index of its answers, so only those in this step can be masked."""
        if not self.graph.stream(pair.name):
            return self.graph.known(pair.name, side, "train")
        number = list(self.schema.pairs).index(pair.name)
        rows = share.triples.rows[share.triples.pairs == number]
        return KnownAnswers.in_triples(self.schema, pair, side, rows)


def _among(entities: np.ndarray, ascending: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the entities that are candidates, and their places among those."""
    places = np.searchsorted(ascending, entities)
    rows = np.flatnonzero(np.append(ascending, -1)[places] == entities)
    return rows, places[rows]


def take(inputs: Inputs, rows: np.ndarray) -> dict[str, Tensor]:
    """Some rows of each input. A `Ragged` input `x` becomes `x [n, longest]` and `x_mask [n, longest]`."""
    taken = {}
    for name, column in inputs.items():
        if isinstance(column, Ragged):
            taken[name], taken[f"{name}_mask"] = column.padded(rows)
        else:
            taken[name] = np.asarray(column[rows])
    return {name: torch.from_numpy(array) for name, array in taken.items()}
