"""The routes, and how a request becomes a job for the worker."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse
from pydantic_core import from_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from kglink.errors import InputError, KglinkError
from kglink.serving import bodies, browsing, questions
from kglink.serving.access import HEADERS, check_access
from kglink.serving.description import Route, describe
from kglink.serving.link_log import NotWritten
from kglink.serving.service import Service
from kglink.serving.worker import Overloaded
from kglink.support.settings import Settings

PAGE = Path(__file__).parent / "page"
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
BODY_SECONDS, LONGEST_WARNINGS = 10, 4000
STATUSES = {InputError: 400, Overloaded: 503, NotWritten: 507, KglinkError: 422}


def make_app(service: Service, token: str | None) -> FastAPI:
    @asynccontextmanager
    async def watching(_: FastAPI) -> AsyncIterator[None]:
        task = asyncio.create_task(service.watch())
        yield
        task.cancel()

    app, routes = FastAPI(openapi_url=None, lifespan=watching, redirect_slashes=False), _routes(service)
    for route in routes:
        app.add_route(route.path, _endpoint(route, service, token), methods=[route.method])
    description = describe(routes, version("kglink"), token is not None)

    @app.get("/health")
    async def health(request: Request) -> Response:
        check_access(request.headers, token)
        return _json(service.health())

    @app.get("/openapi.json")
    async def openapi() -> Response:
        return _json(description)

    files = {f"/page/{path.name}": path for path in PAGE.iterdir() if path.suffix in MEDIA_TYPES}
    for address, path in (files | {"/": PAGE / "index.html", "/docs": PAGE / "docs.html"}).items():
        app.add_route(address, _file(path))
    for kind in (HTTPException, *STATUSES):
        app.add_exception_handler(kind, _refusal)
    return app


def _routes(service: Service) -> list[Route]:
    add: Any = service.log and service.log.add
    return [
        Route("POST", "/predict", bodies.Predict, questions.predict, "The best answers to queries", "Links"),
        Route(
            "POST", "/score", bodies.Score, questions.score, "The score and probability of triples", "Links"
        ),
        Route(
            "POST",
            "/explain",
            bodies.Explain,
            questions.explain,
            "Why a triple gets its score",
            "Explanation",
        ),
        Route(
            "POST",
            "/similar",
            bodies.Similar,
            questions.similar,
            "The nearest entities of a type",
            "Entities",
        ),
        Route("POST", "/links", bodies.Links, add, "Add links for good, if the server allows it", "Added"),
        Route(
            "GET", "/entities", bodies.Search, browsing.search, "Search entities by id or name", "Entities"
        ),
        Route(
            "GET", "/entity", bodies.OneEntity, browsing.entity, "An entity's cells and relations", "Entity"
        ),
        Route("GET", "/known", bodies.Known, browsing.known, "The known answers to a query", "Known"),
        Route(
            "GET",
            "/overview",
            bodies.Nothing,
            browsing.overview,
            "The schema, metrics and limits",
            "Overview",
        ),
    ]


def _endpoint(route: Route, service: Service, token: str | None) -> Callable[[Request], Any]:
    """It reads its own body, so that the limits come before any parsing, and errors have our wording."""

    async def endpoint(request: Request) -> Response:
        check_access(request.headers, token)
        if route.body is bodies.Links and not service.allows_links:
            raise HTTPException(403, "this server takes no links. Start it with --allow-links.")
        service.worker.check_room()
        values = await _read_json(request) if route.method == "POST" else _read_parameters(request)
        body: Settings = route.body.parse(values)
        if isinstance(body, bodies.Answering) and body.index is None:
            body.index = service.source.index
        content, warnings = await service.worker.ask(route.work, body)
        warnings = list(dict.fromkeys(warnings))
        while len(told := json.dumps(warnings)) > LONGEST_WARNINGS:
            warnings = warnings[:-1]
        headers = HEADERS | {"kglink-warnings": told} if warnings else HEADERS
        return Response(content, headers=headers, media_type="application/json")

    return endpoint


async def _read_json(request: Request) -> dict[str, Any]:
    # A form on another site can send other types without the browser asking us first.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "send JSON, with the header `Content-Type: application/json`")
    limit, content = bodies.LIMITS["body_bytes"], bytearray()
    size = int(request.headers.get("content-length", 0))
    try:
        async with asyncio.timeout(BODY_SECONDS):
            chunks = request.stream()
            while size <= limit and (chunk := await anext(chunks, None)) is not None:
                content += chunk
                size = max(size, len(content))
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(
            408, f"the body did not arrive within {BODY_SECONDS} seconds", {"connection": "close"}
        ) from None
    if size > limit:
        raise HTTPException(413, f"the body may have at most {limit:,} bytes")
    try:
        values = from_json(content, allow_inf_nan=False, cache_strings="keys")
    except ValueError as error:
        raise InputError(f"the body is not JSON in UTF-8: {error}") from None
    if not isinstance(values, dict):
        raise InputError("the body must be one JSON object")
    return values


def _read_parameters(request: Request) -> dict[str, str]:
    values = dict(request.query_params)
    if len(values) < len(request.query_params.multi_items()):
        raise InputError("give each parameter once")
    return values


def _file(path: Path) -> Callable[[Request], Any]:
    async def endpoint(_: Request) -> Response:
        return FileResponse(path, headers=HEADERS, media_type=MEDIA_TYPES[path.suffix])

    return endpoint


async def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        hints = {404: "no such route. /docs lists them.", 405: f"this route does not take {request.method}"}
        return _json({"detail": hints.get(error.status_code, error.detail)}, error.status_code, error.headers)
    status = next(status for kind, status in STATUSES.items() if isinstance(error, kind))
    return _json({"detail": str(error)}, status, {"retry-after": "1"} if status == 503 else None)


def _json(value: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(json.dumps(value), status, HEADERS | dict(headers or {}), "application/json")
