"""Time every feature through each interface, as a multiple of the model's own time.

The model's own time is that of its steps, when the feature is called from Python. The model is
loaded already, also for the command line, and its prefix cache is emptied before each run.
"""

import io
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any
from unittest.mock import patch

import httpx
from playwright.sync_api import Page, sync_playwright

import token_surprise
from benchmarks.common import chromium_path, parser, print_table, seconds
from benchmarks.interfaces import on_the_page
from benchmarks.interfaces.features import LARGE, SMALL, Feature, Material, features
from inference.backends.local.scheduling import scheduler
from token_surprise import cli

INTERFACES = ("Python", "Command line", "HTTP", "Page")
SETTLING_MS = 400  # for whatever the page still draws or asks after it has been prepared


class Stopwatch:
    """Times a feature through each interface of one model."""

    def __init__(self, model: token_surprise.Model, client: httpx.Client, page: Page) -> None:
        self._model, self._client, self._page = model, client, page

    def row(self, feature: Feature, rounds: int) -> list[str]:
        """Return the model's own time, and each interface's multiple of it. All are medians."""
        runs = [self._in_python(feature.python) for _ in range(rounds)]
        own = statistics.median(in_steps for _, in_steps in runs)
        cells = [f"{own:.2f} s", f"{statistics.median(whole for whole, _ in runs) / own:.2f}"]
        others: list[tuple[Callable[[Any], float], Any]] = [
            (self._on_the_command_line, feature.command),
            (self._over_http, feature.http),
            (self._on_the_page, feature.page),
        ]
        for time_once, request in others:
            if request is None:
                cells.append("")
            else:
                median = statistics.median(time_once(request) for _ in range(rounds))
                cells.append(f"{median / own:.2f}")
        return cells

    def _empty_the_cache(self) -> None:
        self._model.backend.stop()
        self._model.backend.scheduler.prefix_cache.clear()  # type: ignore[attr-defined]

    def _in_python(self, work: Callable[[], object]) -> tuple[float, float]:
        """Return the seconds of `work` in all, and the seconds spent in the model's steps."""
        self._empty_the_cache()
        with _timing_steps() as step_seconds:
            return seconds(work), sum(step_seconds)

    def _on_the_command_line(self, command: list[str]) -> float:
        self._empty_the_cache()
        loaded = self._model.tokenizer, self._model.backend
        with (
            patch("inference.load.load_backend", return_value=loaded),
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
        ):
            return seconds(cli.main, [*command, "--model", self._model.name])

    def _over_http(self, request: tuple[str, dict[str, Any]]) -> float:
        self._empty_the_cache()
        route, body = request
        return seconds(lambda: self._client.post(route, json=body).raise_for_status())

    def _on_the_page(self, flow: on_the_page.Flow) -> float:
        """Prepare the page in a new browser session, and return the seconds of the flow's click."""
        browser = self._page.context.browser
        assert browser
        with browser.new_context() as visitor:
            page = visitor.new_page()
            page.goto(str(self._client.base_url))
            click = flow(page)
            page.wait_for_timeout(SETTLING_MS)
            self._empty_the_cache()
            return click.seconds()


@contextmanager
def _timing_steps() -> Iterator[list[float]]:
    """Yield a list that gains the seconds of each step that the scheduler takes."""
    take_step, step_seconds = scheduler.take_step, []

    def timed(*arguments: Any) -> Any:
        start = time.perf_counter()
        stats = take_step(*arguments)
        step_seconds.append(time.perf_counter() - start)
        return stats

    with patch.object(scheduler, "take_step", timed):
        yield step_seconds


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--only", default="", help="Time the features whose names have this.")
    arguments.add_argument("--size", choices=["small", "large"], help="Default: both.")
    arguments.add_argument("--rounds", type=int, help="Default: 3 if small, and 1 if large.")
    flags = arguments.parse_args()
    model = token_surprise.load(flags.model, device=flags.device)
    server = token_surprise.serve(model, limit_rereading=0)
    with (
        tempfile.TemporaryDirectory() as folder,
        httpx.Client(base_url=server.url, timeout=None) as client,
        sync_playwright() as playwright,
    ):
        page = playwright.chromium.launch(executable_path=chromium_path()).new_page()
        stopwatch, material = Stopwatch(model, client, page), Material(Path(folder))
        print_table(["Feature", "Size", "The model's own time", *INTERFACES], [])
        for size in (SMALL, LARGE):
            for feature in features(model, size, material):
                if flags.only in feature.name and flags.size in (None, size.name):
                    cells = stopwatch.row(feature, flags.rounds or size.rounds)
                    print("| " + " | ".join([feature.name, size.name, *cells]) + " |", flush=True)
    server.close()


if __name__ == "__main__":
    main()
