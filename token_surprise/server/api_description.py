"""What the OpenAPI description says beyond the bodies' own fields."""

from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel

from inference.results.scores import Scores
from token_surprise.server.openai.parameters import ChatBody, CompletionBody
from token_surprise.server.openai.responses import ResponseBody
from token_surprise.server.score_and_invoke import InvokeBody, ScoreBody

ABOUT: dict[str, Any] = {
    "title": "Token Surprise",
    "version": "1",
    "description": "What a language model expected, token by token. Null stands for a default.",
    "swagger_ui_parameters": {"defaultModelsExpandDepth": 0, "validatorUrl": None},
}
REFUSALS = {
    400: {"description": "The request is wrong, or past a limit."},
    401: {"description": "The key is missing or wrong."},
    404: {"description": "The operator does not offer that model."},
    413: {"description": "The body is too large."},
    429: {"description": "Too many requests are under way; see Retry-After."},
    503: {"description": "The model failed, or cannot be loaded or reached."},
}
STREAMED = {"description": "As OpenAI's: whole, or streamed.", "content": {"text/event-stream": {}}}
NESTED_SCHEMAS: dict[str, Any] = {}  # those that the bodies refer to; `_post` collects them


def describe_get_route(summary: str) -> dict[str, Any]:
    """Return FastAPI's keywords that describe a GET route."""
    return {"summary": summary, "responses": {status: REFUSALS[status] for status in (401, 404)}}


def _post(
    summary: str, body: type[BaseModel], example: object, success_response: object
) -> dict[str, Any]:
    """Return FastAPI's keywords that describe a POST route.

    FastAPI cannot see the body, because a route reads that itself once it has a place in the queue.
    """
    schema = body.model_json_schema(ref_template="#/components/schemas/{model}")
    # OpenAPI keeps nested schemas under "components". Collect them for `add_shared_parts` to add.
    NESTED_SCHEMAS.update(schema.pop("$defs", {}))
    content = {"application/json": {"schema": schema, "example": example}}
    extra = {"requestBody": {"required": True, "content": content}}
    responses = {200: success_response, **REFUSALS}
    return {"summary": summary, "openapi_extra": extra, "responses": responses}


POSTS = {
    "/v1/chat/completions": _post(
        "Reply to a conversation, as OpenAI does.",
        ChatBody,
        {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 8, "logprobs": True},
        STREAMED,
    ),
    "/v1/completions": _post(
        "Continue a prompt or score it, as OpenAI does.",
        CompletionBody,
        {"prompt": "Owls hunt at night.", "echo": True, "logprobs": 1, "max_tokens": 0},
        STREAMED,
    ),
    "/v1/responses": _post(
        "Reply to an input, as OpenAI's Responses API does. Nothing is stored.",
        ResponseBody,
        {"input": "Hi", "max_output_tokens": 8, "top_logprobs": 2},
        STREAMED,
    ),
    "/v1/score": _post(
        "Each token's and word's surprisal.",
        ScoreBody,
        {"text": "Owls hunt at night."},
        {"description": "The text's scores, or a list for a list.", "model": Scores | list[Scores]},
    ),
    "/invoke": _post(
        "What an Inference Endpoint answers. ?model= chooses the model.",
        InvokeBody,
        {"inputs": "Owls hunt at night.", "parameters": {"task": "surprise"}},
        {"description": "The task's reply."},
    ),
}


def add_shared_parts(api: FastAPI) -> None:
    """Add the bodies' nested schemas and the bearer key to the OpenAPI description.

    The routes cannot declare the key, because middleware checks it before they are reached.
    """
    description = api.openapi()  # FastAPI keeps this object, and serves it
    description["components"]["schemas"] |= NESTED_SCHEMAS
    description["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    description["security"] = [{"key": []}, {}]  # the empty entry makes the key optional
