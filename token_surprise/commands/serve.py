"""Serve the page: a chat, and a heatmap of any text's surprise."""

import argparse
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

from inference.errors import InputError
from inference.pool import ModelPool
from inference.settings import LoadOptions, Settings, setting
from token_surprise.commands.flags import add_settings, read_models, read_settings

if TYPE_CHECKING:
    os.environ["GRADIO_SSR_MODE"] = "false"
    from components.page import Page


@dataclass(frozen=True, kw_only=True)
class ServerOptions(Settings):
    host: str | None = setting(
        str, None, "The address to listen on. Default: 127.0.0.1, for this machine alone."
    )
    port: int | None = setting(
        int, None, "Default: the first free one from 7860.", minimum=1, maximum=65535
    )
    auth: str | None = setting(str, None, "USER:PASSWORD, to put the page behind a login.")
    memory_gb: float | None = setting(
        float,
        None,
        "What loaded models may take together. Default: most of what is free.",
        minimum=0.001,
    )
    open: bool = setting(bool, False, "Open the page in a browser.")

    @property
    def login(self) -> tuple[str, str] | None:
        if self.auth is None:
            return None
        user, _, password = self.auth.partition(":")
        if not (user and password):
            raise InputError("--auth needs a name and a password; write it as USER:PASSWORD.")
        return user, password


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, "server", ServerOptions)
    add_settings(parser, "model", LoadOptions, repeated=["model"])


def run(flags: argparse.Namespace) -> None:
    launch(build_page(flags), flags)


def build_page(flags: argparse.Namespace) -> "Page":
    budget = read_settings(flags, ServerOptions).memory_gb
    pool = ModelPool(read_models(flags), budget and budget * 1e9)
    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    os.environ["GRADIO_SSR_MODE"] = "false"
    from components.page import Page  # Gradio takes seconds to import

    return Page(pool)


def launch(page: "Page", flags: argparse.Namespace) -> None:
    server = read_settings(flags, ServerOptions)
    login = server.login
    with page.pool.use(page.pool.names[0]):
        pass  # so that a wrong name fails here, and the first visitor does not have to wait
    try:
        page.launch(
            server_name=server.host, server_port=server.port, auth=login, inbrowser=server.open
        )
    except OSError as error:
        address = f"{server.host or '127.0.0.1'}:{server.port or 7860}"
        raise InputError(f"Cannot listen on {address}; choose another --port or --host.") from error
