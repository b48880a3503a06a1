"""A run is one piece of work for a visitor. It streams views: dicts that a widget draws."""

import errno
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from typing import Any, NamedTuple, TypeVar

import gradio as gr

from components.service import Service
from components.zero_gpu import message_of, with_gpu
from inference.backend import Cancel
from inference.errors import InputError, for_a_visitor
from inference.pool import ModelPool

View = dict[str, Any]
Views = Generator[View, None, None]
Work = Callable[..., Views]
Result = TypeVar("Result")
Item = TypeVar("Item")

# Runs share the model's own queue, so Gradio's must not make them wait for one another.
EVENT_OPTIONS: dict[str, Any] = {
    "api_visibility": "private",
    "concurrency_limit": None,
    "show_progress": "hidden",
    "trigger_mode": "multiple",
}
READ_BY_THE_MODEL = ("text", "context", "messages", "begin")


def batches(items: Iterable[Item], seconds: float) -> Iterator[list[Item]]:
    """The first item at once, then what has gathered every so often: each view has a cost."""
    gathered: list[Item] = []
    due = 0.0
    try:
        for item in items:
            gathered.append(item)
            if time.monotonic() >= due:
                due = time.monotonic() + seconds
                yield gathered
                gathered = []
    except Exception:
        if gathered:
            yield gathered  # what came before a failure is not lost
        raise
    if gathered:
        yield gathered


def using(
    pool: ModelPool,
    name: str,
    cancel: Cancel,
    work: Callable[..., Generator[View, None, Result]],
    *arguments: Any,
) -> Generator[View, None, Result]:
    """Do `work` with a model, saying so if that has to load first."""
    if not pool.is_loaded(name):
        yield {"state": "loading"}
    with pool.use(name, cancel) as model:
        return (yield from work(model, *arguments))


def failure(error: Exception) -> View:
    if isinstance(error, gr.Error):
        return {"state": "failed", "message": message_of(error)}
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        return {"state": "failed", "message": "The server's disk is full; tell its operator."}
    return {"state": "failed", "message": str(for_a_visitor(error))}


def _guarded(work: Work) -> Work:
    def guarded(*arguments: Any) -> Views:
        try:
            yield from work(*arguments)
        except Exception as error:
            yield failure(error)

    return guarded


class _Run(NamedTuple):
    number: int
    cancel: Cancel


class Runs:
    """One tab's runs. A visitor has one at a time: a new one ends the one before."""

    def __init__(self, service: Service, work: Work, without_model: Work | None = None) -> None:
        """`work` takes a `Cancel` and what the widget asked.

        `without_model` takes its place when no model is asked for, and spends no GPU quota.
        """
        self._service = service
        self._latest: dict[str, _Run] = {}
        self._lock = threading.Lock()
        self._work = with_gpu(_guarded(work))
        self._without_model = _guarded(without_model) if without_model else self._work

    def connect(
        self, widget: gr.HTML, keep_as: str | None = None, reword: Callable[[str], str] = str
    ) -> None:
        """Wire up a widget that uses `runs.js`. `keep_as` names a tab whose results are kept."""

        def listen(event: gr.EventData, request: gr.Request) -> Iterator[View]:
            views = (
                self._keeping(keep_as, request, event) if keep_as else self._stream(request, event)
            )
            for view in views:
                yield {**view, "message": reword(view["message"])} if "message" in view else view

        asked = widget.ask(listen, None, widget, **EVENT_OPTIONS)
        asked.failure(None, None, widget, js="() => ({ lost: Date.now() })", **EVENT_OPTIONS)
        widget.halt(self.stop, queue=False, **EVENT_OPTIONS)

    def _stream(self, request: gr.Request, event: gr.EventData, *arguments: Any) -> Iterator[View]:
        """Each view is the one before, updated with what the work has yielded since."""
        run: int = event.run
        visitor, own = request.session_hash, _Run(run, Cancel())
        with self._lock:
            earlier = self._latest.get(visitor)
            if earlier and earlier.number > run:  # overtaken on its way here
                return
            self._latest[visitor] = own
        if earlier:
            earlier.cancel.set()
        view: View = {"run": run}
        try:
            for side in [event.asked, *event.asked.get("sides", ())]:
                self._service.limits.check_reading(*map(side.get, READ_BY_THE_MODEL))
            self._service.admission.admit(request.client.host, own.cancel)
            yield {**view, "state": "waiting"}
            work = self._work if "model" in event.asked else self._without_model
            with closing(work(own.cancel, event.asked, *arguments)) as changes:
                for change in changes:
                    if own.cancel.is_set():
                        break
                    view = {**view, **change}
                    yield view
            if own.cancel.is_set() and self._latest.get(visitor) is own:
                yield {**view, "state": "stopped"}
        except (InputError, gr.Error) as error:
            yield {**view, **failure(error)}
        finally:
            own.cancel.set()
            with self._lock:
                if self._latest.get(visitor) is own:
                    del self._latest[visitor]

    def _keeping(self, tab: str, request: gr.Request, event: gr.EventData) -> Iterator[View]:
        """The work also gets the path of a file, for the results that it leaves to export."""
        try:
            with self._service.kept.fresh(request, tab) as path:
                yield from self._stream(request, event, path)
        except OSError as error:
            yield {"run": event.run, **failure(error)}

    async def stop(self, request: gr.Request) -> None:
        """Reaches the model itself, as Gradio cannot be relied on to close a generator.

        It is a coroutine so that it never waits for one of the threads that runs are holding.
        """
        if latest := self._latest.get(request.session_hash):
            latest.cancel.set()
