"""What our own routes ask of a model. OpenAI's have a folder to themselves."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from inference.backends.protocol import TEXTS_IN_FLIGHT, Cancel, started_ahead
from inference.errors import InputError
from inference.limits import Limits, Rereading
from inference.model import Model
from inference.scoring.inputs import check_not_empty
from inference.scoring.scoring import Scoring
from inference.settings import Sampling, ScoreOptions
from token_surprise.hosting.endpoint import EndpointRequest
from token_surprise.hosting.endpoint.request import Call


@dataclass(frozen=True)
class ToScore:
    texts: list[Any]
    is_batch: bool
    context: Any
    options: ScoreOptions
    limits: Limits

    @classmethod
    def read(cls, body: dict[str, Any], limits: Limits) -> "ToScore":
        given = {name: value for name, value in body.items() if value is not None}
        if "text" not in given:
            raise InputError('The request has no text; send {"text": "some text"}.', "text")
        texts, is_batch = split_batch(given.pop("text"), limits)
        context = given.pop("context", "")
        limits.check_reading(texts, context)
        for text in texts:
            check_not_empty(text)
        return cls(texts, is_batch, context, limits.settings(ScoreOptions, given), limits)


def split_batch(given: Any, limits: Limits) -> tuple[list[Any], bool]:
    """The texts, and whether they came as a list. A list of token ids is one text."""
    if isinstance(given, list) and given and isinstance(given[0], str | list):
        limits.check("rows", len(given), "The request has")
        return given, True
    return [given], False


def score(model: Model, cancel: Cancel, asked: ToScore) -> Iterator[dict[str, Any] | float]:
    """Each text's scores. Before them comes the share done, where the work can be stopped."""
    rereading = Rereading(asked.limits)
    started = (
        Scoring(
            model.tokenizer, model.backend, text, asked.context, asked.options, cancel, rereading
        )
        for text in asked.texts
    )
    for scoring in started_ahead(started, TEXTS_IN_FLIGHT):
        yield from (len(scoring.tokens) / scoring.token_count for _ in scoring)
        yield scoring.result().to_dict()


def chat(model: Model, cancel: Cancel, messages: Any, sampling: Sampling) -> Iterator[str]:
    for token in model.chat(messages, drop_turns=False, cancel=cancel, **asdict(sampling)):
        yield token.text


def invoke(model: Model, cancel: Cancel, asked: EndpointRequest, limits: Limits) -> Iterator[Any]:
    yield asked.answer(Call(model, limits, cancel))
