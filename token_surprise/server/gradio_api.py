"""The two endpoints that Gradio's clients are shown."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any
from weakref import WeakKeyDictionary

import gradio as gr
from fastapi import Request, Response
from gradio.route_utils import FnIndexInferError
from gradio_client.utils import construct_args

from inference.analysis import throttled
from inference.errors import InputError
from inference.generation import converse
from inference.results.tokens import Token
from inference.scoring.scorer import score as score_text
from inference.serving.run import Run, Service
from inference.settings import TEXT_ALONE, Sampling, ScoreOptions
from inference.text.messages import check_messages, from_user, with_system_prompt
from token_surprise.server import tasks
from token_surprise.server.fields import split_batch
from token_surprise.server.refusals import error_response

SECONDS_PER_UPDATE = 0.1
WRONG_CALL = "The endpoints are chat and score; /gradio_api/info lists their arguments."


def add_endpoints(service: Service) -> Callable[..., Any]:
    """Add the endpoints, and give the function that stops a client's work when it leaves."""
    limits = service.limits
    clients: WeakKeyDictionary[Run, str | None] = WeakKeyDictionary()

    @contextmanager
    def admitted(request: gr.Request) -> Iterator[Run]:
        try:
            with Run(service, request.client.host) as run:
                run.identify(request.session_hash)
                clients[run] = request.session_hash
                yield run
        except InputError as error:
            raise gr.Error(str(error), print_exception=False) from None

    def chat(
        request: gr.Request,
        message: str,
        history: list[dict[str, str]] | None = None,
        system_prompt: str = "",
        model: str | None = None,
        max_new_tokens: int | None = None,
        temperature: float | None = None,
        top_p: float | None = None,
        top_k: int | None = None,
        min_p: float | None = None,
        repetition_penalty: float | None = None,
        seed: int | None = None,
        stop: list[str] | None = None,
        presence_penalty: float | None = None,
        frequency_penalty: float | None = None,
    ) -> Iterator[str]:
        """Reply to a message, after the messages in `history`. Streams the reply so far."""
        given = {k: v for k, v in locals().items() if k in Sampling.specs() and v is not None}
        with admitted(request) as run:
            earlier = history if isinstance(history, list) else [history] if history else []
            messages = earlier + from_user(message)
            sampling = limits.settings(Sampling, {**given, **TEXT_ALONE})
            limits.check_reading(messages, system_prompt, stop)
            messages = with_system_prompt(system_prompt, check_messages(messages))
            writing = run.perform(converse, service.model_name(model), messages, sampling)
            reply = ""
            for found in throttled(writing, attrgetter("found"), SECONDS_PER_UPDATE):
                yield (reply := reply + "".join(t.text for t in found if isinstance(t, Token)))

    def score(
        request: gr.Request,
        text: str,
        context: str = "",
        model: str | None = None,
        start_token: bool | None = None,
        alternatives: int | None = None,
        window: int | None = None,
        stride: int | None = None,
        joiner: str | None = None,
        special_tokens: bool | None = None,
        words: str | None = None,
        masking: str | None = None,
    ) -> Iterator[dict[str, Any]]:
        """The JSON of /v1/score. While a long text is read, it streams the share done."""
        body = {
            k: v for k, v in locals().items() if k in ("text", "context", *ScoreOptions.specs())
        }
        with admitted(request) as run:
            asked = tasks.ScoreBody.read(body, limits)
            if split_batch(asked.text)[1]:
                raise InputError("This endpoint takes one text; send a list to /v1/score.")
            arguments = asked.text, asked.context, asked.options
            scoring = run.perform(score_text, service.model_name(model), *arguments)
            # Gradio can stop only at a yield.
            scores = yield from throttled(
                scoring, lambda s: {"progress": s.share}, SECONDS_PER_UPDATE
            )
            yield scores.to_dict()

    async def leave(request: gr.Request) -> None:
        for run, client in list(clients.items()):
            if client == request.session_hash:
                run.cancel.set()

    for endpoint in (chat, score):
        gr.api(endpoint, api_name=endpoint.__name__, concurrency_limit=None)
    return leave


async def answer_a_failure(request: Request, error: Exception) -> Response:
    """Gradio meets a wrong endpoint or argument with the errors that a slip of ours would raise."""
    is_callers = isinstance(error, FnIndexInferError) or await _is_wrong_call(request)
    return error_response(InputError(WRONG_CALL) if is_callers else error, request.url.path)


async def _is_wrong_call(request: Request) -> bool:
    path, page = request.url.path, request.app.get_blocks()
    if request.method != "POST" or not re.match("/gradio_api/(call|run|api|queue/join)", path):
        return False
    body = await request.json()  # the route has read it, and the request keeps it
    if not path.startswith("/gradio_api/call/v2/"):
        return body.get("fn_index") not in (None, *page.fns)
    endpoints = page.get_api_info()["named_endpoints"]
    try:
        construct_args(endpoints[f"/{request.path_params['api_name']}"]["parameters"], (), body)
    except (KeyError, TypeError):
        return True
    return False


EXCEPTION_HANDLERS = dict.fromkeys([KeyError, TypeError, FnIndexInferError], answer_a_failure)
