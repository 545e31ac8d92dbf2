"""From a share of a step to tensors: attach the entities that it refers to, and index them locally.

The graph's triples name entities by their global ids. A batch holds only the entities that this process
needs, each once, so its triples name them by their place in that short list:

    triples (7, r, 40), (7, r, 12)    ─▶    ids [7, 12, 40], triples (0, r, 2), (0, r, 1)

A model then encodes each attached entity once, and `vectors[triples[:, 0]]` are the heads' vectors.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kglink.batching.batch import Attached, Batch, Pool
from kglink.batching.neighbours.surroundings import Surroundings
from kglink.batching.sampler import Share
from kglink.data.graph import Graph
from kglink.data.known import KnownAnswers
from kglink.data.ragged import Ragged, distinct
from kglink.errors import InputError, suggest
from kglink.schema import ANSWER, GIVEN, Pair, Side
from kglink.support.hashing import seed_of

# Named arrays with a row for each entity of a type, such as its tokens.
Inputs = Mapping[str, np.ndarray | Ragged]
# Makes inputs that depend on the step, such as the text of each query.
Hook = Callable[[Share, Batch], dict[str, Any]]
# Each type's candidates in ascending order, with their places in the pool.
SortedPools = dict[str, tuple[np.ndarray, np.ndarray]]


class Collate:
    """Turns the sampler's `Share` of a step into a `Batch`. It never talks to another process.

    `inputs` has, for any of the types, named arrays with a row for each entity; a batch gets the rows of its
    own entities. `hooks` are called with the share and the batch, and fill `batch.per_step` under their keys.
    """

    surroundings: Surroundings | None = None  # A model that passes messages sets this.

    def __init__(
        self,
        graph: Graph,
        inputs: Mapping[str, Inputs] | None = None,
        hooks: Mapping[Any, Hook] | None = None,
    ) -> None:
        self.graph, self.schema, self.inputs, self.hooks = graph, graph.schema, inputs or {}, hooks or {}
        for type, columns in self.inputs.items():
            if type not in self.schema.entities:
                raise InputError(f"inputs.{type}: no such type. {suggest(type, self.schema.entities)}")
            for name, column in columns.items():
                if len(column) != (count := self.schema.entities[type]):
                    raise InputError(f"inputs.{type}.{name}: {len(column)} rows for {count} entities")

    def __call__(self, share: Share) -> Batch:
        """This process's batch of the step."""
        # 1. Keep this process's triples, [m, 3] for each pair of types, and their extra columns.
        mine = share.triples[np.flatnonzero(share.owners == share.rank)]
        pairs = list(self.schema.pairs.values())
        triples = {pair.name: mine.rows.compress(mine.pairs == n, axis=0) for n, pair in enumerate(pairs)}
        extras: dict[str, dict[str, Tensor]] = {pair.name: {} for pair in pairs}
        for (number, name), column in mine.extras.items():
            extras[pairs[number].name][name] = torch.from_numpy(column[mine.pairs == number])

        # 2. Attach each type's entities: those in these triples, and the candidates that we encode for all.
        wanted = {type: [np.empty(0, np.int64)] for type in self.schema.entities}
        for pair in pairs:
            wanted[pair.head].append(triples[pair.name][:, 0])
            wanted[pair.tail].append(triples[pair.name][:, 2])
        for type, by_process in share.candidates.items():
            wanted[type].append(by_process[share.rank])
        ids = {type: distinct(np.concatenate(parts)) for type, parts in wanted.items()}
        # For message passing, also their sampled neighbours, with the links remapped like the triples below.
        ids, neighbourhoods = self.surroundings.around(share, ids) if self.surroundings else (ids, {})
        entities = {
            type: Attached(torch.from_numpy(own), take(self.inputs.get(type, {}), own), not neighbourhoods)
            for type, own in ids.items()
        }

        # 3. Remap. The attached ids are sorted, so a binary search finds each one's local index.
        def local(type: str, global_ids: np.ndarray) -> np.ndarray:
            return ids[type].searchsorted(global_ids)

        def remapped(pair: Pair) -> Tensor:
            heads, relations, tails = triples[pair.name].T
            columns = local(pair.head, heads), relations, local(pair.tail, tails)
            return torch.from_numpy(np.stack(columns, axis=1))

        # 4. Describe each type's pool: the candidates of all processes, in the order that they arrive in.
        pools = {
            type: Pool(
                ids=torch.from_numpy(np.concatenate(by_process)),
                counts=[len(own) for own in by_process],
                provided=torch.from_numpy(local(type, by_process[share.rank])),  # Ours, in `entities`.
                log_weights=torch.from_numpy(np.log(share.weights[type])) if share.weights else None,
            )
            for type, by_process in share.candidates.items()
        }

        # 5. A candidate may be a right answer of a query. Mark those, so that the loss can leave them out.
        in_order = {type: (np.sort(p.ids.numpy()), p.ids.numpy().argsort()) for type, p in pools.items()}
        known = {
            (pair.name, side): self._known(share, pair, side, triples[pair.name], in_order)
            for pair in pairs
            for side in pair.trained_sides
        }

        counts = np.bincount(share.triples.pairs, minlength=len(pairs)).tolist()
        batch = Batch(
            entities=entities,
            pairs={pair.name: remapped(pair) for pair in pairs},
            extras=extras,
            pools=pools,
            known=known,
            totals=dict(zip(self.schema.pairs, counts, strict=True)),  # Over all processes.
            next=share.next,
            seed=seed_of(share.seed, share.number, share.rank),
            neighbourhoods=neighbourhoods,
        )
        for key, hook in self.hooks.items():
            batch.per_step[key] = hook(share, batch)
        return batch

    def _known(self, share: Share, pair: Pair, side: Side, triples: np.ndarray, pools: SortedPools) -> Tensor:
        """[2, k]: the rows of `triples` and the places in the pool where a candidate is no negative.

        A triple gives a query for each `side`. One that asks for the tail is given the head, and vice versa.
        """
        if not len(triples):
            return torch.empty(2, 0, dtype=torch.int64)
        given, (ascending, places) = triples[:, GIVEN[side]], pools[pair.answer_type(side)]
        if share.negatives.mask is False:  # Only the triple's own answer.
            found = [_among(triples[:, ANSWER[side]], ascending)]
        else:  # By default, every answer that the query has in training.
            found = [self._answers(share, pair, side).among(given, triples[:, 1], ascending)]
        if share.negatives.own is False and pair.head == pair.tail:  # The given entity itself, too.
            found.append(_among(given, ascending))
        rows, columns = map(np.concatenate, zip(*found, strict=True))
        return torch.from_numpy(np.array([rows, places[columns]]))

    def _answers(self, share: Share, pair: Pair, side: Side) -> KnownAnswers:
        """A stream is read as it is needed and has no index, so only this step's answers can be masked."""
        if not self.graph.stream(pair.name):
            return self.graph.known(pair.name, side, "train")
        number = list(self.schema.pairs).index(pair.name)
        rows = share.triples.rows[share.triples.pairs == number]
        return KnownAnswers.in_triples(self.schema, pair, side, rows)


def _among(entities: np.ndarray, ascending: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the entities that are candidates, and their places among those."""
    places = ascending.searchsorted(entities)
    rows = (ascending.searchsorted(entities, "right") > places).nonzero()[0]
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
