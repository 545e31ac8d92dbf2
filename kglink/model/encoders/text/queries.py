"""Queries that a transformer reads as text: the relation, some neighbours' names, and the entity."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor

from kglink.batching.batch import Attached, Batch
from kglink.batching.collate import take
from kglink.batching.sampler import Share
from kglink.data.adjacency import Adjacency
from kglink.data.graph import Graph
from kglink.data.ragged import places_in_runs
from kglink.errors import InputError, suggest
from kglink.model.encoders.base import Encoder
from kglink.schema import GIVEN, Pair, Side
from kglink.support.settings import Settings

NAME_WORDS, LINKS_TRIED = 3, 64
NamedEncoders = Mapping[str, Mapping[str, Encoder]]  # By type, and then by name.


class Query(Settings):
    """`encoder` names a transformer of the queries' type. `relations` has texts in place of their names."""

    encoder: str = "transformer"
    relations: dict[str, str] = Field(default_factory=dict)
    neighbours: NonNegativeInt = 0

    def check(self, pair: Pair, encoders: NamedEncoders) -> None:
        for type in map(pair.given_type, pair.trained_sides):
            if (encoder := encoders[type].get(self.encoder)) is None:
                hint = suggest(self.encoder, encoders[type])
                raise InputError(f"query.encoder: {type!r} has no encoder named {self.encoder!r}. {hint}")
            if not encoder.abilities.fine_tuned:
                raise InputError(f"query.encoder: {self.encoder!r} must be a transformer that is not frozen")
        if self.relations and (missing := [name for name in pair.relations if name not in self.relations]):
            raise InputError(f"query.relations: has no text for the relation {missing[0]!r}")


class QueryReader:
    """Makes the inputs of `encoder` for the queries that ask for one side of a pair."""

    def __init__(self, query: Query, graph: Graph, encoders: NamedEncoders, pair: Pair, side: Side) -> None:
        self.graph, self.encoders, self.pair, self.side = graph, encoders, pair, side
        self.encoder: Any = encoders[pair.given_type(side)][query.encoder]
        self.neighbours = query.neighbours
        self.adjacency = Adjacency.of(graph) if query.neighbours else None
        texts = [query.relations.get(name) or name.replace("_", " ").strip() for name in pair.relations]
        self.relations = texts + [f"inverse {text}" for text in texts]

    def step_inputs(self, share: Share, batch: Batch) -> dict[str, Any]:
        """The collate's hook: the inputs for a query from each of the batch's triples of the pair."""
        type, triples = self.pair.given_type(self.side), batch.pairs[self.pair.name]
        given = batch.entities[type].ids[triples[:, GIVEN[self.side]]]
        inputs = self.inputs(given.numpy(), triples[:, 1].numpy())
        return inputs | self.encoder.step_inputs(Attached(given, inputs), share, type)

    def inputs(self, given: np.ndarray, relations: np.ndarray) -> dict[str, Tensor]:
        """given [m], relations [m] -> `tokens` and `tokens_mask` [m, length], and `is_query` [m]."""
        if not len(given):
            return {"tokens": torch.zeros(0, 1).int(), "tokens_mask": torch.zeros(0, 1).bool()}
        tokens = self.encoder.tokenize(self.texts(given, relations), queries=True)
        return take({"tokens": tokens, "is_query": np.ones(len(given), bool)}, np.arange(len(given)))

    def texts(self, given: np.ndarray, relations: np.ndarray) -> list[str]:
        """The entity's text comes last, so that it alone is cut at `max_tokens`."""
        leads = [self.relations[number] for number in self.pair.directed(relations, self.side)]
        contexts = [f" ({', '.join(names)})" if names else "" for names in self._context(given, relations)]
        own = self._read(self.pair.given_type(self.side), self.encoder, given)
        return [f"{lead}{context}: {text}" for lead, context, text in zip(leads, contexts, own, strict=True)]

    def _context(self, given: np.ndarray, relations: np.ndarray) -> list[list[str]]:
        """The names of each entity's first neighbours in training, less the query's training answers."""
        context: list[list[str]] = [[] for _ in given]
        if (adjacency := self.adjacency) is None:
            return context
        nodes = adjacency.nodes(self.pair.given_type(self.side), given)
        rows, _, targets = adjacency.links(nodes, adjacency.degrees(nodes).clip(max=LINKS_TRIED))
        answers = adjacency.entities(self.pair.answer_type(self.side), targets)
        known = self.graph.known(self.pair.name, self.side, "train")
        kept = ~known.contains(given[rows], relations[rows], answers)
        rows, targets = np.unique(np.stack([rows, targets])[:, kept & (targets != nodes[rows])], axis=1)
        first = places_in_runs(rows) < self.neighbours
        for type in self.graph.entities:
            numbers = adjacency.entities(type, targets)
            chosen = first & (numbers >= 0)
            for row, name in zip(rows[chosen], self._names(type, numbers[chosen]), strict=True):
                context[row].append(name)
        return context

    def _names(self, type: str, numbers: np.ndarray) -> list[str]:
        """Without a name column, the first words that the type's transformer reads, or else the id."""
        entities = self.graph.entities[type]
        reader = next((e for e in self.encoders[type].values() if e.abilities.backbone is not None), None)
        if entities.name_column or reader is None:
            return entities.take(numbers).texts([entities.name_column or entities.id_column])
        return [" ".join(text.split()[:NAME_WORDS]) for text in self._read(type, reader, numbers)]

    def _read(self, type: str, encoder: Encoder, numbers: np.ndarray) -> list[str]:
        return encoder.aliased(self.graph.entities[type].take(numbers)).texts(encoder.columns)
