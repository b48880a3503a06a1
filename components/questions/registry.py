"""The questions that a script may ask about a text that is on the page."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from components import assets, serialize, widgets
from components.plots import layers
from components.questions.next import show_continuation, show_guesses
from components.runs import Payload, Runs, ViewFields, Views, Work, text_of, views_of
from inference.analyses.choices import checked_choices, choose_in_place
from inference.analyses.doubts import doubts
from inference.analyses.explanation import MAX_PASSES, Cause, explain
from inference.analyses.leads import leads
from inference.analyses.lens import Lens, lens
from inference.analyses.suggestions import suggest
from inference.analysis import Analysis, Progress
from inference.errors import InputError
from inference.limits import Limits
from inference.records import Record
from inference.serving.result_store import StoredResults
from inference.serving.run import Run, Service
from inference.settings import ScoreOptions

MAX_WORDS = 32


class Question(NamedTuple):
    """An analysis, with functions that read its arguments and prepare its result for a script."""

    analysis: Callable[..., Analysis[Any, Any]]  # of a job, a text, its context and the options
    # Reads the analysis's further arguments from the payload. A question without any is about
    # the whole text, and can be exported.
    arguments: Callable[[Payload], tuple[Any, ...]] = lambda payload: ()
    draw: Callable[[Any], ViewFields] = Record.to_dict  # turns the result into the last view


def _choices_arguments(payload: Payload) -> tuple[int | None, list[str]]:
    """Return the token's index, and the words or phrases to score in its place."""
    typed = checked_choices(payload["choices"])
    if len(typed) > MAX_WORDS:
        raise InputError(f"The page takes {MAX_WORDS} lines at most; for more, use Python.")
    return payload["index"], typed


def _why_arguments(payload: Payload) -> tuple[int, Cause | None]:
    """Return the arguments of "Why this token?": the token's index, and a sentence or None.

    The sentence is a `Cause` from an earlier answer, and its words are ablated one at a time. With
    None, whole sentences are ablated.
    """
    within = payload["within"]
    sentence = None if within is None else Cause(**within)
    return payload["index"], sentence


def _draw_lens(result: Lens) -> ViewFields:
    """Return each layer's tokens, and for each token a figure of its rank by layer."""
    token_count = len(result.layers[0].tokens)
    figures = [layers.ranks(result, index) for index in range(token_count)]
    return {
        "first": result.first_token,
        "layers": [serialize.pack_tokens(layer.tokens) for layer in result.layers],
        "figures": serialize.to_json(figures),
    }


QUESTIONS = {
    "why": Question(explain, _why_arguments),
    "lens": Question(lens, lambda payload: (payload["index"],), _draw_lens),
    "leads": Question(leads, lambda payload: (payload["index"],)),
    "doubts": Question(doubts, lambda payload: (frozenset(payload["given"]),)),
    "choices": Question(choose_in_place, _choices_arguments),
    "suggestions": Question(suggest),
}


def _show_answer(
    limits: Limits, question: Question, run: Run, payload: Payload, results: StoredResults
) -> Views:
    """Run a question's analysis. Each view has the parts found so far, and the progress."""
    options = limits.settings(ScoreOptions, payload["options"])
    parts: list[ViewFields] = []

    def draw_progress(step: Progress[Record]) -> ViewFields:
        parts.extend(part.to_dict() for part in step.found)
        return {"found": [*parts], "done": step.done, "total": step.total}

    further_arguments = question.arguments(payload)
    arguments = text_of(payload), payload["context"], options, *further_arguments
    answering = run.perform(question.analysis, payload["model"], *arguments)
    result = yield from views_of(answering, draw_progress)
    if not further_arguments:  # the question is about the whole text, so its result can be exported
        results.add(result)
    return question.draw(result)


def _build_hidden_widget(service: Service, name: str, work: Work) -> Runs:
    """Build the hidden widget for one question, and answer its requests with `work`."""
    widget = widgets.widget("questions/channel.js", question=name, colours=assets.lens_scale())
    return Runs(service, name, widget, work)


def _build_why_this_token_dialog() -> None:
    """Build the dialog that shows the answers to "Why this token?"."""
    colour_scale = assets.comparison_scales()["change"]
    # Each sentence that is ablated takes one forward pass.
    widgets.widget("questions/why.js", max_sentences=MAX_PASSES, change=colour_scale)


def build(service: Service) -> list[Runs]:
    """Build a hidden widget for each question, through which scripts ask it.

    Also build the dialog that shows the answers to "Why this token?".
    """
    _build_why_this_token_dialog()
    limits = service.limits
    work_by_name: dict[str, Work] = {
        name: partial(_show_answer, limits, question) for name, question in QUESTIONS.items()
    }
    work_by_name["next"] = partial(show_guesses, limits)
    work_by_name["continue"] = partial(show_continuation, limits)
    return [_build_hidden_widget(service, name, work) for name, work in work_by_name.items()]
