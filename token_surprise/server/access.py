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
from token_surprise.server.error_responses import error_response
from token_surprise.server.origins import is_from_another_origin

# These need no login. Gradio itself requests the last one as it starts.
OPEN_PATHS = re.compile(r"/(health|login|logout|gradio_api/startup-events)/?")
# Gradio's ways to store, serve and fetch files. The page uses none.
UNUSED_PATHS = re.compile(
    r"/(gradio_api/)?(upload|file|proxy|stream|deep_link|process_recording|custom_component)\b.*",
    re.DOTALL,
)


class Logins:
    """The login page, and the browsers that are signed in.

    Gradio's own login would know neither our routes nor an Authorization header.
    """

    def __init__(self, credentials: Credentials, results: ResultStore) -> None:
        self._credentials = credentials
        self._results = results
        self._name_of_token: dict[str, str] = {}  # a signed-in browser has its token in a cookie
        # Browsers share cookies across ports, so a random name keeps two servers on one host apart.
        self._cookie_name = f"login-{secrets.token_hex(8)}"
        self.routes = [
            # The form posts to the page's own URL, so a shared link's #fragment survives the login.
            Route("/", self._sign_in, methods=["POST"]),
            Route("/login", self._sign_in, methods=["POST"]),  # for Gradio's clients
            Route("/logout", self._sign_out),
        ]

    def user_of(self, request: Request) -> str | None:
        """Return the name of the cookie's login, "client" for a valid header, or else None."""
        name = self._name_of_token.get(request.cookies.get(self._cookie_name, ""))
        if name and not _is_cross_site_use(request):
            return name
        has_key = self._credentials.admits_header(request.headers.get("Authorization", ""))
        return "client" if has_key else None

    def page(self, has_failed: bool = False) -> Response:
        """Return the login page."""
        hint = "" if self._credentials.login else "Enter any name, and the API key as the password."
        fault = "That is not right; try again." if has_failed else ""
        html = assets.markup("frame/login.html", hint=hint, fault=fault)
        return HTMLResponse(html, 401 if has_failed else 200, {"Cache-Control": "no-store"})

    async def _sign_in(self, request: Request) -> Response:
        """Check the login form, and set a cookie with a new token if it is right."""
        async with request.form(max_files=0) as form:
            user, password = (str(form.get(name, "")) for name in ("username", "password"))
        if not self._credentials.admits(user.strip(), password):
            return self.page(has_failed=True)
        token = secrets.token_urlsafe()
        # Each login gets a random name, which Gradio takes as its user name. Gradio shows that name
        # to the page's scripts, so the secret token cannot serve as the name.
        login_name = secrets.token_hex(8)
        self._name_of_token[token] = login_name
        is_gradio_client = request.scope["path"] == "/login"  # that client fails on a redirect
        response = Response() if is_gradio_client else RedirectResponse("./", 303)
        # A Space shows the page in a frame, where only a secure cookie for any site is sent.
        is_secure = request.url.scheme == "https"
        cross_site: dict[str, Any] = {"secure": True, "samesite": "none"} if is_secure else {}
        response.set_cookie(self._cookie_name, token, httponly=True, **cross_site)
        return response

    async def _sign_out(self, request: Request) -> Response:
        """Forget the browser's token, and delete the results stored under its login."""
        if name := self._name_of_token.pop(request.cookies.get(self._cookie_name, ""), None):
            self._results.remove_all_of(name)
        return RedirectResponse("./", 303)


def _is_cross_site_use(request: Request) -> bool:
    """Tell whether another site makes a request, other than by linking to the page or framing it.

    Such a request may not use the browser's login.
    """
    is_visit = request.method == "GET" and request.headers.get("Sec-Fetch-Mode") == "navigate"
    return is_from_another_origin(request.headers) and not is_visit


class Gate:
    """Middleware that demands a login where one is set, and closes Gradio's unused routes."""

    def __init__(self, app: ASGIApp, logins: Logins | None) -> None:
        self._app = app
        self._logins = logins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Request(scope)) if scope["type"] == "http" else None
        if refusal:
            await refusal(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _refusal(self, request: Request) -> Response | None:
        """Return the login page or an error to send in place of the route, or None to go on."""
        path = request.scope["path"]
        is_sign_in = request.method == "POST" and path == "/"
        is_open = is_sign_in or OPEN_PATHS.fullmatch(path)
        if self._logins and not is_open and not self._logins.user_of(request):
            if path == "/":
                return self._logins.page()
            advice = "send the key as Authorization: Bearer KEY, or log in on the page"
            why = f"The API key is missing or wrong; {advice}."
            return error_response(HTTPException(401, why), path)
        if UNUSED_PATHS.fullmatch(path):
            return error_response(HTTPException(404), path)
        return None
