"""The bodies of `/v1/score` and `/invoke`, and the analyses that those routes run."""

from typing import Annotated, Any, Never

from pydantic import BaseModel, Field

from inference.analysis import Analysis, Progress, progress_only, together
from inference.job import Job
from inference.limits import Limits
from inference.records import Context, TextOrIds
from inference.results.scores import Scores
from inference.scoring.scorable import check_not_empty, checked_context
from inference.scoring.scorer import score
from inference.settings import Sampling, ScoreOptions
from token_surprise.hosting.endpoint import EndpointRequest, HandlerOptions
from token_surprise.server.request_body import (
    ChatMessage,
    Texts,
    checked_by,
    model_with_settings,
    split_batch,
)

# A search for each word of a text would hold the model for too long.
SCORING = {name: spec for name, spec in ScoreOptions.specs().items() if name != "completions"}
ScoreFields = model_with_settings("ScoreFields", SCORING)
HandlerParameters = model_with_settings(
    "HandlerParameters", {"task": HandlerOptions.specs()["task"], **Sampling.specs()}, BaseModel
)


class ScoreBody(ScoreFields):  # type: ignore[valid-type, misc]
    text: Texts
    context: Annotated[Any, checked_by(checked_context, str | list[ChatMessage])] = ""

    @property
    def options(self) -> ScoreOptions:
        options, _ = ScoreOptions.split(dict(self))
        return options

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
    job: Job, texts: list[tuple[TextOrIds, Context]], options: ScoreOptions
) -> Analysis[Never, list[Scores]]:
    """Score several texts together, each after its context."""
    results = []
    for scoring in together(score(job, text, context, options) for text, context in texts):
        scores = yield from progress_only(scoring)
        results.append(scores)
    return results


def invoke(job: Job, request: EndpointRequest) -> Analysis[Never, Any]:
    """Answer an Endpoint's request, as an analysis that the queue can run."""
    yield Progress(0, 1)
    return request.answer(job)
