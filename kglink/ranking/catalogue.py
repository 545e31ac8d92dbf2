"""The vectors of all entities, sharded over the processes, and the scorers that compare them."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from kglink.batching.collate import Inputs
from kglink.data.graph import Graph
from kglink.distributed.sharded import Sharded
from kglink.distributed.world import World
from kglink.errors import InputError
from kglink.model.decoders.base import Decoder
from kglink.model.encoders.base import Encoder, TableEncoder
from kglink.model.encoders.catalogue_pass import encode_catalogue
from kglink.model.encoders.embedding import Embedding
from kglink.model.encoders.inputs import prepare_inputs
from kglink.model.encoders.running import fetch_rows, run_encoder
from kglink.model.link_model import LinkModel
from kglink.model.precision import Precision, autocast
from kglink.model.scorer import Scorer, View
from kglink.ranking.mix import RECORD, Mix
from kglink.schema import Pair, Side


class Catalogue:
    """What ranking needs, as it is at one moment. Make a new one when the weights have changed.

    This form is for a model of your own: `vectors` has each type's result of `encode_catalogue`, and
    `decoders` has a built decoder for each pair. `LinkPredictor.catalogue` is that of a kglink model.
    """

    def __init__(self, graph: Graph, vectors: Mapping[str, Sharded], decoders: Mapping[str, Decoder]) -> None:
        for type, entities in graph.entities.items():
            if type in vectors and (count := vectors[type].total) != len(entities):
                raise InputError(f"there are {count} vectors for the {len(entities)} entities of {type!r}")
        scorers = {}
        for name, pair in graph.schema.pairs.items():
            if name not in decoders or pair.head not in vectors or pair.tail not in vectors:
                raise InputError(f"the pair {name!r} needs a decoder, and the vectors of both of its types")
            # A copy, as the caller's may be in training mode, and may go on training.
            scorer = Scorer(copy.deepcopy(decoders[name]), normalize=False).eval()
            scorer.bind(pair)
            scorer.views = {type: (type, ()) for type in (pair.head, pair.tail)}
            scorers[name] = [scorer.to(vectors[pair.head].world.device)]
        self._start(graph, next(iter(vectors.values())).world, scorers)
        self._vectors |= {(type, ()): rows for type, rows in vectors.items()}

    def _start(self, graph: Graph, world: World, scorers: dict[str, list[Scorer]]) -> None:
        self.graph, self.world, self.scorers = graph, world, scorers
        self.mixes: dict[str, Mix] = {}
        self._vectors: dict[View, Sharded] = {}
        self._candidates: dict[tuple[Scorer, str], tuple[Tensor, float]] = {}
        self._exact: dict[Scorer, Scorer] = {}

    def vectors(self, view: View) -> Sharded:
        """A type's vectors [entities, dim], as a scorer's `views` name them. The first call is collective."""
        return self._vectors[view]

    def given(self, scorer: Scorer, pair: Pair, side: Side, ids: np.ndarray, relations: np.ndarray) -> Tensor:
        """The vectors [m, dim] from which a scorer makes this process's own m queries. Collective."""
        return self.vectors(scorer.views[pair.given_type(side)]).fetch(torch.tensor(ids, dtype=torch.int64))

    def mix(self, pair: Pair) -> Mix:
        return self.mixes.get(pair.name) or Mix.unfitted(pair, self.scorers[pair.name])

    def mixed(self, mixes: dict[str, Mix]) -> Self:
        """The same vectors under other weights."""
        other = copy.copy(self)
        other.mixes = mixes
        return other

    def seen(self, type: str, ids: np.ndarray) -> np.ndarray:
        """Whether each entity [n] has a training triple."""
        return self.graph.entities[type].degree[ids] > 0

    @torch.no_grad()
    def candidates(self, scorer: Scorer, type: str) -> tuple[Tensor, float]:
        """This process's entities of a type as candidates [n, width], and their greatest length."""
        if (scorer, type) not in self._candidates:
            candidates = scorer.candidates(self.vectors(scorer.views[type]).local)
            longest = float(candidates.norm(dim=-1).max()) if len(candidates) else 0.0
            self._candidates[scorer, type] = candidates, longest
        return self._candidates[scorer, type]

    def exact(self, scorer: Scorer) -> Scorer:
        """The scorer in float64. Rounded to fp32, its scores do not depend on how the work is batched."""
        if scorer not in self._exact:
            self._exact[scorer] = copy.deepcopy(scorer).double().eval().requires_grad_(False)
        return self._exact[scorer]


class ModelCatalogue(Catalogue):
    """Encodes a type's entities when they are first needed. `known` are vectors that need no encoding."""

    def __init__(self, model: LinkModel, known: Mapping[tuple[str, str], Sharded] | None = None) -> None:
        self._start(model.graph, model.world, model.scorers)
        self.model, self.encoded = model, dict(known or {})
        self.mixes = {pair: Mix.from_dict(mix) for pair, mix in model.records.get(RECORD, {}).items()}

    def given(self, scorer: Scorer, pair: Pair, side: Side, ids: np.ndarray, relations: np.ndarray) -> Tensor:
        if (reader := self.model.query_reader(scorer, pair, side)) is None:
            return super().given(scorer, pair, side, ids, relations)
        # In fp32: with 16 bits, a query's ranks would depend on the others in its batch.
        inputs = {name: rows.to(self.world.device) for name, rows in reader.inputs(ids, relations).items()}
        return run_encoder(reader.encoder, inputs, self.model.dim).vectors

    def vectors(self, view: View) -> Sharded:
        if view not in self._vectors:
            type, names = view
            parts = [self.of_encoder(type, name) for name in names]
            total = parts[0].local if len(parts) == 1 else torch.zeros_like(parts[0].local)
            for name, part in zip(names, parts, strict=True) if len(parts) > 1 else ():
                if isinstance(self.model.encoders[type][name], Embedding):
                    # An unseen entity was only ever a negative, so its id vector is worse than none.
                    seen = torch.from_numpy(self.seen(type, part.ids.cpu().numpy())).to(total)
                    total.addcmul_(part.local, seen[:, None])
                else:
                    total += part.local
            self._vectors[view] = Sharded(total, parts[0].total, self.world)
        return self._vectors[view]

    def of_encoder(self, type: str, name: str) -> Sharded:
        """One encoder's vectors of all entities of a type, new ones included."""
        encoder, entities = self.model.encoders[type][name], self.graph.entities[type]
        if (vectors := self.encoded.get((type, name))) is None:
            if isinstance(encoder, Embedding):
                vectors = encoder.table.rows
            else:
                vectors = self._encode(encoder, self.model.inputs(type, name), self.model.precision)
        if (old := vectors.total) < len(entities):
            grown = Sharded.zeros(len(entities), (self.model.dim,), self.world)
            grown.local[: len(vectors.local)] = vectors.local
            if not isinstance(encoder, Embedding):
                inputs = prepare_inputs(encoder, entities.slice(old, len(entities) - old))
                for start, rows in self._encode(encoder, inputs, "fp32").blocks():
                    grown.keep(old + start, rows)
            vectors = grown
        self.encoded[type, name] = vectors
        return vectors

    def _encode(self, encoder: Encoder, inputs: Inputs, precision: Precision) -> Sharded:
        def encode(rows: dict[str, Tensor]) -> Tensor:
            if isinstance(encoder, TableEncoder):
                _, rows = fetch_rows(encoder, rows, self.world)
            return run_encoder(encoder, rows, self.model.dim).vectors

        collective = isinstance(encoder, TableEncoder) or bool(encoder.lockstep)
        with autocast(self.world.device, precision):
            return encode_catalogue(
                encode, inputs, self.world, costs=encoder.costs(inputs), collective=collective
            )

    def save(self, folder: Path) -> None:
        """Write the encoded vectors, so that a loaded model answers at once and with the same figures."""
        folder.mkdir(exist_ok=True)
        for number, type, name in self._stored():
            self.of_encoder(type, name).save(folder, number)

    def load(self, folder: Path) -> None:
        for number, type, name in self._stored():
            self.encoded[type, name] = Sharded.zeros(
                len(self.graph.entities[type]), (self.model.dim,), self.world
            )
            self.encoded[type, name].load(folder, number)

    def _stored(self) -> list[tuple[str, str, str]]:
        encoders, scorers = enumerate(self.model.each_encoder()), [s for _, s in self.model.each_scorer()]
        used = {(type, name) for scorer in scorers for type, names in scorer.views.values() for name in names}
        for_queries = {scorer.query.encoder for scorer in scorers if scorer.query}
        return [
            (str(n), type, encoder.name)
            for n, (type, encoder) in encoders
            if not isinstance(encoder, Embedding)
            and ((type, encoder.name) in used or encoder.name not in for_queries)
        ]
