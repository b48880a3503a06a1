"""The HTTP API's routes."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import gradio as gr
from fastapi import FastAPI, Request, Response
from fastapi_offline import FastAPIOffline
from gradio.context import LocalContext
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from components.page import Page
from inference.analysis import Analysis, finish, parts_of
from inference.errors import InputError
from inference.serving.run import Run, Service
from token_surprise.hosting.endpoint import HandlerOptions, read_request
from token_surprise.server import api_description, score_and_invoke
from token_surprise.server.api_description import describe_get_route
from token_surprise.server.error_responses import error_response
from token_surprise.server.metrics import Metrics
from token_surprise.server.openai import deltas, events, replies
from token_surprise.server.openai.parameters import ChatBody, CompletionBody, OpenAiBody
from token_surprise.server.openai.replies import Delta
from token_surprise.server.openai.responses import ResponseBody
from token_surprise.server.request_body import split_batch
from token_surprise.server.threaded_response import HUNG_UP, ThreadedResponse

PATHS = ("/v1{rest:path}", "/invoke", "/health", "/metrics", "/openapi.json", "/docs{rest:path}")
# A common slip. The API takes these paths only so that its 404 can say that /v1 is missing.
PATHS_WITHOUT_V1 = ("/chat/completions", "/completions", "/responses", "/models")
BODY_SECONDS = 120
# A gateway tells its own users apart with these fields.
USER_FIELDS = ("user", "safety_identifier", "prompt_cache_key")
Json = dict[str, Any]
PostHandler = Callable[[Request, Json, Run], ThreadedResponse]


def build_api(page: Page, metrics: Metrics, endpoint_options: HandlerOptions) -> FastAPI:
    """Build the app that serves every route of the HTTP API."""
    api = FastAPIOffline(redoc_url=None, static_url="/docs/static", **api_description.ABOUT)

    async def refuse(request: Request, error: Exception) -> Response:
        return error_response(error, request.scope["path"])

    for kind in (InputError, HTTPException, Exception):
        api.add_exception_handler(kind, refuse)
    _add_post_routes(api, page, endpoint_options)
    _add_get_routes(api, page.service, metrics)
    api_description.add_shared_parts(api)
    return api


def _add_post_routes(api: FastAPI, page: Page, endpoint_options: HandlerOptions) -> None:
    """Add the routes that run a model. `endpoint_options` are for /invoke."""
    service = page.service
    limits = service.limits

    def post(path: str) -> Callable[[PostHandler], None]:
        """Return a decorator that registers the handler of a POST route."""

        def register(handle: PostHandler) -> None:
            route = _queued_route(page, handle)
            api.post(path, name=handle.__name__, **api_description.POSTS[path])(route)

        return register

    def complete(
        body: OpenAiBody, run: Run, generate: Callable[..., Analysis[Delta, None]]
    ) -> ThreadedResponse:
        """Run `generate` on the requested model, and send its deltas as a stream or one reply."""
        model_name = service.model_name(body.model)
        format_reply = replies.streamed if body.stream else replies.whole
        generated_deltas = parts_of(run.perform(generate, model_name, body))
        reply = format_reply(model_name, body, generated_deltas)
        return ThreadedResponse(reply, run.cancel, body.stream)

    @post("/v1/chat/completions")
    def chat_completion(request: Request, sent: Json, run: Run) -> ThreadedResponse:
        return complete(ChatBody.read(sent, limits), run, deltas.chat_deltas)

    @post("/v1/completions")
    def completion(request: Request, sent: Json, run: Run) -> ThreadedResponse:
        return complete(CompletionBody.read(sent, limits), run, deltas.completion_deltas)

    @post("/v1/responses")
    def response(request: Request, sent: Json, run: Run) -> ThreadedResponse:
        body = ResponseBody.read(sent, limits)
        model_name = service.model_name(body.model)
        format_reply = events.streamed if body.stream else events.whole
        chat_body = body.as_chat(limits)
        generated_deltas = parts_of(run.perform(deltas.chat_deltas, model_name, chat_body))
        reply = format_reply(model_name, body, generated_deltas)
        return ThreadedResponse(reply, run.cancel, body.stream)

    @post("/v1/score")
    def score(request: Request, sent: Json, run: Run) -> ThreadedResponse:
        body = score_and_invoke.ScoreBody.read(sent, limits)
        texts, is_batch = split_batch(body.text)
        name = service.model_name(body.model)
        in_context = [(text, body.context) for text in texts]

        def reply() -> Iterator[Any]:
            """Yield the one answer. As a generator, this runs later, in the response's thread."""
            scores = finish(
                run.perform(score_and_invoke.score_texts, name, in_context, body.options)
            )
            yield [result.to_dict() for result in scores] if is_batch else scores[0].to_dict()

        return ThreadedResponse(reply(), run.cancel, is_stream=False)

    @post("/invoke")
    def invoke(request: Request, body: Json, run: Run) -> ThreadedResponse:
        query = dict(request.query_params)
        name = service.model_name(query.pop("model", None))
        if query and "parameters" not in body:  # as on an Inference Endpoint
            body["parameters"] = query
        endpoint_request = read_request(body, endpoint_options, limits)
        analysis = run.perform(score_and_invoke.invoke, name, endpoint_request)

        def reply() -> Iterator[Any]:
            """Yield the one answer. As a generator, this runs later, in the response's thread."""
            yield finish(analysis)

        return ThreadedResponse(reply(), run.cancel, is_stream=False)


def _add_get_routes(api: FastAPI, service: Service, metrics: Metrics) -> None:
    """Add the routes that tell of the models, the server's health and its metrics."""
    started = int(time.time())

    def model_card(name: str) -> Json:
        return {"id": name, "object": "model", "created": started, "owned_by": "token-surprise"}

    @api.get("/v1/models", **describe_get_route("The operator's models."))
    async def models() -> Json:
        return {"object": "list", "data": [model_card(name) for name in service.pool.names]}

    @api.get("/v1/models/{name:path}", **describe_get_route("One of the operator's models."))
    async def model(name: str) -> Json:
        return model_card(service.model_name(name))

    @api.get("/health", **describe_get_route("Whether the server answers. It needs no key."))
    async def health() -> Json:
        return {"status": "ok"}

    @api.get("/metrics", response_class=Response, **describe_get_route("For Prometheus."))
    def prometheus() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)


def _queued_route(page: Page, handle: PostHandler) -> Callable[[Request], Awaitable[Response]]:
    """Return a route that takes a place in the queue, then reads the body, and calls `handle`."""

    def parse_and_handle(request: Request, data: bytes, run: Run) -> ThreadedResponse:
        sent = _parse_json(data)
        # Users share no cached prefixes, or a fast answer would reveal another user's prompt.
        user_ids = [sent.get(field) for field in USER_FIELDS]
        run.set_cache_salt(request.headers.get("Authorization"), *user_ids)
        return handle(request, sent, run)

    async def route(request: Request) -> Response:
        _set_context_for_zero_gpu(page, request)
        address = request.client.host if request.client else ""
        run = Run(page.service, address)  # takes a place in the queue, or raises `Busy`
        try:
            data = await _read_body(request)
            return await run_in_threadpool(parse_and_handle, request, data, run)
        except BaseException as error:
            run.cancel.set()  # this frees its place in the queue
            if isinstance(error, ClientDisconnect):
                return Response(status_code=HUNG_UP)
            raise

    return route


def _set_context_for_zero_gpu(page: Page, request: Request) -> None:
    """Put the page and the request in Gradio's `LocalContext`, where ZeroGPU looks for them."""
    LocalContext.blocks.set(page)  # for the server's sockets, which a forked worker must close
    LocalContext.request.set(gr.Request(request))  # for the caller, whose quota ZeroGPU spends


async def _read_body(request: Request) -> bytes:
    """Read a request's body, or answer 408 if it takes more than `BODY_SECONDS`."""
    try:
        return await asyncio.wait_for(request.body(), BODY_SECONDS)
    except TimeoutError:  # or a stalled upload would hold its place for ever
        raise HTTPException(408, "The body did not arrive in time; send it again.") from None


def _parse_json(data: bytes) -> Json:
    try:
        body = json.loads(data.decode("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"The body is not valid JSON in UTF-8 ({error}); mend it.") from None
    if not isinstance(body, dict):
        raise InputError("The body must be a JSON object; see /docs.")
    return body
