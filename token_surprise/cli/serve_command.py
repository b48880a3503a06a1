"""Serve the page and the HTTP API."""

import argparse
import os
import sys
import time
from typing import TYPE_CHECKING

from inference.errors import InputError
from inference.limits import Limits
from inference.load import check_loadable
from inference.serving.pool import ModelPool
from inference.settings import VARIABLE_PREFIX, LoadOptions
from token_surprise.cli.exit_statuses import EXIT_INTERRUPTED
from token_surprise.cli.flags import add_settings, read_models, read_settings
from token_surprise.hosting.endpoint import HandlerOptions
from token_surprise.serving import ServerOptions, build_server, check_address, start

if TYPE_CHECKING:
    from token_surprise.server import Server

SECONDS_PER_LOGGED_LINE = 10
CLEAR_REST_OF_LINE = "\x1b[K"


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, "server", ServerOptions)
    add_settings(parser, "model", LoadOptions, repeated=["model"])
    add_settings(parser, "limits (0 is none)", Limits)
    add_settings(parser, "/invoke", HandlerOptions)


def run(flags: argparse.Namespace) -> None:
    check_address(read_settings(flags, ServerOptions))  # even before Gradio is imported
    launch(build_page(flags), flags)


def build_page(flags: argparse.Namespace) -> "Server":
    """Build the server from the flags, without listening yet or loading a model."""
    options = read_settings(flags, ServerOptions)
    limits = read_settings(flags, Limits)
    return build_server(read_models(flags), options, limits, read_settings(flags, HandlerOptions))


def launch(page: "Server", flags: argparse.Namespace) -> None:
    """Open the page, load the first model, and serve until the process is interrupted.

    The page opens first, because its first screen needs no model.
    """
    options = read_settings(flags, ServerOptions)
    check_address(options)
    running = start(page, options)
    try:
        _load_first_model(page.pool)
        # Check only models that the user named: offline, the second default model may be missing.
        are_models_named = flags.model or os.environ.get(f"{VARIABLE_PREFIX}MODEL")
        if are_models_named:
            _check_later_models(page.pool)
        print("Ready. Ctrl-C ends it.", flush=True)
        while page.is_running:  # Gradio's own wait would linger for open connections at Ctrl-C
            time.sleep(0.2)
    except InputError:
        running.close()
        raise
    except (KeyboardInterrupt, SystemExit) as interruption:
        page.service.admission.stop_all()
        page.service.result_store.folder.cleanup()
        # A normal exit would wait for a download, and abort if a thread is inside torch.
        os._exit(getattr(interruption, "code", EXIT_INTERRUPTED))


def _check_later_models(pool: ModelPool) -> None:
    """Refuse any model after the first that could not be loaded.

    Those load on first use, so a visitor would otherwise be the first to hear of a wrong name.
    """
    for name in pool.names[1:]:
        check_loadable(pool.options_of(name))


def _load_first_model(pool: ModelPool) -> None:
    """Load the first model, and show its progress.

    A terminal gets one line that is kept up to date, and a log gets a new line now and then.
    """
    name = pool.names[0]
    next_line_at = 0.0
    for progress in pool.follow_loading(name):
        if sys.stderr.isatty():
            print(f"{name}: {progress}{CLEAR_REST_OF_LINE}", end="\r", file=sys.stderr, flush=True)
        elif time.monotonic() >= next_line_at:
            print(f"{name}: {progress}", file=sys.stderr, flush=True)
            next_line_at = time.monotonic() + SECONDS_PER_LOGGED_LINE
