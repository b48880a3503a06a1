"""The page and the HTTP API, on one port and one pool of models."""

from collections.abc import Sequence
from typing import Any

from starlette.middleware import Middleware
from starlette.routing import Route

from components.page import OwnTabs, Page
from inference.limits import Limits
from inference.serving.pool import ModelPool
from token_surprise.hosting.endpoint import HandlerOptions
from token_surprise.server.access import Gate, Logins
from token_surprise.server.body_limits import BodyLimits
from token_surprise.server.credentials import Credentials
from token_surprise.server.downloads import download_routes
from token_surprise.server.gradio_api import EXCEPTION_HANDLERS, add_endpoints
from token_surprise.server.host_names import KnownHosts
from token_surprise.server.metrics import Metrics, RequestTimer
from token_surprise.server.origins import origins_lifespan, read_origin
from token_surprise.server.routes import PATHS, PATHS_WITHOUT_V1, build_api


class Server(Page):
    """The page, with the API's routes and the middleware that guards both."""

    def __init__(
        self,
        pool: ModelPool,
        limits: Limits | None = None,
        credentials: Credentials | None = None,
        handler: HandlerOptions | None = None,
        hosts: Sequence[str] = (),
        origins: Sequence[str] = (),
        own_tabs: OwnTabs | None = None,
    ) -> None:
        super().__init__(pool, limits, own_tabs)
        self._hosts = hosts
        self._origins = [read_origin(origin) for origin in origins]
        self._logins = Logins(credentials, self.service.result_store) if credentials else None
        self._metrics = Metrics(self.service)
        self._api = build_api(self, self._metrics, handler or HandlerOptions())
        with self:
            # `add_endpoints` returns the handler that Gradio calls when a client leaves.
            self.unload(add_endpoints(self.service))

    def launch_options(self) -> dict[str, Any]:
        """Return the page's keywords for Gradio's `launch`, with our routes and middleware."""
        options = super().launch_options()
        app = options["app_kwargs"]
        app["routes"] += [Route(path, self._api) for path in PATHS + PATHS_WITHOUT_V1]
        app["routes"] += download_routes(self.service.result_store)
        app["exception_handlers"] = EXCEPTION_HANDLERS
        app["lifespan"] = origins_lifespan(self._origins)
        app["middleware"] = [
            Middleware(RequestTimer, self._metrics),
            Middleware(KnownHosts, self._hosts),
            Middleware(Gate, self._logins),
            Middleware(BodyLimits, self.service.limits),
        ]
        if self._logins:
            app["routes"] += self._logins.routes
            options["auth_dependency"] = self._logins.user_of
        return options
