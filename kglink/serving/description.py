"""The OpenAPI description of the routes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pydantic.json_schema import models_json_schema

from kglink.serving.bodies import LIMITS
from kglink.serving.worker import Work
from kglink.support.settings import Settings

Schema = dict[str, Any]
TEXT, NUMBER, WHOLE, ANY = {"type": "string"}, {"type": "number"}, {"type": "integer"}, {"type": "object"}
TEXT_OR_NONE, NUMBER_OR_NONE = {"type": ["string", "null"]}, {"type": ["number", "null"]}
REFUSALS = {
    "4XX": "The request is wrong, is past a limit, or is not allowed. `detail` says why.",
    "503": "The server is busy. Send the request again after `Retry-After` seconds.",
}


class Route(NamedTuple):
    """`work(model, body)` makes the answer, whose shape has the name `answer` in `ANSWERS`."""

    method: str
    path: str
    body: type[Settings]
    work: Work
    summary: str
    answer: str


def _object(**properties: Any) -> Schema:
    return {"type": "object", "properties": properties}


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}


ENDS = {"pair": TEXT, "relation": TEXT} | dict.fromkeys(
    ("head", "tail", "head_name", "tail_name"), TEXT_OR_NONE
)
NAMED = {"type": TEXT, "id": TEXT, "name": TEXT_OR_NONE}
CHAIN = dict.fromkeys(("links", "names", "types"), _list(_list(TEXT_OR_NONE)))
ANSWERS = {
    "Links": _list(_object(query=WHOLE, **ENDS, score=NUMBER_OR_NONE, probability=NUMBER_OR_NONE)),
    "Explanation": _object(
        **ENDS,
        side=TEXT,
        score=NUMBER,
        terms=ANY,
        paths=_list(_object(**CHAIN, rule=TEXT, confidence=NUMBER)),
        similar_answers=_list(_object(**CHAIN, similarity=NUMBER)),
        reasons=_list(_object(**CHAIN, source=TEXT, text=TEXT)),
    ),
    "Entities": _list(_object(**NAMED, similarity=NUMBER)),
    "Added": _object(added=WHOLE, known=WHOLE, new_entities=ANY),
    "Entity": _object(
        **NAMED, cells=ANY, queries=_list(_object(pair=TEXT, relation=TEXT, side=TEXT, known=WHOLE))
    ),
    "Known": _object(count=WHOLE, entities=_list(_object(**NAMED))),
    "Overview": _object(entities=ANY, pairs=ANY, metrics=ANY, limits=ANY),
}


def describe(routes: Sequence[Route], version: str, has_token: bool) -> Schema:
    posted: Any = [(route.body, "validation") for route in routes if route.method == "POST"]
    references, shared = models_json_schema(posted, ref_template="#/components/schemas/{model}")
    paths = {}
    for route in routes:
        operation = _operation(route.path, route.summary, ANSWERS[route.answer])
        if route.method == "POST":
            operation["requestBody"] = {
                "required": True,
                "content": _as_json(references[route.body, "validation"]),
            }
        else:
            schema = route.body.model_json_schema()
            operation["parameters"] = [
                {"name": name, "in": "query", "required": name in schema.get("required", ()), "schema": own}
                for name, own in schema["properties"].items()
            ]
        paths[route.path] = {route.method.lower(): operation}
    paths["/health"] = {"get": _operation("/health", "The state of the server", _object(status=TEXT))}
    about = f"Link prediction in a knowledge graph. A body may have at most {LIMITS['body_bytes']:,} bytes."
    return {
        "openapi": "3.1.0",
        "info": {"title": "kglink", "version": version, "description": about},
        "paths": paths,
        "components": {
            "schemas": shared["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}] if has_token else [],
    }


def _operation(path: str, summary: str, answer: Schema) -> Schema:
    refusal = _as_json(_object(detail=TEXT))
    responses = {status: {"description": text, "content": refusal} for status, text in REFUSALS.items()}
    responses = {"200": {"description": summary, "content": _as_json(answer)}} | responses
    return {"operationId": path.strip("/"), "summary": summary, "responses": responses}


def _as_json(schema: Schema) -> Schema:
    return {"application/json": {"schema": schema}}
