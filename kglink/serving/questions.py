"""The model's answer to each kind of request. Plain predictions that wait together share one search."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

import numpy as np

from kglink.data.additions.python_rows import table_of_rows
from kglink.errors import InputError, suggest, under
from kglink.prediction.answers import Wanted, answer
from kglink.prediction.predictor import LinkPredictor, Row
from kglink.prediction.requests import reading
from kglink.serving.bodies import Cells, Explain, Predict, Score, Similar, Supposing, Triple

OPTIONS = [field.name for field in fields(Wanted)]


def predict(model: LinkPredictor, body: Predict) -> list[Row]:
    options: dict[str, Any] = _options(body) | {"pair": body.pair}
    with _supposing(model, body):
        if body.text is not None:
            return model.predict_text(body.text, body.relation, side=body.side, **options)
        if body.queries:
            return list(model.predict_many(rows_of(body.queries), body.relation, **options))
        return model.predict(body.head, body.relation, body.tail, **options)


def batch_key(body: Any) -> str | None:
    """Equal for requests that can be answered together, and None for one that must be answered alone."""
    if not isinstance(body, Predict) or (body.head is None and body.tail is None):
        return None
    is_alone = body.entities or body.links or body.candidates is not None
    return None if is_alone else repr(_options(body))


def predict_together(model: LinkPredictor, bodies: Sequence[Predict]) -> dict[int, list[Row]]:
    """By their place, the rows of requests with one `batch_key`. Those with a bad query are left out."""
    requests, is_good = reading.good_queries(model.graph, [vars(body) for body in bodies])
    places = np.flatnonzero(is_good).tolist()
    found: dict[int, list[Row]] = {place: [] for place in places}
    with model.catalogue() as catalogue:
        for table in answer(catalogue, [requests], Wanted(**_options(bodies[0]))):
            for row in table.to_pylist():
                found[places[row["query"]]].append(row)
                row["query"] = 0
    return found


def score(model: LinkPredictor, body: Score) -> list[Row]:
    with _supposing(model, body):
        return model.score(
            rows_of(body.triples), body.relation, pair=body.pair, as_of=body.as_of, index=bool(body.index)
        )


def explain(model: LinkPredictor, body: Explain) -> Row:
    with _supposing(model, body):
        return model.explain(**body.model_dump(exclude=set(Supposing.model_fields)))


def similar(model: LinkPredictor, body: Similar) -> list[Row]:
    with _supposing(model, body):
        return model.similar(body.entity, body.type, top_k=body.top_k)


def rows_of(triples: Sequence[Triple]) -> list[Row]:
    """With a `pair` and both ends, a row is never taken for one of a pair's own table."""
    return [
        dict.fromkeys(("pair", "head", "tail")) | triple.model_dump(exclude_none=True) for triple in triples
    ]


def _options(body: Predict) -> dict[str, Any]:
    return {name: getattr(body, name) for name in OPTIONS}


@contextmanager
def _supposing(model: LinkPredictor, body: Supposing) -> Iterator[None]:
    """With the request's own entities and links."""
    with model.undoing_additions():
        for type, rows in (body.entities or {}).items():
            with under("entities", leading=True):
                _add_entities(model, type, rows)
        if body.links:
            with under("links", leading=True):
                model.add_triples(rows_of(body.links))
        yield


def _add_entities(model: LinkPredictor, type: str, rows: list[Cells]) -> None:
    if type not in model.graph.entities:
        raise InputError(f"no entity type {type!r}. {suggest(type, model.graph.entities)}")
    id_column = model.graph.entities[type].id_column
    if any(row.get(id_column) is None or not str(row[id_column]).strip() for row in rows):
        raise InputError(f"each new entity of {type!r} needs its id, under {id_column!r}")
    if rows:
        model.add_entities(type, table_of_rows(rows))
