"""The bodies of our own routes, and what they ask of a model."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Never

from pydantic import BaseModel, Field

from inference.analysis import Analysis, Progress, throttled, together
from inference.job import Job
from inference.limits import Limits
from inference.records import Context
from inference.results.scores import Scores
from inference.scoring.scorable import check_not_empty, checked_context
from inference.scoring.scorer import score
from inference.settings import Sampling, ScoreOptions
from token_surprise.hosting.endpoint import EndpointRequest, HandlerOptions
from token_surprise.server.fields import (
    ChatMessage,
    Texts,
    checked_by,
    split_batch,
    with_settings,
)

# A search for each word of a text would hold the model for too long.
SCORING = {name: spec for name, spec in ScoreOptions.specs().items() if name != "completions"}
ScoreFields = with_settings("ScoreFields", SCORING)
HandlerParameters = with_settings(
    "HandlerParameters", {"task": HandlerOptions.specs()["task"], **Sampling.specs()}, BaseModel
)


class ScoreBody(ScoreFields):  # type: ignore[valid-type, misc]
    text: Texts
    context: Annotated[Any, checked_by(checked_context, str | list[ChatMessage])] = ""

    @property
    def options(self) -> ScoreOptions:
        return ScoreOptions.split(dict(self))[0]

    def check(self, limits: Limits) -> None:
        texts, _ = split_batch(self.text)
        limits.check("rows", len(texts), "The request has")
        for text in texts:
            check_not_empty(text)


class InvokeBody(BaseModel):
    """This only describes the body. The Endpoint's handler checks it."""

    inputs: str | list[str] | list[ChatMessage]
    parameters: HandlerParameters = Field(None)  # type: ignore[valid-type]


def score_texts(
    job: Job, texts: list[tuple[Any, Context]], options: ScoreOptions
) -> Analysis[Never, list[Scores]]:
    """Each text comes with its context."""
    results = []
    for scoring in together(score(job, *each, options) for each in texts):
        results.append((yield from throttled(scoring, partial(replace, found=()))))
    return results


def invoke(job: Job, asked: EndpointRequest) -> Analysis[Never, Any]:
    yield Progress(0, 1)
    return asked.answer(job)
