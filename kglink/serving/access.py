"""Who may ask. A page from another site may neither make a browser write here, nor read an answer."""

import hmac
from collections.abc import Mapping
from ipaddress import ip_address

from starlette.exceptions import HTTPException

# The page loads nothing from elsewhere, runs no script from its data, and cannot be framed.
HEADERS = {
    "content-security-policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_access(headers: Mapping[str, str], token: str | None) -> None:
    """For every route that reads or changes the model. The page's own files hold no data."""
    host = headers.get("host", "")
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    # Another site can point its own name at this machine. The browser then takes it for one origin with us.
    if token is None and not is_loopback(name):
        raise HTTPException(
            403, "without a token, this server answers only as localhost. Start it with --token."
        )
    if site := headers.get("sec-fetch-site"):
        is_foreign = site not in ("same-origin", "none")
    else:
        is_foreign = "origin" in headers and headers["origin"].partition("://")[2] != host
    if is_foreign:
        raise HTTPException(403, "requests from the pages of other sites are refused")
    if token is not None:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(given.strip().encode(), token.encode()):
            needed = "this server needs its token, in the header `Authorization: Bearer TOKEN`"
            raise HTTPException(401, needed, {"www-authenticate": "Bearer"})
