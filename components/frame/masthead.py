"""The header: which model is in use, and how it runs."""

from collections.abc import Iterator

import gradio as gr

from components import widgets
from components.runs import EVENT_OPTIONS, ViewFields, failure
from inference.analyses.lens import why_no_lens
from inference.analyses.suggestions import why_no_suggestions
from inference.backends.protocol import MASKED, BackendInfo, Cancel
from inference.errors import InputError
from inference.scoring.next_token import why_no_prediction
from inference.serving.caller_errors import for_a_caller
from inference.serving.run import Service
from inference.settings import PUBLISHER_SETTINGS, Sampling

DEFAULT_SAMPLING = {name: getattr(Sampling, name) for name in PUBLISHER_SETTINGS}
ONLY_THE_LIKELIEST = (
    "It gives only the likeliest tokens, so entropy, curvature and the word correction are not "
    "known, nor what most sampling settings do to a chance."
)


def _ready_view(info: BackendInfo) -> ViewFields:
    """Return what the header shows of a loaded model, with its sampling defaults.

    `refusals` says, for each kind of question, why the model cannot answer it, or holds None.
    """
    is_rounded = info.precision == "fast" or info.quantize
    message = "Ready, with rounded numbers" if is_rounded else "Ready"
    description = info.description
    if not info.has_whole_distribution:
        description += f" {ONLY_THE_LIKELIEST}"
    details = [description, info.summary]
    if info.notice:
        message += "; see the note"
        details.insert(0, info.notice)
    refusals = {
        "lens": why_no_lens(info),
        "suggestions": why_no_suggestions(info),
        "next": why_no_prediction(info),
        "any": MASKED if info.is_masked else None,
    }
    return {
        "message": message,
        "details": details,
        "refusals": refusals,
        "sampling": {**DEFAULT_SAMPLING, **info.sampling},
    }


class Masthead:
    """The header's widget.

    Choosing a model starts to load it. Choosing another, or leaving, ends the wait for it.
    """

    def __init__(self, service: Service) -> None:
        self._pool = service.pool
        # For each visitor who is waiting for a model to load, the signal that ends the wait.
        self._cancel_by_visitor: dict[str, Cancel] = {}
        widget = widgets.widget(
            "frame/masthead.js",
            models=self._pool.names,
            most_mb=service.limits.limit_upload_mb,
            sampling=DEFAULT_SAMPLING,
        )
        # Listen for the event "choose", which the script sends with the chosen model's name.
        widget.choose(self._load_and_describe, outputs=widget, **EVENT_OPTIONS)

    def _load_and_describe(self, event: gr.EventData, request: gr.Request) -> Iterator[ViewFields]:
        """Load the chosen model, and yield its progress and then its description."""
        name = event.model
        visitor = request.session_hash
        cancel = Cancel()
        self._end_wait(visitor)
        self._cancel_by_visitor[visitor] = cancel
        try:
            for progress in self._pool.follow_loading(name, cancel):
                yield {"model": name, "message": progress}
            with self._pool.use(name, cancel) as model:
                view = _ready_view(model.info)
        except InputError as error:
            view = failure(for_a_caller(error))
        finally:
            if self._cancel_by_visitor.get(visitor) is cancel:
                del self._cancel_by_visitor[visitor]
        if not cancel.is_set():
            yield {"model": name, **view}

    def _end_wait(self, visitor: str) -> None:
        """Cancel a visitor's wait for a model to load, if there is one."""
        if cancel := self._cancel_by_visitor.get(visitor):
            cancel.set()

    async def stop(self, request: gr.Request) -> None:
        self._end_wait(request.session_hash)
