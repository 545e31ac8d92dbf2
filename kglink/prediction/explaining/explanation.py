"""All that `explain` says of a triple."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa

from kglink.data.adjacency import Adjacency
from kglink.data.graph import Graph
from kglink.errors import InputError
from kglink.prediction.explaining.connections import connections
from kglink.prediction.explaining.rules import Body, Rules
from kglink.prediction.explaining.similarity import similarities
from kglink.prediction.explaining.terms import score_and_terms
from kglink.prediction.requests.lookup import find, names_of
from kglink.prediction.rows import triple_columns
from kglink.ranking.catalogue import ModelCatalogue
from kglink.ranking.evidence.base import Link, Queries, link_at, link_of
from kglink.ranking.evidence.kinds import name_of
from kglink.ranking.evidence.paths import Paths
from kglink.schema import ANSWER, GIVEN, Pair, Side

MOST_PATHS, COUNTED_RULES, PATHS_OF_A_RULE = 300_000, 50, 3
COMPARED_ANSWERS, SIMILAR_ANSWERS = 10_000, 5
Row = dict[str, Any]


def explain(catalogue: ModelCatalogue, pair: Pair, side: Side, triple: np.ndarray, paths: int) -> Row:
    """Collective."""
    if not isinstance(paths, int | np.integer) or paths < 0:
        raise InputError(f"paths: must be a whole number from 0 up (got {paths!r})")
    graph, (score, terms) = catalogue.graph, score_and_terms(catalogue, pair, side, triple)
    query, answer = Queries(graph, pair, side, triple[[GIVEN[side]]], triple[[1]]), int(triple[ANSWER[side]])
    return pa.table(triple_columns(graph, pair, triple[None])).to_pylist()[0] | {
        "side": side,
        "score": score,
        "terms": terms,
        "paths": _paths(graph, pair, triple, paths) if paths else [],
        "similar_answers": _similar_answers(catalogue, query, answer),
        "reasons": _reasons(catalogue, query, answer),
    }


def _paths(graph: Graph, pair: Pair, triple: np.ndarray, count: int) -> list[Row]:
    """From head to tail: those of the most reliable rules, and of one rule those that avoid hubs."""
    adjacency, rules = Adjacency.of(graph), Rules(graph, MOST_PATHS)
    head, tail = int(adjacency.nodes(pair.head, triple[0])), int(adjacency.nodes(pair.tail, triple[2]))
    asked = int(adjacency.label(pair.name, "tail", triple[1]))
    found: dict[Body, list[tuple[float, list[int]]]] = defaultdict(list)
    for paths in connections(adjacency, head, asked, tail, MOST_PATHS):
        columns = paths.labels.tolist(), paths.rarities(adjacency).tolist(), paths.nodes.tolist()
        for body, rarity, nodes in zip(*columns, strict=True):
            found[tuple(body)].append((-rarity, nodes))
    likeliest = sorted(found, key=lambda body: min(found[body]))[: max(COUNTED_RULES, count)]
    records = {body: rules.record(body, asked) for body in likeliest}
    rows: list[Row] = []
    for body in sorted(records, key=lambda body: -records[body].confidence):
        for _, nodes in sorted(found[body])[: min(PATHS_OF_A_RULE, count - len(rows))]:
            links = [link_at(graph, *link) for link in zip(nodes, body, nodes[1:], strict=False)]
            pairs = [adjacency.meanings[label][0] for label in body]
            rule = {"rule": rules.in_words(body)} | records[body].to_dict()
            rows.append(_shown(graph, links, pairs) | rule)
    return rows


def _similar_answers(catalogue: ModelCatalogue, query: Queries, answer: int) -> list[Row]:
    graph, pair, side, given, relations = query
    _, known = graph.known(pair.name, side, "train").of(given, relations)
    known = known[known != answer][:COMPARED_ANSWERS]
    cosines = similarities(catalogue, pair.answer_type(side), answer, known)
    return [
        _shown(graph, [link_of(graph, pair, side, given[0], relations[0], known[row])], [pair])
        | {"similarity": float(cosines[row])}
        for row in np.argsort(-cosines, kind="stable")[:SIMILAR_ANSWERS]
    ]


def _reasons(catalogue: ModelCatalogue, query: Queries, answer: int) -> list[Row]:
    stage = catalogue.second_stages.get(query.pair.name)
    return [
        {"source": name_of(source), "text": reason.text} | _shown(query.graph, reason.links)
        for source in (stage.sources if stage else ())
        if not isinstance(source, Paths)
        for reason in source.why(query, answer)
    ]


def _shown(graph: Graph, links: list[Link], pairs: list[Pair] | None = None) -> Row:
    """The `links` by id, their `names`, which are ids where there are none, and their ends' `types`."""
    ends = [_ends(graph, link, [pairs[n]] if pairs else None) for n, link in enumerate(links)]
    names = [
        [head[1] or link[0], link[1], tail[1] or link[2]]
        for link, (head, tail) in zip(links, ends, strict=True)
    ]
    return {"links": [list(link) for link in links], "names": names, "types": [[h[0], t[0]] for h, t in ends]}


def _ends(graph: Graph, link: Link, pairs: list[Pair] | None) -> list[tuple[str | None, str | None]]:
    """The type and the name of each. Without `pairs`, the pair is one that has its relation and ids."""
    head, _, tail = link
    found: list[list[tuple[str | None, str | None]]] = []
    for pair in pairs or [pair for pair in graph.schema.pairs.values() if link[1] in pair.relations]:
        types = graph.entities[pair.head], graph.entities[pair.tail]
        numbers = [find(entities, pa.array([id])) for entities, id in zip(types, (head, tail), strict=True)]
        if all(number[0] >= 0 for number in numbers):
            found.append(
                [(own.type, names_of(own, n)[0].as_py()) for own, n in zip(types, numbers, strict=True)]
            )
    return found[0] if len(found) == 1 else [(None, None), (None, None)]
