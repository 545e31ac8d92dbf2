"""The gradients of one step: encode, exchange, score, return.

Collectives run between these stages, in the schema's order, and never inside autograd. So a process with no
triples, or none of some type, makes the same calls as the others, and nothing can hang.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import starmap

import torch
from torch import Tensor

from kglink.batching.batch import Batch
from kglink.model.encoders.base import Encoded
from kglink.model.encoders.embedding import Embedding
from kglink.model.encoders.text.transformer import Transformer
from kglink.model.link_model import LinkModel
from kglink.model.scorer import Scorer, View
from kglink.schema import Pair, Side
from kglink.support.hashing import seed_of, uniform
from kglink.training.encoding import EncoderPass, backpropagate, detached, gradients_of, seed_dropout
from kglink.training.objective import Objective
from kglink.training.queries import QueryCollate, query_readers
from kglink.training.routing import Asking, RoutedBatch, RoutingCollate


@dataclass(frozen=True)
class QueryLosses:
    """The `losses [m]` of some of this process's queries, with their `relations [m]`."""

    pair: str
    side: Side
    relations: Tensor
    losses: Tensor


class Gradients:
    """Leaves a batch's gradients with the tables' owners, and unreduced in the dense weights' `grad`."""

    def __init__(self, model: LinkModel, objective: Objective, pieces: int = 1, seed: int = 0) -> None:
        self.model, self.world, self.objective = model, model.world, objective
        self.pieces, self.seed = pieces, seed
        self.views = list(
            dict.fromkeys(v for _, scorer in model.each_scorer() for v in scorer.views.values())
        )
        self.encoders = list(dict.fromkeys((type, name) for type, names in self.views for name in names))
        self.readers = query_readers(model)

    def collate(self) -> QueryCollate:
        """It attaches every encoder's inputs, under `encoder/input`."""
        inputs: dict[str, dict] = {type: {} for type in self.model.schema.entities}
        for type, name in self.encoders:
            inputs[type] |= {f"{name}/{key}": rows for key, rows in self.model.inputs(type, name).items()}
        by_ids = [t for t, name in self.encoders if isinstance(self.model.encoders[t][name], Embedding)]
        return QueryCollate(RoutingCollate(self.model.graph, inputs, by_ids, self.world.size), self.readers)

    def compute(
        self, host: RoutedBatch, batch: RoutedBatch, step: int, scale: float
    ) -> tuple[Tensor, list[QueryLosses]]:
        """Returns this process's part of the loss, and each query's. `scale` multiplies the gradients.

        `host` is the batch before it went to the device. Reading that one does not wait for a GPU.
        """
        seed = seed_of(self.seed, step, self.world.rank)

        # Encode this process's entities. Gradients will collect in detached copies of their vectors.
        passes = {(type, name): self._encode(host, batch, type, name, seed) for type, name in self.encoders}
        outputs: dict[View | Asking, Encoded] = {v: self._sum(v, passes, host, step) for v in self.views}
        read = {asking: self._read(host, batch, asking, seed) for asking in self.readers}
        outputs |= {asking: Encoded(encoder_pass.encoded.vectors) for asking, encoder_pass in read.items()}
        entities = {key: detached(output) for key, output in outputs.items()}

        # Exchange: every process gets all candidates.
        pools = {}
        for view in self.views:
            if pool := batch.pools.get(view[0]):
                provided = entities[view].vectors.detach().index_select(0, pool.provided)
                pools[view] = self.world.gather_rows(provided, pool.counts).requires_grad_()

        # Score. Sums over the step's global count add up to its mean, however uneven the shares are.
        seed_dropout(self.world.device, seed)
        pairs = self.model.schema.pairs.values()
        queries = sum(batch.totals[pair.name] * len(pair.trained_sides) for pair in pairs)
        total, details = torch.zeros((), device=self.world.device), []
        for piece in range(self.pieces):
            losses = []
            for pair in pairs:
                for found in self._losses(host, batch, pair, piece, entities, pools):
                    losses.append(found.losses.sum() * (pair.weight / queries))
                    details.append(QueryLosses(pair.name, found.side, found.relations, found.losses.detach()))
            if losses:
                loss = torch.stack(losses).sum()
                (loss * scale).backward()
                total += loss.detach()

        # Return each candidate's gradient to the process that encoded it, and from there to the weights.
        gradients = {key: gradients_of(leaves) for key, leaves in entities.items()}
        for view, candidates in pools.items():
            pool = batch.pools[view[0]]
            returned = self.world.return_rows(gradients_of(Encoded(candidates)).vectors, pool.counts)
            gradients[view].vectors.index_add_(0, pool.provided, returned.sum(0))
        backpropagate([(output, gradients[key]) for key, output in outputs.items()])
        for encoder_pass in [*passes.values(), *read.values()]:
            encoder_pass.finish()
        return total, details

    def _encode(self, host: Batch, batch: RoutedBatch, type: str, name: str, seed: int) -> EncoderPass:
        attached, prefix = batch.entities[type].inputs, f"{name}/"
        inputs = {key.removeprefix(prefix): rows for key, rows in attached.items() if key.startswith(prefix)}
        encoder = self.model.encoders[type][name]
        if isinstance(encoder, Transformer) and "tokens" in inputs and self.pieces == 1:
            inputs["lengths"] = host.entities[type].inputs[f"{prefix}tokens_mask"].sum(1)
        route = batch.routes.get(type) if isinstance(encoder, Embedding) else None
        return EncoderPass(self.model, encoder, inputs, self.pieces, seed_of(seed, type, name), route)

    def _read(self, host: RoutedBatch, batch: RoutedBatch, asking: Asking, seed: int) -> EncoderPass:
        lengths = {"lengths": host.queries[asking]["tokens_mask"].sum(1)} if self.pieces == 1 else {}
        inputs = batch.queries[asking] | lengths
        return EncoderPass(
            self.model, self.readers[asking].encoder, inputs, self.pieces, seed_of(seed, asking)
        )

    def _sum(self, view: View, passes: dict[tuple[str, str], EncoderPass], host: Batch, step: int) -> Encoded:
        """The sum of a view's encoders, with the states of the first that has any."""
        type, names = view
        parts = []
        for name in names:
            encoder, encoded = self.model.encoders[type][name], passes[type, name].encoded
            if isinstance(encoder, Embedding) and encoder.dropout and len(names) > 1:
                # Keyed by the global id, so every process that holds an entity drops it or none does.
                draws = uniform(host.entities[type].ids.numpy(), seed_of(self.seed, "drop", step, type))
                kept = torch.from_numpy(draws >= encoder.dropout).to(self.world.device, non_blocking=True)
                encoded = Encoded(encoded.vectors * kept[:, None])
            parts.append(encoded)
        vectors = sum((part.vectors for part in parts[1:]), parts[0].vectors)
        return next((part for part in parts if part.states is not None), parts[0])._replace(vectors=vectors)

    def _losses(
        self,
        host: Batch,
        batch: Batch,
        pair: Pair,
        piece: int,
        entities: dict[View | Asking, Encoded],
        pools: dict[View, Tensor],
    ) -> Iterator[QueryLosses]:
        """For each side, the losses of a piece of this process's triples of a pair, over its scorers."""
        count = len(batch.pairs[pair.name])
        rows = slice(count * piece // self.pieces, count * (piece + 1) // self.pieces)
        if rows.start == rows.stop:
            return
        heads, relations, tails = batch.pairs[pair.name][rows].T
        extras = {name: column[rows] for name, column in batch.extras[pair.name].items()}

        def of_scorer(number: int, scorer: Scorer) -> Iterator[Tensor]:
            ends = [entities[scorer.views[type]] for type in (pair.head, pair.tail)]
            if not scorer.decoder.has_outputs:
                ends = [Encoded(end.vectors) for end in ends]
            head, tail = ends[0].at(heads), ends[1].at(tails)
            further = self.objective.of_outputs(scorer, head, relations, tail, extras)
            further = further + self.objective.of_entities(scorer, head.vectors, tail.vectors)
            for side in pair.trained_sides:
                given, answers = (
                    (head.vectors, tail.vectors) if side == "tail" else (tail.vectors, head.vectors)
                )
                if scorer.query:
                    given = entities[pair.name, number, side].vectors[rows]
                pool, known = pools[scorer.views[pair.answer_type(side)]], batch.known[pair.name, side]
                if self.pieces > 1:
                    known = _of_rows(host.known[pair.name, side], rows).to(known.device, non_blocking=True)
                rivals = pool, known, batch.pools[pair.answer_type(side)].log_weights
                yield self.objective.of_queries(scorer, side, given, relations, answers, *rivals) + further

        by_side = zip(*starmap(of_scorer, enumerate(self.model.scorers[pair.name])), strict=True)
        for side, losses in zip(pair.trained_sides, by_side, strict=True):
            yield QueryLosses(
                pair.name, side, relations, sum(losses[1:], losses[0]) * extras.get("weight", 1)
            )


def _of_rows(known: Tensor, rows: slice) -> Tensor:
    """The part of known [2, k] that lies in some rows, counted from the first of them."""
    return known[:, (known[0] >= rows.start) & (known[0] < rows.stop)] - torch.tensor([[rows.start], [0]])
