"""A run is one piece of work for a visitor. It streams views: dicts that a widget draws."""

import logging
import re
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from typing import Any, NamedTuple, TypeVar

import gradio as gr

from components.shared_model import SharedModel
from components.zero_gpu import with_gpu
from inference.backend import Cancel
from inference.errors import InputError, first_line

logger = logging.getLogger(__name__)

View = dict[str, Any]
Work = Callable[..., Generator[View, None, None]]  # called with the model, a Cancel and arguments
Item = TypeVar("Item")

# Runs share the model's own queue, so Gradio's must not make them wait for one another.
EVENT_OPTIONS: dict[str, Any] = {
    "api_visibility": "private",
    "concurrency_limit": None,
    "show_progress": "hidden",
    "trigger_mode": "multiple",
}


def batches(items: Iterable[Item], seconds: float) -> Iterator[list[Item]]:
    """The first item at once, then what has gathered every so often: each view has a cost."""
    gathered: list[Item] = []
    due = 0.0
    for item in items:
        gathered.append(item)
        if time.monotonic() >= due:
            due = time.monotonic() + seconds
            yield gathered
            gathered = []
    if gathered:
        yield gathered


def failure(error: Exception) -> View:
    if isinstance(error, InputError):
        return {"state": "failed", "message": str(error)}
    if isinstance(error, gr.Error):  # from ZeroGPU, such as a spent quota
        return {"state": "failed", "message": re.sub("<[^>]*>", "", error.message)}
    logger.exception("A request failed.")
    return {"state": "failed", "message": f"The model failed ({first_line(error)}); try again."}


class _Run(NamedTuple):
    number: int
    cancel: Cancel


class Runs:
    """One tab's runs. A visitor has one at a time: a new one ends the one before."""

    def __init__(self, shared_model: SharedModel, work: Work) -> None:
        self._shared_model = shared_model
        self._latest: dict[str, _Run] = {}
        self._lock = threading.Lock()

        @with_gpu
        def guarded(cancel: Cancel, *arguments: Any) -> Generator[View, None, None]:
            try:
                yield from work(shared_model.get(), cancel, *arguments)
            except Exception as error:
                yield failure(error)

        self._work = guarded

    def connect(self, widget: gr.HTML, listener: Any, inputs: list[Any], *outputs: Any) -> None:
        """Wire up a widget that uses `runs.js`. `listener` yields to it and to the `outputs`."""
        asked = widget.ask(listener, inputs, [widget, *outputs], **EVENT_OPTIONS)
        asked.failure(None, None, widget, js="() => ({ lost: Date.now() })", **EVENT_OPTIONS)
        widget.halt(self.stop, queue=False, **EVENT_OPTIONS)

    def stream(self, request: gr.Request, *arguments: Any, run: int) -> Iterator[View]:
        """Each view is the one before, updated with what the work has yielded since."""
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
            yield {**view, "state": "waiting" if self._shared_model.is_loaded else "loading"}
            with closing(self._work(own.cancel, *arguments)) as changes:
                for change in changes:
                    if own.cancel.is_set():
                        break
                    view = {**view, **change}
                    yield view
            if own.cancel.is_set() and self._latest.get(visitor) is own:
                yield {**view, "state": "stopped"}
        except gr.Error as error:
            yield {**view, **failure(error)}
        finally:
            own.cancel.set()
            with self._lock:
                if self._latest.get(visitor) is own:
                    del self._latest[visitor]

    async def stop(self, request: gr.Request) -> None:
        """Reaches the model itself, as Gradio cannot be relied on to close a generator.

        It is a coroutine so that it never waits for one of the threads that runs are holding.
        """
        if latest := self._latest.get(request.session_hash):
            latest.cancel.set()
