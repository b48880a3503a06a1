"""Who may ask for what. One gate stands before every route, ours and Gradio's."""

import re
import secrets
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from components import assets
from inference.serving.result_store import ResultStore
from token_surprise.server.credentials import Credentials
from token_surprise.server.origins import is_from_another_origin
from token_surprise.server.refusals import error_response

OPEN = re.compile(r"/(health|login|logout|gradio_api/startup-events)/?")  # Gradio asks the last
# Gradio's ways to store, serve and fetch files. The page uses none.
UNUSED = re.compile(
    r"/(gradio_api/)?(upload|file|proxy|stream|deep_link|process_recording|custom_component)\b.*",
    re.DOTALL,
)


class Logins:
    """Gradio's own login would know neither our routes nor an Authorization header."""

    def __init__(self, credentials: Credentials, kept: ResultStore) -> None:
        self._credentials, self._kept = credentials, kept
        self._names: dict[str, str] = {}  # of the browsers that are signed in, by their cookies
        self._cookie = f"login-{secrets.token_hex(8)}"  # a host's ports share their cookies
        self.routes = [
            Route("/", self._sign_in, methods=["POST"]),  # so that a link keeps its fragment
            Route("/login", self._sign_in, methods=["POST"]),  # for Gradio's clients
            Route("/logout", self._sign_out),
        ]

    def user_of(self, request: Request) -> str | None:
        """Give Gradio a name for whoever is let in, and None for the others."""
        name = self._names.get(request.cookies.get(self._cookie, ""))
        if name and not _is_foreign(request):
            return name
        has_key = self._credentials.admits_header(request.headers.get("Authorization", ""))
        return "client" if has_key else None

    def page(self, has_failed: bool = False) -> Response:
        hint = "" if self._credentials.login else "Enter any name, and the API key as the password."
        fault = "That is not right; try again." if has_failed else ""
        html = assets.markup("login", hint=hint, fault=fault)
        return HTMLResponse(html, 401 if has_failed else 200, {"Cache-Control": "no-store"})

    async def _sign_in(self, request: Request) -> Response:
        async with request.form(max_files=0) as form:
            user, password = (str(form.get(name, "")) for name in ("username", "password"))
        if not self._credentials.admits(user.strip(), password):
            return self.page(has_failed=True)
        token = secrets.token_urlsafe()
        self._names[token] = secrets.token_hex(8)  # scripts see the name, so it is not the token
        is_client = request.scope["path"] == "/login"  # it would take a redirect for a failure
        response = Response() if is_client else RedirectResponse("./", 303)
        # A Space shows the page in a frame, where only a secure cookie for any site is sent.
        is_secure = request.url.scheme == "https"
        reach: dict[str, Any] = {"secure": True, "samesite": "none"} if is_secure else {}
        response.set_cookie(self._cookie, token, httponly=True, **reach)
        return response

    async def _sign_out(self, request: Request) -> Response:
        if name := self._names.pop(request.cookies.get(self._cookie, ""), None):
            self._kept.remove_all_of(name)
        return RedirectResponse("./", 303)


def _is_foreign(request: Request) -> bool:
    """Another site may link to the page or frame it, but its scripts may not use a login."""
    is_visit = request.method == "GET" and request.headers.get("Sec-Fetch-Mode") == "navigate"
    return is_from_another_origin(request.headers) and not is_visit


class Gate:
    def __init__(self, app: ASGIApp, logins: Logins | None) -> None:
        self._app, self._logins = app, logins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Request(scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, request: Request) -> Response | None:
        path = request.scope["path"]
        is_open = OPEN.fullmatch(path) or (request.method, path) == ("POST", "/")
        if self._logins and not (is_open or self._logins.user_of(request)):
            if path == "/":
                return self._logins.page()
            advice = "send the key as Authorization: Bearer KEY, or log in on the page"
            why = f"The API key is missing or wrong; {advice}."
            return error_response(HTTPException(401, why), path)
        return error_response(HTTPException(404), path) if UNUSED.fullmatch(path) else None
