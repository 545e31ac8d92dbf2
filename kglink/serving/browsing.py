"""What the page reads of the graph: entities by name, their known links, and the overview."""

from typing import Any

import numpy as np

from kglink.data.entities import Entities
from kglink.data.graph import Graph
from kglink.data.known import KnownAnswers
from kglink.errors import InputError, suggest
from kglink.prediction.new_entities import text_columns
from kglink.prediction.predictor import LinkPredictor, Row
from kglink.prediction.requests import reading
from kglink.prediction.requests.lookup import ids_of, names_of
from kglink.prediction.requests.moment import at_moment
from kglink.ranking.matching.contest import contest_of
from kglink.schema import GIVEN, SPLITS, Pair, Side
from kglink.serving.bodies import LIMITS, Known, Nothing, OneEntity, Search

SIDES: tuple[Side, ...] = ("tail", "head")
LONGEST_CELL = 500


def search(model: LinkPredictor, asked: Search) -> list[Row]:
    types = model.graph.entities
    if asked.type is not None and asked.type not in types:
        raise InputError(f"no entity type {asked.type!r}. {suggest(asked.type, types)}")
    found = []
    for entities in [types[asked.type]] if asked.type else types.values():
        assert entities.directory
        best = entities.directory.search(entities.ids_and_names, asked.q, asked.top_k)
        rows = _listed(entities, np.array([row for _, row in best], int))
        found += [(key, row) for (key, _), row in zip(best, rows, strict=True)]
    return [row for _, row in sorted(found, key=lambda item: item[0])[: asked.top_k]]


def entity(model: LinkPredictor, asked: OneEntity) -> Row:
    graph = _as_it_is_now(model)
    type, number = reading.one_entity(graph, asked.id, asked.type)
    entities, queries = graph.entities[type], []
    for pair in graph.schema.pairs.values():
        relations = np.arange(len(pair.relations))
        for side in (side for side in SIDES if pair.given_type(side) == type):
            counts = _links(graph, pair, side).counts(np.full(len(relations), number), relations)
            queries += [
                {"pair": pair.name, "relation": relation, "side": side, "known": count}
                for relation, count in zip(pair.relations, counts.tolist(), strict=True)
                if side == "tail" or relation not in pair.symmetric
            ]
    columns = [name for name in entities.columns if name not in (entities.id_column, entities.name_column)]
    cells = {name: entities.slice(number, 1).texts([name])[0][:LONGEST_CELL] for name in columns}
    return _listed(entities, np.array([number]))[0] | {"cells": cells, "queries": queries}


def known(model: LinkPredictor, asked: Known) -> Row:
    graph = _as_it_is_now(model)
    if (asked.head is None) == (asked.tail is None):
        raise InputError("give a head or a tail, and not both")
    pair = reading.choose_pair(graph.schema, asked.pair, asked.relation)
    side: Side = "tail" if asked.tail is None else "head"
    _, given = reading.one_entity(graph, asked.head if side == "tail" else asked.tail, pair.given_type(side))
    relation = reading.choose_relation(pair, asked.relation)
    _, answers = _links(graph, pair, side).of(np.array([given]), np.array([relation]))
    return {
        "count": len(answers),
        "entities": _listed(graph.entities[pair.answer_type(side)], answers[: asked.top_k]),
    }


def overview(model: LinkPredictor, _: Nothing) -> Row:
    types = {
        type: {
            "count": len(entities),
            "has_names": bool(entities.name_column),
            "takes_text": bool(text_columns(model, type)),
        }
        for type, entities in model.graph.entities.items()
    }
    pairs = {name: _described(model, pair) for name, pair in model.schema.pairs.items()}
    return {"entities": types, "pairs": pairs, "metrics": model.records.get("metrics", {}), "limits": LIMITS}


def _described(model: LinkPredictor, pair: Pair) -> dict[str, Any]:
    counts = {split: len(model.graph.triples(pair.name, split)) for split in SPLITS}
    with model.catalogue() as catalogue:
        is_match = bool(contest_of(catalogue, pair.name))
    return {
        "head": pair.head,
        "tail": pair.tail,
        "relations": pair.relations,
        "predicts": sorted(pair.trained_sides, key=GIVEN.__getitem__),
        "matches": is_match,
        "triples": counts | {"added": len(model.graph.added(pair.name)[0])},
    }


def _as_it_is_now(model: LinkPredictor) -> Graph:
    with model.catalogue() as catalogue:
        return at_moment(catalogue).graph


def _links(graph: Graph, pair: Pair, side: Side) -> KnownAnswers:
    """`all` is what filters ranks, which is nothing where links repeat. By now, those are all evidence."""
    return graph.known(pair.name, side, "train" if pair.repeats else "all")


def _listed(entities: Entities, numbers: np.ndarray) -> list[Row]:
    ids, names = ids_of(entities, numbers).to_pylist(), names_of(entities, numbers).to_pylist()
    return [{"type": entities.type, "id": id, "name": name} for id, name in zip(ids, names, strict=True)]
