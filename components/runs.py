"""Runs on the page. This is the one place where an analysis becomes a stream of views.

The browser's side is `frame/run_client.js`.

A run is one request of a widget's script. A view is a change in what the widget shows.
"""

import threading
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing
from typing import Any, Literal, NamedTuple

import gradio as gr

from components.controls import with_labels
from inference.analysis import Analysis, Part, Progress, Whole, throttled
from inference.errors import Stopped, for_a_visitor
from inference.scoring.scorable import OpenText, Scorable
from inference.serving.result_store import StoredResults
from inference.serving.run import Loading, Run, Service

State = Literal["waiting", "loading", "reading", "done", "stopped", "failed"]
Payload = dict[str, Any]  # what a widget's script sent with `runs.start`
ViewFields = dict[str, Any]  # the fields that the script draws


class View(NamedTuple):
    """A run's state and its changed fields. The script gets them merged with the earlier ones."""

    state: State
    fields: ViewFields


Views = Generator[View, None, ViewFields]  # it returns what is shown when it is done
Work = Callable[[Run, Payload, StoredResults], Views]

# Runs share the model's own queue, so Gradio's must not make them wait for one another.
EVENT_OPTIONS: dict[str, Any] = {
    "api_visibility": "private",
    "concurrency_limit": None,
    "show_progress": "hidden",
    "show_progress_on": [],  # or each event would update the hidden status of every widget
    "trigger_mode": "multiple",
}
# The fields of a payload that count towards the limit on a text's length.
READ_BY_THE_MODEL = ("text", "appended", "context", "messages", "begin", "choices")


def text_of(payload: Payload) -> Scorable:
    """Return a payload's text, with any token ids that the visitor has `appended` to it."""
    if "appended" in payload:
        return OpenText(payload["text"], payload["appended"])
    return payload["text"]


def views_of(
    analysis: Analysis[Part, Whole],
    draw: Callable[[Progress[Part]], ViewFields] = lambda step: {},
    seconds: float = 0.3,
) -> Generator[View, None, Whole]:
    """Run an analysis, yield a view of its progress every `seconds`, and return its result.

    `draw` turns a step of progress into the fields that the script draws.
    """

    def view(step: Progress[Part]) -> View:
        if isinstance(step, Loading):
            return View("loading", {})
        return View("reading", {"share": step.share, **draw(step)})

    return throttled(analysis, view, seconds)


def failure(error: Exception, labels: Mapping[str, str] = {}) -> ViewFields:
    """Return the view of a failed run. Its message names settings by their `labels`."""
    return {"state": "failed", "message": with_labels(str(for_a_visitor(error)), labels)}


class _NumberedRun(NamedTuple):
    number: int
    run: Run


class Runs:
    """One tab's runs. A visitor has one at a time: a new one ends the one before."""

    def __init__(
        self,
        service: Service,
        name: str,
        widget: gr.HTML,
        work: Work,
        labels: Mapping[str, str] = {},
    ) -> None:
        """Answer the widget's `ask` events with `work`.

        The results that `work` stores can be exported until the next run of this `name`. Error
        messages name settings by their `labels`.
        """
        self._service = service
        self._name = name
        self._work = work
        self._labels = labels
        self._latest: dict[str, _NumberedRun] = {}  # each visitor's newest run
        self._lock = threading.Lock()
        ask_event = widget.ask(self._stream, None, widget, **EVENT_OPTIONS)
        # If Gradio's event itself fails, the script gets `lost`, and shows the run as cut off.
        ask_event.failure(None, None, widget, js="() => ({ lost: Date.now() })", **EVENT_OPTIONS)
        widget.halt(self.stop, queue=False, **EVENT_OPTIONS)

    def _stream(self, event: gr.EventData, request: gr.Request) -> Iterator[ViewFields]:
        """Run the work for one event, and yield the widget's whole value after each view.

        `event.run` is the script's number for this run, and `event.asked` is its payload.
        """
        run_number = event.run
        fields: ViewFields = {"run": run_number, "state": "waiting"}
        run: Run | None = None
        with ExitStack() as stack:
            try:
                run = self._start(run_number, request, stack)
                if run is None:  # a later request of this visitor has overtaken this one
                    return
                self._check_input_size(event.asked)
                fresh_results = self._service.result_store.new_results(
                    request.session_hash, self._name, request.username
                )
                results = stack.enter_context(fresh_results)
                views = self._work(run, event.asked, results)
                stack.enter_context(closing(views))
                fields["key"] = results.key  # the script exports the stored results by this key
                while True:
                    yield fields
                    view = next(views)
                    run.cancel.check()
                    fields = {**fields, **view.fields, "state": view.state}
            except StopIteration as end:  # the work has returned its last fields
                ending = {**end.value, "state": "done"}
            except Stopped:
                if not self._is_latest(run, request):
                    return  # sending "stopped" would overwrite the newer run's view
                ending = {"state": "stopped"}
            except Exception as error:
                ending = failure(error, self._labels)
        yield {**fields, **ending}

    def _is_latest(self, run: Run | None, request: gr.Request) -> bool:
        """Tell whether `run` is still this visitor's newest run."""
        latest = self._latest.get(request.session_hash)
        return latest is not None and latest.run is run

    def _check_input_size(self, payload: Payload) -> None:
        """Refuse a payload whose texts are over the limit."""
        # The Compare tab sends its texts inside `sides`.
        for side in [payload, *payload.get("sides", ())]:
            self._service.limits.check_input_size(*map(side.get, READ_BY_THE_MODEL))

    def _start(self, number: int, request: gr.Request, stack: ExitStack) -> Run | None:
        """Cancel the visitor's earlier run, and start this one, which lasts until `stack` closes.

        Return None if a run with a higher number is under way, as requests may come out of order.
        """
        visitor = request.session_hash

        def forget() -> None:
            with self._lock:
                if self._latest.get(visitor) is this_run:
                    del self._latest[visitor]

        with self._lock:
            if earlier := self._latest.get(visitor):
                if earlier.number > number:
                    return None
                earlier.run.cancel.set()
            run = stack.enter_context(Run(self._service, request.client.host))
            run.set_cache_salt(visitor)
            this_run = self._latest[visitor] = _NumberedRun(number, run)
        stack.callback(forget)
        return run

    async def stop(self, request: gr.Request) -> None:
        """Cancel the visitor's run.

        This reaches the model itself, as Gradio cannot be relied on to close a generator. It is a
        coroutine so that it never waits for one of the threads that runs are holding.
        """
        if latest := self._latest.get(request.session_hash):
            latest.run.cancel.set()
