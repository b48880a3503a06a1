"""The `chat` and `score` endpoints for Gradio's API clients."""

import re
from collections.abc import Callable, Container, Iterator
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
from inference.settings import WITHOUT_TOKEN_STATS, Sampling, ScoreOptions
from inference.text.messages import check_messages, from_user, with_system_prompt
from token_surprise.server import score_and_invoke
from token_surprise.server.error_responses import error_response
from token_surprise.server.request_body import split_batch

SECONDS_PER_UPDATE = 0.1
WRONG_CALL = "The endpoints are chat and score; /gradio_api/info lists their arguments."


def add_endpoints(service: Service) -> Callable[..., Any]:
    """Add the endpoints, and return the function that stops a client's work when it leaves."""
    limits = service.limits
    session_of_run: WeakKeyDictionary[Run, str | None] = WeakKeyDictionary()

    @contextmanager
    def admitted(request: gr.Request) -> Iterator[Run]:
        """Yield a `Run` with a place in the queue, and raise its errors as Gradio's."""
        try:
            with Run(service, request.client.host) as run:
                run.set_cache_salt(request.session_hash)
                # Remember the session, so that `leave` can cancel the run if the client goes away.
                session_of_run[run] = request.session_hash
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
        sampling_arguments = _pick_arguments(locals(), names=Sampling.specs())
        settings = {name: value for name, value in sampling_arguments.items() if value is not None}
        with admitted(request) as run:
            messages = _as_list(history) + from_user(message)
            sampling = limits.settings(Sampling, {**settings, **WITHOUT_TOKEN_STATS})
            limits.check_input_size(messages, system_prompt, stop)
            messages = with_system_prompt(system_prompt, check_messages(messages))
            generation = run.perform(converse, service.model_name(model), messages, sampling)
            reply = ""
            for parts in throttled(generation, attrgetter("found"), SECONDS_PER_UPDATE):
                reply += "".join(part.text for part in parts if isinstance(part, Token))
                yield reply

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
        sent = _pick_arguments(locals(), names=["text", "context", *ScoreOptions.specs()])
        with admitted(request) as run:
            body = score_and_invoke.ScoreBody.read(sent, limits)
            _, is_batch = split_batch(body.text)
            if is_batch:
                raise InputError("This endpoint takes one text; send a list to /v1/score.")
            options = body.options
            name = service.model_name(model)
            scoring = run.perform(score_text, name, body.text, body.context, options)
            # Gradio can stop only at a yield.
            scores = yield from throttled(
                scoring, lambda step: {"progress": step.share}, SECONDS_PER_UPDATE
            )
            yield scores.to_dict()

    async def leave(request: gr.Request) -> None:
        """Cancel the runs of a session whose client has gone."""
        for run, session in list(session_of_run.items()):
            if session == request.session_hash:
                run.cancel.set()

    for endpoint in (chat, score):
        gr.api(endpoint, api_name=endpoint.__name__, concurrency_limit=None)
    return leave


def _pick_arguments(arguments: dict[str, Any], names: Container[str]) -> dict[str, Any]:
    """Pick these `names` out of an endpoint's arguments, which it passes as its `locals()`."""
    return {name: value for name, value in arguments.items() if name in names}


def _as_list(history: object) -> list[Any]:
    """Return the history as a list. A client may send anything, and it is checked afterwards."""
    if isinstance(history, list):
        return history
    return [history] if history else []


async def answer_a_failure(request: Request, error: Exception) -> Response:
    """Answer an error in one of Gradio's routes, as the caller's mistake if it was one.

    For a wrong endpoint or argument, Gradio raises the same errors as a bug of ours would.
    """
    if isinstance(error, FnIndexInferError) or await _is_wrong_call(request):
        error = InputError(WRONG_CALL)
    return error_response(error, request.url.path)


async def _is_wrong_call(request: Request) -> bool:
    """Tell whether a request calls an endpoint that does not exist, or with wrong arguments."""
    path = request.url.path
    page = request.app.get_blocks()
    if request.method != "POST" or not re.match("/gradio_api/(call|run|api|queue/join)", path):
        return False
    body = await request.json()  # the route has read it, and the request keeps it
    # The older routes may give an endpoint by index. /call/v2 gives its name and named arguments.
    if not path.startswith("/gradio_api/call/v2/"):
        fn_index = body.get("fn_index")
        known_indices = list(page.fns)  # a list, because a client's `fn_index` may be unhashable
        return fn_index is not None and fn_index not in known_indices
    endpoints = page.get_api_info()["named_endpoints"]
    try:  # bind the arguments as Gradio's client would, only to see whether that fails
        construct_args(endpoints[f"/{request.path_params['api_name']}"]["parameters"], (), body)
    except (KeyError, TypeError):
        return True
    return False


EXCEPTION_HANDLERS = dict.fromkeys([KeyError, TypeError, FnIndexInferError], answer_a_failure)
