"""The host names that the server answers to, as a guard against DNS rebinding.

Any web page can point its own name at 127.0.0.1, and then read what a server there answers.
"""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from inference.errors import InputError
from token_surprise.invitation import EVERY_ADDRESS
from token_surprise.server.error_responses import error_response

THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
# Colab's port proxy uses these. Nobody can register a name under .internal.
COLAB_RUNTIMES = "*.codatalab-user-runtimes.internal"


class KnownHosts:
    """Middleware that refuses a request whose Host header is not one of our names.

    Starlette's own needs the names before the launch, and its refusal gives no advice.
    """

    def __init__(self, app: ASGIApp, allowed: Sequence[str]) -> None:
        self._app = app
        self._allowed = [_host_name(address) for address in allowed]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        host = Headers(scope=scope).get("Host", "localhost")  # a browser always sends it
        if self._is_known(_host_name(host), scope):
            return await self._app(scope, receive, send)
        refusal = InputError(
            f"This server does not answer to the host name {host!r:.200}; its operator can add "
            "it with --allow-host."
        )
        return await error_response(refusal, scope["path"])(scope, receive, send)

    def _is_known(self, host: str, scope: Scope) -> bool:
        """Tell whether to answer to a host name.

        A server that listens beyond loopback answers to any name, unless --allow-host lists some.
        """
        page = scope["app"].get_blocks()
        # Gradio sets `server_name` once it listens.
        own_name = getattr(page, "server_name", "").strip("[]").lower()
        is_public = own_name in EVERY_ADDRESS or not ip_address(scope["server"][0]).is_loopback
        if is_public and not self._allowed:
            return True
        shared_name = _host_name(page.share_url or "")
        patterns = [*THIS_MACHINE, COLAB_RUNTIMES, own_name, shared_name, *self._allowed]
        return any(fnmatchcase(host, pattern) for pattern in patterns if pattern)


def _host_name(address: str) -> str:
    """Return the host's name in lower case, without a scheme or a port."""
    try:
        return urlsplit(address if "//" in address else f"//{address}").hostname or ""
    except ValueError:
        return ""
