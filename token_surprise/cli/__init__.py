"""The `token-surprise` command. Nothing here imports torch or Gradio, so `--help` is instant."""

import atexit
import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from inference import VERSION
from inference.errors import InputError
from inference.files.ambiguity import AmbiguousFile
from token_surprise.cli import (
    bundle_command,
    check_command,
    choices_command,
    compare_command,
    generate_command,
    leads_command,
    lens_command,
    next_command,
    pairs_command,
    score_command,
    serve_command,
    show_command,
    suggest_command,
    suite_command,
)
from token_surprise.cli.exit_statuses import (
    EXIT_BAD_INPUT,
    EXIT_BROKEN_PIPE,
    EXIT_BY_SIGNAL,
    EXIT_INTERRUPTED,
)
from token_surprise.cli.flags import Parser, as_flags, with_flags
from token_surprise.cli.reporting import ReportingHandler, report

COMMANDS = {
    "serve": serve_command,
    "score": score_command,
    "next": next_command,
    "pairs": pairs_command,
    "suite": suite_command,
    "show": show_command,
    "compare": compare_command,
    "lens": lens_command,
    "leads": leads_command,
    "choices": choices_command,
    "suggest": suggest_command,
    "generate": generate_command,
    "check": check_command,
    "bundle": bundle_command,
}


def build_parser() -> Parser:
    parser = Parser(
        prog="token-surprise", description="See what a language model expected, token by token."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {VERSION}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, command in COMMANDS.items():
        subparser = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.add_flags(subparser)
        subparser.set_defaults(run=command.run)
    return parser


@contextmanager
def terminal() -> Iterator[None]:
    """Run a command with its log on standard error, and turn its errors into exit statuses.

    An error that the user can mend is shown as a sentence, without a traceback.
    """
    logging.basicConfig(handlers=[ReportingHandler()], format="%(message)s")
    for package in ("token_surprise", "components", "inference"):
        logging.getLogger(package).setLevel(logging.INFO)
    if not sys.stderr.isatty():  # a log is no place for transformers' bars
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, _terminate)
    try:
        yield
        sys.stdout.flush()
    except AmbiguousFile as question:
        for line in question.lines([as_flags(options) for options in question.candidates]):
            report(line)
        sys.exit(EXIT_BAD_INPUT)
    except InputError as error:
        report(with_flags(str(error)))
        sys.exit(EXIT_BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)
    except BrokenPipeError:  # as in `token-surprise score ... | head`
        # Python flushes standard output at exit, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(EXIT_BROKEN_PIPE)


def _terminate(signal_number: int, _: object) -> None:
    """Turn the signal into an exception, so that partial and temporary files are cleaned up."""
    sys.exit(EXIT_BY_SIGNAL + signal_number)


def _collect_garbage_seldom() -> None:
    """Make the garbage collector run seldom, and not at all at exit.

    Imports make a million objects, and scanning them for cycles takes a quarter of a short run.
    """
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def main(arguments: Sequence[str] | None = None) -> None:
    with terminal():
        flags = build_parser().parse_args(arguments)
        if flags.run is not serve_command.run:  # a server must free its garbage promptly
            _collect_garbage_seldom()
        flags.run(flags)


class App:
    """`token-surprise serve` in two steps, for hosts that want the page before it is launched."""

    def __init__(self, arguments: Sequence[str]) -> None:
        with terminal():
            self._flags = build_parser().parse_args(["serve", *arguments])
            self.page = serve_command.build_page(self._flags)

    def launch(self) -> None:
        with terminal():
            serve_command.launch(self.page, self._flags)
