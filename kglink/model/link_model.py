"""The model: encoders for each entity type, and scorers for each pair."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, product
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from kglink.batching.batch import Batch
from kglink.batching.collate import Collate, Hook, Inputs
from kglink.batching.neighbours.hops import types_within
from kglink.batching.neighbours.surroundings import Reach, Surroundings
from kglink.data.graph import Graph
from kglink.data.triples import training_triples
from kglink.distributed.world import World
from kglink.errors import InputError, suggest, under
from kglink.model.calls import ANCHOR, Call, Messages, MicroBatch, seed_dropout
from kglink.model.component import Component
from kglink.model.decoders.base import Decoder
from kglink.model.encoders.base import Encoded, Encoder
from kglink.model.encoders.embedding import Embedding
from kglink.model.encoders.inputs import prepare_inputs
from kglink.model.encoders.links.neighbours import Neighbours
from kglink.model.encoders.text.queries import QueryReader
from kglink.model.fsdp import is_sharded, shard_backbone
from kglink.model.precision import Precision
from kglink.model.scorer import Scorer, View
from kglink.model.sharded_table import Table
from kglink.schema import Pair, Schema, Side
from kglink.support.hashing import seed_of

DEFAULT_DIM = 256


class LinkModel(nn.Module):
    """Holds the parts and makes their weights. `forward` runs the encoders, for the scorers to compare."""

    graph: Graph
    world: World

    def __init__(
        self,
        schema: Schema,
        encoders: Mapping[str, Encoder | Sequence[Encoder]] | None = None,
        decoders: Mapping[str, Decoder | Scorer | Sequence[Decoder | Scorer]] | None = None,
        *,
        dim: int | None = None,
    ) -> None:
        super().__init__()
        self.schema, self.dim = schema, dim or 0
        self.precision: Precision = "fp32"
        self.encoders: dict[str, dict[str, Encoder]] = {type: {} for type in schema.entities}
        self.scorers: dict[str, list[Scorer]] = {pair: [] for pair in schema.pairs}
        self.is_built = self.is_placed = False
        self.records: dict[str, Any] = {}  # JSON values, such as metrics, that are saved with the model.
        self.second_stages: dict[str, Any] = {}  # By pair. Like the records, they are fitted after training.
        self.ddp_weights: list[Tensor] = []  # While it trains: those whose gradients DDP averages.
        self._inputs: dict[tuple[str, str], Inputs] = {}
        given = _lists(encoders, self.encoders, "encoders", (Encoder,))
        for type in schema.entities:
            for encoder in given.get(type, ()):
                self._add_encoder(type, encoder)
            if not self.inputs_view(type)[1]:
                self._add_encoder(type, Embedding())
        for reader in self.link_readers().values():
            reader.labels = 2 * sum(len(pair.relations) for pair in schema.pairs.values())
        given = _lists(decoders, self.scorers, "decoders", (Decoder, Scorer))
        for name, pair in schema.pairs.items():
            for number, item in enumerate(given.get(name) or [Scorer()]):
                scorer = item if isinstance(item, Scorer) else Scorer(item)
                if any(scorer.decoder is other.decoder for _, other in self.each_scorer()):
                    raise InputError(f"decoders.{name}: each pair needs a decoder object of its own")
                with under(f"pairs.{name}.scorers.{number}"):
                    scorer.choose(pair, self.encoders)
                self.scorers[name].append(scorer)
        self.parts = nn.ModuleList(part for _, part in chain(self.each_encoder(), self.each_scorer()))

    def forward(self, batch: Batch, part: MicroBatch | Messages | None = None) -> dict[Call, Encoded]:
        """Encode the entities and queries in a batch from `collate`, or do a `part` of that. Collective."""
        encoded = self._pass_messages(batch, part) if isinstance(part, Messages) else self._call(batch, part)
        if part is None:
            encoded |= self._pass_messages(batch, Messages(encoded))
        # DDP starts to reduce when the backward pass reaches one of its weights. This empty slice of one
        # makes sure that it does, on a process that had nothing to encode too.
        anchor = next((weight for weight in self.ddp_weights if weight.requires_grad), None)
        return encoded if anchor is None else encoded | {ANCHOR: Encoded(anchor.flatten()[:0])}

    def _call(self, batch: Batch, micro_batch: MicroBatch | None) -> dict[Call, Encoded]:
        encoded = {}
        for call in micro_batch.rows if micro_batch else batch.per_step:
            inputs = micro_batch.select(call, batch) if micro_batch else call.inputs(batch)
            seed_dropout(self.world.device, call.seed(batch, micro_batch))
            encoded[call] = self.encoders[call.type][call.encoder].checked_call(inputs, self.dim)
        return encoded

    def _pass_messages(self, batch: Batch, messages: Messages) -> dict[Call, Encoded]:
        """Entities that are attached only as neighbours get zeros, as no triple or pool refers to them."""
        passed = {}
        for call, neighbourhood in batch.neighbourhoods.items():
            seed_dropout(self.world.device, call.seed(batch, None))
            inputs = [messages.inputs(self.inputs_view(type), batch) for type in neighbourhood.types]
            sources = inputs[0] if len(inputs) == 1 else torch.cat(inputs)
            reader = self.link_readers()[call.type, call.encoder]
            vectors = reader.of_step(sources, neighbourhood, messages.pieces)
            zeros = vectors.new_zeros(len(batch.entities[call.type].ids), self.dim)
            passed[call] = Encoded(zeros.index_copy_(0, neighbourhood.targets, vectors))
        return passed

    def collate(self) -> Collate:
        """Attaches what `forward` needs: the inputs of each encoder that a scorer uses, and of queries."""
        inputs: dict[str, dict] = {type: {} for type in self.schema.entities}
        hooks: dict[Call, Hook] = {}
        reaches: dict[Call, Reach] = {}
        readers = self.link_readers()
        for type, name in self.used_encoders():
            if reader := readers.get((type, name)):
                reaches[Call(type, name)] = Reach(type, reader.fanout)
            else:
                inputs[type] |= {f"{name}/{key}": rows for key, rows in self.inputs(type, name).items()}
                hooks[Call(type, name)] = partial(Call(type, name).step_inputs, self.encoders[type][name])
        for name, pair in self.schema.pairs.items():
            for (number, scorer), side in product(enumerate(self.scorers[name]), pair.trained_sides):
                if queries := self.query_reader(scorer, pair, side):
                    call = Call(pair.given_type(side), queries.encoder.name, (name, number, side))
                    hooks[call] = queries.step_inputs
        collate = Collate(self.graph, inputs, hooks)
        collate.surroundings = Surroundings(self.graph, reaches) if reaches else None
        return collate

    def used_encoders(self) -> list[tuple[str, str]]:
        """The type and name of each encoder whose vectors a scorer uses, or a `Neighbours` that it uses."""
        views = [view for _, scorer in self.each_scorer() for view in scorer.views.values()]
        for (type, name), reader in self.link_readers().items():
            if any(own == type and name in names for own, names in views):
                views += map(self.inputs_view, types_within(self.schema, type, reader.layers))
        return list(dict.fromkeys((type, name) for type, names in views for name in names))

    def link_readers(self) -> dict[tuple[str, str], Neighbours]:
        """The encoders that read links, by type and name."""
        return {(t, e.name): cast(Neighbours, e) for t, e in self.each_encoder() if e.abilities.reads_links}

    def inputs_view(self, type: str) -> View:
        """The encoders of a type whose sum is what its entities bring into message passing."""
        return type, tuple(name for name, e in self.encoders[type].items() if not e.abilities.reads_links)

    def _add_encoder(self, type: str, encoder: Encoder) -> None:
        if any(encoder is other for _, other in self.each_encoder()):
            if encoder.abilities.by_id:
                raise InputError(f"encoders.{type}: an Embedding has a row for each entity of one type only")
            encoder.share = encoder.share or f"with {type}"
            encoder = copy.copy(encoder)
        if encoder.name in self.encoders[type]:
            raise InputError(
                f"entities.{type}.encoders: two are named {encoder.name!r}; give one another `name`"
            )
        self.encoders[type][encoder.name] = encoder

    def each_encoder(self) -> Iterator[tuple[str, Encoder]]:
        return ((type, encoder) for type, named in self.encoders.items() for encoder in named.values())

    def each_scorer(self) -> Iterator[tuple[str, Scorer]]:
        return ((pair, scorer) for pair, scorers in self.scorers.items() for scorer in scorers)

    def sharing(self) -> dict[str, list[tuple[str, Encoder]]]:
        """Encoders, with their types, that have one set of weights. The key is that of the first of them."""
        groups: dict[Any, list[tuple[str, Encoder]]] = {}
        for type, encoder in self.each_encoder():
            groups.setdefault(encoder.share or (type, encoder.name), []).append((type, encoder))
        return {self.key_of(*group[0]): group for group in groups.values()}

    def key_of(self, type: str, encoder: Encoder) -> str:
        return f"entities.{type}.encoders.{list(self.encoders[type]).index(encoder.name)}"

    def components(self) -> dict[str, nn.Module]:
        """Whatever has weights of its own, by its key in a config."""
        parts: dict[str, nn.Module] = {key: group[0][1] for key, group in self.sharing().items()}
        for pair, scorers in self.scorers.items():
            parts |= {f"pairs.{pair}.scorers.{number}": scorer for number, scorer in enumerate(scorers)}
        return parts

    def tables(self) -> dict[str, Table]:
        return {key: table for key, group in self.sharing().items() if (table := group[0][1].abilities.table)}

    def weights(self) -> dict[str, Tensor]:
        """All parameters and persistent buffers, each once, without the tables."""
        named: dict[int, tuple[str, Tensor]] = {}
        for key, part in self.components().items():
            for name, tensor in part.state_dict(keep_vars=True).items():
                named.setdefault(id(tensor), (f"{key}.{name}", tensor))
        return dict(named.values())

    def fit(self, graph: Graph, seed: int = 0) -> None:
        """Let the encoders see their entities, and settle `dim`."""
        if graph.schema != self.schema:
            raise InputError("the model was made for another schema than this graph's")
        self.graph = graph
        if self.link_readers() and all(map(graph.stream, self.schema.pairs)):
            raise InputError(
                "a `neighbours` encoder reads stored links, and all pairs have `streaming: true`"
            )
        for type, encoder in self.each_encoder():
            if not (encoder.abilities.by_id or encoder.abilities.reads_links):
                encoder.columns = encoder.columns or graph.entities[type].columns
            with under(f"{self.key_of(type, encoder)}.columns", leading=True):
                for column in encoder.columns:
                    graph.entities[type].column(encoder.aliases.get(column, column))
        for key, group in self.sharing().items():
            leader = group[0][1]
            for type, encoder in group[1:]:
                with under(self.key_of(type, encoder)):
                    encoder.match(leader)
            with _seeded(seed, key, "fit"), under(key):
                leader.fit([encoder.aliased(graph.entities[type]) for type, encoder in group])
            for _, encoder in group[1:]:
                encoder.tie(leader)
        self.dim = self.dim or max(encoder.abilities.dim for _, encoder in self.each_encoder()) or DEFAULT_DIM

    def build(self, seed: int = 0) -> None:
        """Make the weights of fitted encoders and of the decoders. Tables wait for `place`."""
        for key, group in self.sharing().items():
            with _seeded(seed, key), under(key):
                group[0][1].build(self.dim)
            for _, encoder in group[1:]:
                encoder.tie(group[0][1])
        for pair, scorers in self.scorers.items():
            for number, scorer in enumerate(scorers):
                with _seeded(seed, pair, number), under(f"pairs.{pair}.decoder", leading=True):
                    scorer.decoder.build(2 * len(self.schema.pairs[pair].relations), self.dim)
                if scorer.normalize:
                    scorer.decoder.start_as_identity()
        self.is_built = True

    def place(self, world: World, seed: int | None = 0) -> None:
        """Move to this process's device and make its shards of the tables: zeros, without a seed."""
        self.world = world
        for key, group in self.sharing().items():  # First, so that no device ever holds a whole backbone.
            with under(key):
                shard_backbone([encoder for _, encoder in group], world, self.precision)
        self.to(world.device)
        for weight in self.weights().values() if seed is not None else ():
            if not is_sharded(weight):  # A user's module may have drawn its own, differently on each.
                world.copy_from_main(weight.data)
        for key, table in self.tables().items():
            table.allocate(world, None if seed is None else seed_of(seed, key))
        self.is_placed = True

    def inputs(self, type: str, name: str) -> Inputs:
        """What an encoder reads, for all entities of its type. The first call may be collective."""
        if (type, name) not in self._inputs:
            encoder, entities = self.encoders[type][name], self.graph.entities[type]
            with under(self.key_of(type, encoder)):
                cached = encoder.cached_outputs(entities, self.graph, self.world, self.precision)
                self._inputs[type, name] = cached or prepare_inputs(encoder, entities, self.graph)
        return self._inputs[type, name]

    def query_reader(self, scorer: Scorer, pair: Pair, side: Side) -> QueryReader | None:
        return QueryReader(scorer.query, self.graph, self.encoders, pair, side) if scorer.query else None

    def costs(self, type: str) -> np.ndarray:
        """The tokens [n] that encoding each entity of a type takes."""
        costs = [encoder.costs(self.inputs(type, name)) for name, encoder in self.encoders[type].items()]
        nothing = np.zeros(self.schema.entities[type], np.int32)
        return sum((cost for cost in costs if cost is not None), nothing)

    @property
    def training_triples(self) -> int | None:
        return training_triples(self.graph)

    def use(self, graph: Graph) -> None:
        """Go over to a graph with the same entities and relations, and maybe more entities after them."""
        self.graph, self.schema = graph, graph.schema
        self._inputs.clear()


def _lists(given: Any, known: Mapping[str, Any], key: str, kinds: tuple[type, ...]) -> dict[str, list[Any]]:
    lists = {}
    for name, value in (given or {}).items():
        if name not in known:
            raise InputError(f"{key}.{name}: not in the schema. {suggest(name, known)}")
        lists[name] = list(value) if isinstance(value, list | tuple) else [value]
        for item in lists[name]:
            if not isinstance(item, kinds):
                is_class = isinstance(item, type) and issubclass(item, Component)
                hint = "an instance" if is_class else "a subclass"
                raise InputError(f"{key}.{name}: needs {hint} of kglink.{kinds[0].__name__} (got {item!r})")
    return lists


@contextmanager
def _seeded(*parts: Any) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed_of(*parts))
        yield
