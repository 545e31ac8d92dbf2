"""The vectors of all entities, sharded over the processes, and the scorers that compare them."""

import copy
from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import torch
from accelerate.utils import send_to_device
from torch import Tensor, nn

from kglink.batching.collate import Inputs
from kglink.data.graph import Graph
from kglink.data.history.snapshot import History, Snapshot
from kglink.data.known import KnownAnswers
from kglink.data.ragged import is_among
from kglink.data.store import Which
from kglink.distributed.patched import Patch, PatchedRows, patched
from kglink.distributed.sharded import Sharded
from kglink.distributed.world import World
from kglink.errors import InputError
from kglink.model.decoders.base import Decoder
from kglink.model.encoders.base import Encoder
from kglink.model.encoders.catalogue_pass import encode_catalogue
from kglink.model.encoders.text.queries import QueryReader
from kglink.model.link_model import LinkModel
from kglink.model.precision import Precision, autocast
from kglink.model.scorer import Scorer, View
from kglink.ranking.function_decoder import FunctionDecoder, TripleFunction
from kglink.ranking.linked import encode_all_linked
from kglink.ranking.score_weights import RECORD, ScoreWeights
from kglink.schema import Pair, Side

SCANNED_TRIPLES = 1 << 20
Hide = Which | KnownAnswers | None
Patches = dict[tuple[str, str], Patch]  # By type and encoder.


class Catalogue:
    """What ranking needs, as it is at one moment. Make a new one when the weights have changed.

    This form is for a model of your own. `vectors` has each type's result of `encode_catalogue`. For each
    pair, `decoders` has a built decoder, or else a function or a module that scores triples in fp32:
    `score(heads [m, dim], relations [m], tails [m, dim]) -> [m]`.
    """

    def __init__(
        self, graph: Graph, vectors: Mapping[str, Sharded], decoders: Mapping[str, Decoder | TripleFunction]
    ) -> None:
        for type, rows in vectors.items():
            if not isinstance(rows, Sharded):
                raise InputError(f"the vectors of {type!r} must be a result of encode_catalogue")
            if (count := graph.schema.entities.get(type, rows.total)) != rows.total:
                raise InputError(f"there are {rows.total} vectors for the {count} entities of {type!r}")
        scorers = {}
        for name, pair in graph.schema.pairs.items():
            is_named = isinstance(decoders, Container) and name in decoders
            if not is_named or pair.head not in vectors or pair.tail not in vectors:
                raise InputError(f"the pair {name!r} needs a decoder by its name, and its types' vectors")
            scorers[name] = [_own_scorer(decoders[name], pair, vectors)]
        self._start(graph, next(iter(vectors.values())).world, scorers)
        self._vectors |= {(type, ()): rows for type, rows in vectors.items()}

    def _start(self, graph: Graph, world: World, scorers: dict[str, list[Scorer]]) -> None:
        self.graph, self.world, self.scorers = graph, world, scorers
        self.score_weights: dict[str, ScoreWeights] = {}
        self.second_stages: dict[str, Any] = {}  # Each pair's `SecondStage`, if it has one.
        self.shortlists: dict[Any, Any] = {}  # The lists that those have ordered lately.
        self.built_indexes: dict[tuple[str, str], Any] = {}  # An `Index` for some pairs and types.
        self.indexes: dict[tuple[str, str], Any] = {}  # Those that are searched, which is none by default.
        self.history = History(graph)
        self.changed: dict[Any, Any] = {}  # This catalogue as it stands at some recent moments.
        self._vectors: dict[View, Sharded] = {}
        self._candidates: dict[tuple[Scorer, str], tuple[Tensor, float]] = {}
        self._stored_candidates: dict[tuple[Scorer, str], tuple[Tensor, float]] = {}
        self._in_float64: dict[Scorer, Scorer] = {}
        self._has_loops: dict[str, np.ndarray] = {}

    def vectors(self, view: View) -> Sharded:
        """A type's vectors [entities, dim], as a scorer's `views` name them. The first call is collective."""
        return self._vectors[view]

    def given(self, scorer: Scorer, pair: Pair, side: Side, ids: np.ndarray, relations: np.ndarray) -> Tensor:
        """The vectors [m, dim] from which a scorer makes this process's own m queries. Collective."""
        return self.vectors(scorer.views[pair.given_type(side)]).fetch(torch.tensor(ids, dtype=torch.int64))

    def weights_of(self, pair: Pair) -> ScoreWeights:
        return self.score_weights.get(pair.name) or ScoreWeights.unfitted(pair, self.scorers[pair.name])

    def with_weights(self, score_weights: dict[str, ScoreWeights]) -> Self:
        """The same vectors under other weights, and without second stages."""
        other = copy.copy(self)
        other.score_weights, other.second_stages = score_weights, {}
        return other

    def first_stage(self) -> Self:
        return self.with_weights(self.score_weights)

    def with_indexes(self, indexes: dict[tuple[str, str], Any]) -> Self:
        other = copy.copy(self)
        other.indexes = indexes
        return other

    def searching(self, index: bool) -> Self:
        """Through the indexes that were built, or else as it is."""
        if index and not self.built_indexes:
            raise InputError(
                "index: this model has none. Build it with `kglink index RUN`, or build_index()."
            )
        return self.with_indexes(self.built_indexes) if index else self

    def index_of(self, pair: Pair, side: Side) -> Any:
        return self.indexes.get((pair.name, pair.answer_type(side))) if side in pair.trained_sides else None

    def hidden(self, pair: Pair, side: Side, hide: Hide) -> KnownAnswers | None:
        """The answers that are no candidates. Once training is over, a link that repeats is one again."""
        if not isinstance(hide, str):
            return hide
        if hide == "train" and pair.repeats and isinstance(self.graph, Snapshot):
            return KnownAnswers.in_triples(self.graph.schema, pair, side, np.empty((0, 3), np.int64))
        return self.graph.known(pair.name, side, hide)

    def seen(self, type: str, ids: np.ndarray) -> np.ndarray:
        """Whether each entity [n] has a training triple."""
        return self.graph.entities[type].degree[ids] > 0

    def is_new_loop(
        self, pair: Pair, given: np.ndarray, relations: np.ndarray, ids: np.ndarray
    ) -> np.ndarray:
        """Where `ids [m, k]` is the query's own entity, under a relation with no self-loop in training."""
        if pair.head != pair.tail:
            return np.zeros(ids.shape, bool)
        if pair.name not in self._has_loops:
            triples, has_loops = self.graph.triples(pair.name, "train"), np.zeros(len(pair.relations), bool)
            for some in np.array_split(triples, len(triples) // SCANNED_TRIPLES + 1):
                has_loops[some[some[:, 0] == some[:, 2], 1]] = True
            self._has_loops[pair.name] = has_loops
        return (ids == given[:, None]) & ~self._has_loops[pair.name][relations, None]

    @torch.no_grad()
    def candidates(self, scorer: Scorer, type: str) -> tuple[Tensor, float]:
        """This process's entities of a type as candidates [n, width], and their greatest length."""
        if (scorer, type) not in self._candidates:
            rows: Any = self.vectors(scorer.views[type]).local
            if (scorer, type) not in self._stored_candidates:  # Catalogues with patches share these.
                stored = rows.base if isinstance(rows, PatchedRows) else rows
                self._stored_candidates[scorer, type] = _as_candidates(scorer, stored)
            found, longest = self._stored_candidates[scorer, type]
            if isinstance(rows, PatchedRows):
                own, longest_own = _as_candidates(scorer, rows.rows)
                found, longest = cast(Tensor, replace(rows, base=found, rows=own)), max(longest, longest_own)
            self._candidates[scorer, type] = found, longest
        return self._candidates[scorer, type]

    def in_float64(self, scorer: Scorer) -> Scorer:
        """A copy in float64. Rounded to fp32, its scores do not depend on how the work is batched."""
        if scorer not in self._in_float64:
            self._in_float64[scorer] = copy.deepcopy(scorer).double().eval().requires_grad_(False)
        return self._in_float64[scorer]


def _as_candidates(scorer: Scorer, vectors: Tensor) -> tuple[Tensor, float]:
    candidates = scorer.candidates(vectors)
    return candidates, float(candidates.norm(dim=-1).max()) if len(candidates) else 0.0


@torch.no_grad()
def _own_scorer(decoder: Decoder | TripleFunction, pair: Pair, vectors: Mapping[str, Sharded]) -> Scorer:
    """Tries it on made-up vectors, so that a misfit shows at once, and on every process."""
    count, device = len(pair.relations), vectors[pair.head].world.device
    rows = {type: shard.local.new_ones(count, shard.local.shape[1]) for type, shard in vectors.items()}
    try:
        if isinstance(decoder, nn.Module):  # The caller's may be in training mode, and may go on training.
            decoder = copy.deepcopy(decoder).eval().to(device)
        if not isinstance(decoder, Decoder):
            # It may score the two directions of a symmetric relation apart, so those need inverses too.
            decoder, pair = FunctionDecoder(decoder, count), replace(pair, symmetric=())
        scorer = Scorer(decoder, normalize=False).eval()
        scorer.bind(pair)
        scorer.to(device).views = {type: (type, ()) for type in (pair.head, pair.tail)}
        for side in pair.sides:
            queries = scorer.queries(rows[pair.given_type(side)], torch.arange(count, device=device), side)
            candidates = scorer.candidates(rows[pair.answer_type(side)])
            first, second = (scorer.score_each(queries, candidates) for _ in range(2))
            if not first.allclose(second, 1e-3, 1e-4, equal_nan=True):
                raise InputError("its scores vary from call to call, so put its modules in eval mode")
    except Exception as error:  # It is the caller's code, which may raise anything.
        raise InputError(
            f"the pair {pair.name!r} needs a kglink.Decoder after its build({2 * count}, dim), or a function "
            f"or module score(heads [m, dim], relations [m], tails [m, dim]) -> [m]. This one failed: {error}"
        ) from error
    return scorer


class ModelCatalogue(Catalogue):
    """Encodes a type's entities when they are first needed. `known` are vectors that need no encoding."""

    def __init__(self, model: LinkModel, known: Mapping[tuple[str, str], Sharded] | None = None) -> None:
        self._start(model.graph, model.world, model.scorers)
        self.model, self.encoded = model, dict(known or {})
        self.parent: ModelCatalogue | None = None
        self.patches: Patches = {}
        self.folding: dict[Any, Any] = {}  # What folding in has worked out so far.
        self.second_stages = model.second_stages
        records = model.records.get(RECORD, {})
        self.score_weights = {pair: ScoreWeights.from_dict(record) for pair, record in records.items()}

    def with_patches(self, graph: Graph, patches: Patches) -> Self:
        """For a graph that has these entities and maybe more, with some vectors replaced. None is copied."""
        other = copy.copy(self)
        other.parent, other.graph = self.parent or self, graph
        other.patches = self.patches | {key: own.over(self.patches.get(key)) for key, own in patches.items()}
        other.encoded, other._vectors, other._candidates, other._has_loops = {}, {}, {}, {}
        return other

    def given(self, scorer: Scorer, pair: Pair, side: Side, ids: np.ndarray, relations: np.ndarray) -> Tensor:
        if scorer.query is None:
            return super().given(scorer, pair, side, ids, relations)
        reader = QueryReader(scorer.query, self.graph, self.model.encoders, pair, side)
        # In fp32: with 16 bits, a query's ranks would depend on the others in its batch.
        inputs = send_to_device(reader.inputs(ids, relations), self.world.device)
        return reader.encoder.checked_call(inputs, self.model.dim).vectors

    def vectors(self, view: View) -> Sharded:
        if view not in self._vectors:
            type, names = view
            if len(names) == 1:
                self._vectors[view] = self.of_encoder(type, names[0])
            elif self.parent is None:
                parts = [self.of_encoder(type, name) for name in names]
                total = self._sum(view, parts[0].ids.cpu().numpy(), (part.local[:] for part in parts))
                self._vectors[view] = Sharded(total, parts[0].total, self.world)
            else:
                patch = None
                if changed := [own.ids for key, own in self.patches.items() if key in product([type], names)]:
                    ids = np.unique(np.concatenate(changed))
                    rows = (self.of_encoder(type, name).fetch(torch.from_numpy(ids)) for name in names)
                    patch = Patch(ids, self._sum(view, ids, rows))
                self._vectors[view] = patched(
                    self.parent.vectors(view), len(self.graph.entities[type]), patch
                )
        return self._vectors[view]

    def _sum(self, view: View, ids: np.ndarray, parts: Iterable[Tensor]) -> Tensor:
        """An unseen entity was only ever a negative, so its id vector is worse than none, until folded in."""
        (type, names), total = view, torch.zeros(len(ids), self.model.dim, device=self.world.device)
        for name, part in zip(names, parts, strict=True):
            counts = np.ones(len(ids), bool)
            if self.model.encoders[type][name].abilities.by_id:
                folded = self.patches.get((type, name))
                counts = self.seen(type, ids) | (is_among(ids, folded.ids) if folded else False)
            total.addcmul_(part, torch.from_numpy(counts).to(total)[:, None])
        return total

    def of_encoder(self, type: str, name: str) -> Sharded:
        """One encoder's vectors of all entities of a type, new ones included."""
        encoder = self.model.encoders[type][name]
        if (vectors := self.encoded.get((type, name))) is not None:
            return vectors
        if self.parent is not None:
            vectors = self.parent.of_encoder(type, name)
        elif encoder.abilities.by_id and (table := encoder.abilities.table):
            vectors = table.rows
        elif encoder.abilities.reads_links:
            vectors = encode_all_linked(self.model, self.graph, type, name, self.vectors)
        else:
            vectors = self.encode(encoder, self.model.inputs(type, name), self.model.precision)
        self.encoded[type, name] = patched(
            vectors, len(self.graph.entities[type]), self.patches.get((type, name))
        )
        return self.encoded[type, name]

    def encode(self, encoder: Encoder, inputs: Inputs, precision: Precision) -> Sharded:
        def encode(rows: dict[str, Tensor]) -> Tensor:
            return encoder.checked_call(rows, self.model.dim).vectors

        costs, collective = encoder.costs(inputs), bool(encoder.abilities.table or encoder.lockstep)
        with autocast(self.world.device, precision):
            return encode_catalogue(encode, inputs, self.world, costs=costs, collective=collective)

    def save(self, folder: Path) -> None:
        """Write the encoded vectors, so that a loaded model answers at once and with the same figures."""
        folder.mkdir(exist_ok=True)
        for number, type, name in self._stored():
            self.of_encoder(type, name).save(folder, number)

    def load(self, folder: Path) -> None:
        for number, type, name in self._stored():
            count = len(self.graph.entities[type])
            self.encoded[type, name] = Sharded.zeros(count, (self.model.dim,), self.world)
            self.encoded[type, name].load(folder, number)

    def _stored(self) -> list[tuple[str, str, str]]:
        encoders, scorers = enumerate(self.model.each_encoder()), [s for _, s in self.model.each_scorer()]
        used = self.model.used_encoders()
        for_queries = {scorer.query.encoder for scorer in scorers if scorer.query}
        return [
            (str(n), type, encoder.name)
            for n, (type, encoder) in encoders
            if not encoder.abilities.by_id
            and ((type, encoder.name) in used or encoder.name not in for_queries)
        ]
