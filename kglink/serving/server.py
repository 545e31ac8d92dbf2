"""Taking the address, loading the model, and answering until a signal comes."""

import socket
from collections.abc import Callable

import uvicorn

from kglink.distributed.signals import handling_signals
from kglink.errors import InputError
from kglink.serving.access import is_loopback
from kglink.serving.routes import make_app
from kglink.serving.service import Service
from kglink.support.console import note

SPARE_CONNECTIONS = 2048  # Beyond these and the queue, uvicorn itself answers 503.
FINISHING_SECONDS = 120


def serve(make_service: Callable[[], Service], host: str, port: int, token: str | None) -> None:
    """A client that connects while the model is loading waits for it."""
    with _listening(host, port, token) as listener:
        service = make_service()
        config = uvicorn.Config(
            make_app(service, token),
            log_level="warning",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ws="none",
            limit_concurrency=service.worker.capacity + SPARE_CONNECTIONS,
            timeout_graceful_shutdown=FINISHING_SECONDS,
        )
        server = uvicorn.Server(config)
        # uvicorn raises the signal again once it has finished the requests in flight, and that is no failure.
        with handling_signals(server.handle_exit):
            note(f"serving at http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
            server.run([listener])


def _listening(host: str, port: int, token: str | None) -> socket.socket:
    if token is not None and not (token.isascii() and token.isprintable() and token.split() == [token]):
        raise InputError("--token: must be ASCII letters, digits and signs, with no spaces")
    if token is None and not is_loopback(host):
        raise InputError(
            f"--host: other machines can reach {host!r}, so set KGLINK_TOKEN or --token to a secret"
        )
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=SPARE_CONNECTIONS
        )
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # Or a small reply may wait 40 ms.
    return listener
