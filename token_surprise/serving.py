"""Starts the page and the HTTP API, for `serve` on the command line and in Python."""

import errno
import os
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeVar

from pydantic import Field

from inference.errors import InputError, first_line
from inference.limits import Limits
from inference.load import check_loadable
from inference.model import Model
from inference.serving.pool import ModelPool
from inference.settings import LoadOptions, Settings, Strings, setting
from token_surprise.hosting.endpoint import HandlerOptions
from token_surprise.invitation import invitation

if TYPE_CHECKING:
    from components.page import OwnTabs
    from token_surprise.server import Server

SettingsType = TypeVar("SettingsType", bound=Settings)

PRIVATE_ADDRESSES = "127.0.0.0/8,10.0.0.0/8,172.16.0.0/12,192.168.0.0/16"
INLINE_HEIGHT = 800  # pixels


@dataclass(frozen=True, kw_only=True)
class ServerOptions(Settings):
    host: str | None = setting(
        None, "The address to listen on. Default: 127.0.0.1, for this machine alone."
    )
    share: bool = setting(False, "Ask Gradio for a public link, which anyone can open.")
    allow_host: Strings = setting(
        (), "Another name to answer to, such as a proxy's. Repeat it for several; * is any."
    )
    allow_origin: Strings = setting(
        (), "Another site whose pages may use the server, such as https://example.org; * is any."
    )
    port: Annotated[int, Field(ge=1, le=65535)] | None = setting(
        None, "Default: the first free one from 7860."
    )
    auth: str | None = setting(None, "USER:PASSWORD, to put the page and the API behind a login.")
    api_key: str | None = setting(None, "A key that the API wants, and the page at its login.")
    memory_gb: Annotated[float, Field(ge=0.001)] | None = setting(
        None, "What loaded models may take together. Default: most of what is free."
    )
    open: bool = setting(False, "Open the page in a browser.")

    @property
    def address(self) -> tuple[str, int]:
        """The host and port that Gradio will use. A port of 0 stands for the first free one."""
        host = self.host or os.environ.get("GRADIO_SERVER_NAME", "127.0.0.1")
        return host.strip("[]"), self.port or 0


class RunningPage:
    """A page that is being served. `with` closes it at the end of the block."""

    def __init__(self, server: "Server", url: str) -> None:
        self._server = server
        self.url = url
        self.share_url: str | None = server.share_url

    def close(self) -> None:
        self._server.service.admission.stop_all()
        self._server.close(verbose=False)
        self._server.service.result_store.folder.cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"RunningPage({self.url!r})"


def serve(
    *models: Model | str | os.PathLike[str], tabs: "OwnTabs | None" = None, **options: Any
) -> RunningPage:
    """Start the page on loaded models or names, and return at once. A notebook shows it inline.

    `options` are the flags of `token-surprise serve`. A named model loads when it is first used.
    `tabs` adds tabs of your own. It maps each tab's name to a function that builds it with Gradio.
    """
    server_options = _pop_settings(ServerOptions, options)
    limits = _pop_settings(Limits, options)
    handler = _pop_settings(HandlerOptions, options)
    check_address(server_options)
    offered = _models_by_name(models, load_options=options)
    for model in offered.values():
        if isinstance(model, LoadOptions):
            check_loadable(model)
    return start(build_server(offered, server_options, limits, handler, tabs), server_options)


def _pop_settings(kind: type[SettingsType], options: dict[str, Any]) -> SettingsType:
    """Remove one group's settings from `options`, and return them as a record."""
    values = {name: options.pop(name) for name in kind.specs() if name in options}
    return kind.from_environment(values)


def _models_by_name(
    models: tuple[object, ...], load_options: dict[str, Any]
) -> dict[str, LoadOptions | Model]:
    """Return each loaded model, or the options to load it with, by the name that the page shows."""
    default_model = LoadOptions.from_environment(load_options).model
    offered: dict[str, LoadOptions | Model] = {}
    entry: LoadOptions | Model
    for model in models or [default_model]:
        if isinstance(model, Model):
            name = model.info.label or model.name
            entry = model
        elif isinstance(model, str | os.PathLike):
            name = os.fspath(model)
            entry = LoadOptions.from_environment({**load_options, "model": model})
        else:
            raise InputError(
                f"A {type(model).__name__} cannot be served; pass a name, or what "
                "load(model, tokenizer=tokenizer) gives."
            )
        if name in offered:
            raise InputError(f"Two models are called {name}; load each with its own `label`.")
        offered[name] = entry
    return offered


def build_server(
    offered: Mapping[str, LoadOptions | Model],
    options: ServerOptions,
    limits: Limits,
    handler: HandlerOptions,
    own_tabs: "OwnTabs | None" = None,
) -> "Server":
    """Build the page and the HTTP API, without listening yet or loading a model."""
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    os.environ["GRADIO_SSR_MODE"] = "false"
    hosts = _split_at_commas(options.allow_host)
    origins = _split_at_commas(options.allow_origin)
    if os.environ.get("SPACE_ID"):
        # Otherwise every visitor would have the proxy's address.
        os.environ.setdefault("FORWARDED_ALLOW_IPS", PRIVATE_ADDRESSES)
        origins = origins or ["*"]  # a Space is there to be embedded
    from token_surprise.server import Credentials, Server  # Gradio takes seconds to import

    credentials = Credentials(options.auth, options.api_key)
    memory_bytes = options.memory_gb * 1e9 if options.memory_gb else None
    pool = ModelPool(offered, memory_bytes)
    return Server(pool, limits, credentials, handler, hosts, origins, own_tabs)


def _split_at_commas(values: Strings) -> list[str]:
    """Split values at commas, as an environment variable needs: ("a,b", "c") -> [a, b, c]."""
    parts = ",".join(values).split(",")
    return [part.strip() for part in parts if part.strip()]


def start(server: "Server", options: ServerOptions) -> RunningPage:
    """Start listening, and print where the page is and who can open it."""
    try:
        _, url, _ = server.launch(
            server_name=options.host,
            server_port=options.port,
            share=options.share,
            inbrowser=options.open,
            height=INLINE_HEIGHT,
            prevent_thread_lock=True,
            quiet=True,
        )
    except OSError as error:
        raise _cannot_listen(options, error) from error
    is_locked = bool(options.auth or options.api_key)
    host, _ = options.address  # `options.host`, or Gradio's default
    # This is None if no public link was asked for, and "" if Gradio failed to make one.
    share_url = (server.share_url or "") if options.share else None
    print(invitation(url, host, share_url, is_locked), flush=True)
    return RunningPage(server, url)


def check_address(options: ServerOptions) -> None:
    """Raise an `InputError` if the server could not listen on its host and port."""
    host, port = options.address
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        raise _cannot_listen(options, error) from error


def _cannot_listen(options: ServerOptions, error: OSError) -> InputError:
    host, port = options.address
    why = "it is in use" if error.errno == errno.EADDRINUSE else first_line(error)
    place = f"{host}:{port}" if port else host
    return InputError(f"Cannot listen on {place} ({why}); choose another `port` or `host`.")
