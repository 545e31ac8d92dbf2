"""`kglink serve`."""

import gc
import os
from pathlib import Path
from typing import Annotated

import typer

from kglink.cli import options
from kglink.cli.loading import import_custom
from kglink.cli.process import keep_freed_memory
from kglink.errors import InputError
from kglink.support.extras import import_extra


def serve(
    run: options.Run,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Any but loopback needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    token: Annotated[
        str | None, typer.Option(envvar="KGLINK_TOKEN", help="A secret that every request must carry.")
    ] = None,
    allow_links: Annotated[
        bool, typer.Option("--allow-links", help="Let /links add links for good.")
    ] = False,
    links_file: Annotated[
        Path | None, options.file("Where those are kept. By default in RUN/added_links.jsonl.")
    ] = None,
    index: options.UseIndex = False,
    queue: Annotated[int, typer.Option(min=1, help="The most requests that may wait.")] = 256,
    custom: options.Custom = None,
) -> None:
    """Answer over HTTP, and show a page to explore the model. A newly saved model is picked up."""
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise InputError("serve runs on one process. To use several GPUs, start a server for each.")
    if links_file and not (allow_links or links_file.is_file()):
        raise InputError(f"--links-file: no such file {str(links_file)!r}. To start one, add --allow-links.")
    # OpenMP's threads would spin after each answer, on the cores that must send it. torch reads this once.
    os.environ.setdefault("GOMP_SPINCOUNT", "100")
    for library in ("fastapi", "uvicorn"):
        import_extra(library, "serve")

    from kglink.serving import server
    from kglink.serving.model_source import ModelSource
    from kglink.serving.service import Service

    keep_freed_memory()
    gc.freeze()  # Or each full collection would hold up all requests, to search what the imports made.
    source = ModelSource(run, import_custom(custom), index)
    server.serve(lambda: Service(source, links_file, allow_links, queue), host, port, token)
