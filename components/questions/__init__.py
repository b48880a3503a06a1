"""The questions that a script may ask about a text that is on the page."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from components import assets, serialize, widgets
from components.plots import layers
from components.questions.next import show_continuation, show_guesses
from components.runs import Asked, Runs, Shown, Views, Work, text_of, views_of
from inference.analyses.choices import checked_choices, choose_in_place
from inference.analyses.doubts import doubts
from inference.analyses.explanation import MOST_PASSES, Cause, explain
from inference.analyses.leads import leads
from inference.analyses.lens import Lens, lens
from inference.analyses.suggestions import suggest
from inference.analysis import Analysis, Progress
from inference.errors import InputError
from inference.records import Record
from inference.serving.result_store import StoredResults
from inference.serving.run import Run, Service
from inference.settings import ScoreOptions

MOST_WORDS = 32


class Question(NamedTuple):
    analysis: Callable[..., Analysis[Any, Any]]  # of a job, a text, its context and the options
    # Those that follow. A question without any is about the whole text, and can be exported.
    arguments: Callable[[Asked], tuple[Any, ...]] = lambda asked: ()
    draw: Callable[[Any], Shown] = Record.to_dict  # it takes the result


def _own_words(asked: Asked) -> tuple[int | None, list[str]]:
    if len(typed := checked_choices(asked["choices"])) > MOST_WORDS:
        raise InputError(f"The page takes {MOST_WORDS} lines at most; for more, use Python.")
    return asked["index"], typed


def _cause(asked: Asked) -> tuple[int, Cause | None]:
    return asked["index"], asked["within"] and Cause(**asked["within"])


def _layers(found: Lens) -> Shown:
    figures = [layers.ranks(found, index) for index in range(len(found.layers[0].tokens))]
    return {
        "first": found.first_token,
        "layers": [serialize.pack_tokens(layer.tokens) for layer in found.layers],
        "figures": serialize.to_json(figures),
    }


QUESTIONS = {
    "why": Question(explain, _cause),
    "lens": Question(lens, lambda asked: (asked["index"],), _layers),
    "leads": Question(leads, lambda asked: (asked["index"],)),
    "doubts": Question(doubts, lambda asked: (frozenset(asked["given"]),)),
    "choices": Question(choose_in_place, _own_words),
    "suggestions": Question(suggest),
}


def build(service: Service) -> list[Runs]:
    """Each question has a widget that is never shown. Scripts ask through it."""

    def work(question: Question, run: Run, asked: Asked, kept: StoredResults) -> Views:
        options, found = service.limits.settings(ScoreOptions, asked["options"]), list[Shown]()

        def draw(step: Progress[Record]) -> Shown:
            found.extend(part.to_dict() for part in step.found)
            return {"found": [*found], "done": step.done, "total": step.total}

        own = question.arguments(asked)
        arguments = text_of(asked), asked["context"], options, *own
        answering = run.perform(question.analysis, asked["model"], *arguments)
        result = yield from views_of(answering, draw)
        if not own:
            kept.add(result)
        return question.draw(result)

    def runs(name: str, own_work: Work) -> Runs:
        widget = widgets.widget("asking", question=name, colours=assets.lens_scale())
        return Runs(service, name, widget, own_work)

    widgets.widget("why", most=MOST_PASSES, change=assets.compared_scales()["change"])
    works: dict[str, Work] = {name: partial(work, each) for name, each in QUESTIONS.items()}
    works["next"] = partial(show_guesses, service.limits)
    works["continue"] = partial(show_continuation, service.limits)
    return [runs(name, each) for name, each in works.items()]
