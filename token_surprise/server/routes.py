"""The HTTP API's routes."""

import asyncio
import json
import time
from collections.abc import Callable, Iterator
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
from inference.analysis import finish, parts_of
from inference.errors import InputError
from inference.serving.run import Run
from token_surprise.hosting.endpoint import HandlerOptions, read_request
from token_surprise.server import schema, tasks
from token_surprise.server.fields import split_batch
from token_surprise.server.metrics import Metrics
from token_surprise.server.openai import deltas, events, replies
from token_surprise.server.openai.parameters import ChatBody, CompletionBody, OpenAiBody
from token_surprise.server.openai.responses import ResponseBody
from token_surprise.server.refusals import error_response
from token_surprise.server.threaded_response import HUNG_UP, Answer

PATHS = ("/v1{rest:path}", "/invoke", "/health", "/metrics", "/openapi.json", "/docs{rest:path}")
PATHS_WITHOUT_V1 = ("/chat/completions", "/completions", "/responses", "/models")  # a common slip
BODY_SECONDS = 120
NAME_A_USER = ("user", "safety_identifier", "prompt_cache_key")  # as a gateway does for its own
Json = dict[str, Any]


def build_api(page: Page, metrics: Metrics, handler: HandlerOptions) -> FastAPI:
    service = page.service
    limits, started = service.limits, int(time.time())
    api = FastAPIOffline(redoc_url=None, static_url="/docs/static", **schema.ABOUT)

    async def refuse(request: Request, error: Exception) -> Response:
        return error_response(error, request.scope["path"])

    for kind in (InputError, HTTPException, Exception):
        api.add_exception_handler(kind, refuse)

    def post(path: str) -> Callable[[Callable[[Request, Json, Run], Answer]], None]:
        """The request takes its place in the queue before its body is read."""

        def add(start: Callable[[Request, Json, Run], Answer]) -> None:
            def begin(request: Request, data: bytes, run: Run) -> Answer:
                sent = _parse(data)
                run.identify(request.headers.get("Authorization"), *map(sent.get, NAME_A_USER))
                return start(request, sent, run)

            async def route(request: Request) -> Response:
                # ZeroGPU looks here for the server's sockets, which a forked worker must close, and
                # for the caller, whose quota it spends.
                LocalContext.blocks.set(page)
                LocalContext.request.set(gr.Request(request))
                run = Run(service, request.client.host if request.client else "")
                try:
                    return await run_in_threadpool(begin, request, await _read(request), run)
                except BaseException as error:
                    run.cancel.set()
                    if isinstance(error, ClientDisconnect):
                        return Response(status_code=HUNG_UP)
                    raise

            api.post(path, name=start.__name__, **schema.POSTS[path])(route)

        return add

    def complete(body: OpenAiBody, run: Run, write: Any) -> Answer:
        name = service.model_name(body.model)
        shape = replies.streamed if body.stream else replies.whole
        deltas = parts_of(run.perform(write, name, body))
        return Answer(shape(name, body, deltas), run.cancel, body.stream)

    @post("/v1/chat/completions")
    def chat_completion(request: Request, sent: Json, run: Run) -> Answer:
        return complete(ChatBody.read(sent, limits), run, deltas.write_chat)

    @post("/v1/completions")
    def completion(request: Request, sent: Json, run: Run) -> Answer:
        return complete(CompletionBody.read(sent, limits), run, deltas.write_completion)

    @post("/v1/responses")
    def response(request: Request, sent: Json, run: Run) -> Answer:
        body = ResponseBody.read(sent, limits)
        name, shape = (
            service.model_name(body.model),
            events.streamed if body.stream else events.whole,
        )
        written = parts_of(run.perform(deltas.write_chat, name, body.as_chat(limits)))
        return Answer(shape(name, body, written), run.cancel, body.stream)

    @post("/v1/score")
    def score(request: Request, sent: Json, run: Run) -> Answer:
        body = tasks.ScoreBody.read(sent, limits)
        (texts, is_batch), name = split_batch(body.text), service.model_name(body.model)
        in_context = [(text, body.context) for text in texts]

        def reply() -> Iterator[Any]:
            scores = finish(run.perform(tasks.score_texts, name, in_context, body.options))
            yield [each.to_dict() for each in scores] if is_batch else scores[0].to_dict()

        return Answer(reply(), run.cancel, is_stream=False)

    @post("/invoke")
    def invoke(request: Request, body: Json, run: Run) -> Answer:
        query = dict(request.query_params)
        name = service.model_name(query.pop("model", None))
        if query and "parameters" not in body:  # as on an Inference Endpoint
            body["parameters"] = query
        answering = run.perform(tasks.invoke, name, read_request(body, handler, limits))
        return Answer(map(finish, [answering]), run.cancel, is_stream=False)

    def card(name: str) -> Json:
        return {"id": name, "object": "model", "created": started, "owned_by": "token-surprise"}

    @api.get("/v1/models", **schema.get("The operator's models."))
    async def models() -> Json:
        return {"object": "list", "data": [card(name) for name in service.pool.names]}

    @api.get("/v1/models/{name:path}", **schema.get("One of the operator's models."))
    async def model(name: str) -> Json:
        return card(service.model_name(name))

    @api.get("/health", **schema.get("Whether the server answers. It needs no key."))
    async def health() -> Json:
        return {"status": "ok"}

    @api.get("/metrics", response_class=Response, **schema.get("For Prometheus."))
    def prometheus() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    schema.complete(api)
    return api


async def _read(request: Request) -> bytes:
    try:
        return await asyncio.wait_for(request.body(), BODY_SECONDS)
    except TimeoutError:  # or a stalled upload would hold its place for ever
        raise HTTPException(408, "The body did not arrive in time; send it again.") from None


def _parse(data: bytes) -> Json:
    try:
        body = json.loads(data.decode("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"The body is not valid JSON in UTF-8 ({error}); mend it.") from None
    if not isinstance(body, dict):
        raise InputError("The body must be a JSON object; see /docs.")
    return body
