"""The names that the server answers to.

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
from token_surprise.server.refusals import error_response

THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
# Colab's port proxy uses these. Nobody can register a name under .internal.
COLAB_RUNTIMES = "*.codatalab-user-runtimes.internal"


class KnownHosts:
    """Starlette's own needs the names before the launch, and its refusal gives no advice."""

    def __init__(self, app: ASGIApp, allowed: Sequence[str]) -> None:
        self._app, self._allowed = app, [_name_in(each) for each in allowed]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        host = Headers(scope=scope).get("Host", "localhost")  # a browser always sends it
        if self._is_known(_name_in(host), scope):
            return await self._app(scope, receive, send)
        refusal = InputError(
            f"This server does not answer to the host name {host!r:.200}; its operator can add "
            "it with --allow-host."
        )
        return await error_response(refusal, scope["path"])(scope, receive, send)

    def _is_known(self, asked: str, scope: Scope) -> bool:
        page = scope["app"].get_blocks()
        own = getattr(page, "server_name", "").strip("[]").lower()  # Gradio sets it once it listens
        is_public = own in EVERY_ADDRESS or not ip_address(scope["server"][0]).is_loopback
        if is_public and not self._allowed:
            return True
        names = [*THIS_MACHINE, COLAB_RUNTIMES, own, _name_in(page.share_url or ""), *self._allowed]
        return any(fnmatchcase(asked, name) for name in names if name)


def _name_in(address: str) -> str:
    """Give the host's name in lower case, without a scheme or a port."""
    try:
        return urlsplit(address if "//" in address else f"//{address}").hostname or ""
    except ValueError:
        return ""
