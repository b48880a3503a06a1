"""Which web pages may use the server: its own, and those whose origin the operator names."""

import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from inference.errors import InputError
from token_surprise.server.error_responses import error_response

ANY_ORIGIN = "*"
ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://[^/*\s]+")
DEFAULT_PORTS = {"http": ":80", "https": ":443"}  # a browser leaves them out; a proxy may not


def read_origin(text: str) -> str:
    """Check an --allow-origin, and return it as a browser would send it."""
    origin = text.lower().removesuffix("/")
    if origin != ANY_ORIGIN and not ORIGIN.fullmatch(origin):
        raise InputError(
            f"--allow-origin cannot be {text!r:.80}; give a scheme and a host, as in "
            "https://example.org."
        )
    return _without_default_port(origin)


def _without_default_port(origin: str) -> str:
    """Remove the port from an origin if it is the default for the origin's scheme."""
    scheme, _, _ = origin.partition("://")
    return origin.removesuffix(DEFAULT_PORTS.get(scheme, ""))


def is_from_another_origin(headers: Headers) -> bool:
    """Tell whether a page of another origin made a request."""
    if "Sec-Fetch-Site" in headers:  # browsers send this header only over HTTPS or to localhost
        # "none" means that the user started the request, as by typing the address.
        return headers["Sec-Fetch-Site"] not in ("same-origin", "none")
    if "Origin" not in headers:
        return False
    # Otherwise, compare the Origin with the host that was asked for, here or at a proxy.
    origin = headers["Origin"].lower()
    scheme, _, _ = origin.partition("://")
    host_at_first_proxy, _, _ = headers.get("X-Forwarded-Host", "").partition(",")
    asked_hosts = [headers.get("Host", ""), host_at_first_proxy]
    own_origins = [f"{scheme}://{host.lower()}" for host in asked_hosts if host]
    return origin not in map(_without_default_port, own_origins)


class KnownOrigins:
    """Middleware that refuses cross-origin requests, but passes allowed ones without cookies."""

    def __init__(self, app: ASGIApp, allowed: Sequence[str]) -> None:
        self._app = app
        self._allowed = allowed
        self._with_cors = CORSMiddleware(
            self._without_cookies, allow_origins=allowed, allow_methods=["*"], allow_headers=["*"]
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        origin = headers.get("Origin")
        if origin is None or not is_from_another_origin(headers):
            await self._app(scope, receive, send)
        elif origin in self._allowed or ANY_ORIGIN in self._allowed:
            await self._with_cors(scope, receive, send)
        else:
            why = (
                f"This server does not answer pages from {origin!r:.200}; its operator can add "
                "that origin with --allow-origin."
            )
            await error_response(HTTPException(403, why), scope["path"])(scope, receive, send)

    async def _without_cookies(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass the request on without cookies, and without the Origin that Gradio would echo."""
        headers = [
            (name, value) for name, value in scope["headers"] if name not in (b"origin", b"cookie")
        ]
        await self._app({**scope, "headers": headers}, receive, send)


def origins_lifespan(allowed: Sequence[str]) -> Callable[[Any], AbstractAsyncContextManager[None]]:
    """Return a lifespan handler that makes `KnownOrigins` the outermost middleware at startup.

    Ordinary middleware would run after Gradio's CORS middleware, which allows every origin unless
    the server is reached as localhost.
    """

    @asynccontextmanager
    async def lifespan(app: Any) -> AsyncIterator[None]:
        app.middleware_stack = KnownOrigins(app.middleware_stack, allowed)
        yield

    return lifespan
