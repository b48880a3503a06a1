"""The OpenAPI description, made from the settings' declarations."""

import math
from typing import Any

from fastapi import FastAPI

from inference.results.records import Scores
from inference.settings import Sampling, ScoreOptions, Settings, Spec
from inference.text.chat import ROLES
from token_surprise.hosting.endpoint import TASKS
from token_surprise.server.openai import parameters

Schema = dict[str, Any]

ABOUT: dict[str, Any] = {
    "title": "Token Surprise",
    "version": "1",
    "description": "What a language model expected, token by token. Null stands for a default.",
    "swagger_ui_parameters": {"defaultModelsExpandDepth": 0, "validatorUrl": None},
}
TYPES = {int: "integer", float: "number", bool: "boolean", str: "string"}
TEXT = {"type": "string"}
REFUSALS = {
    400: "The request is wrong, or past a limit.",
    401: "The key is missing or wrong.",
    404: "The operator does not offer that model.",
    413: "The body is too large.",
    429: "Too many requests are under way; see Retry-After.",
    503: "The model failed, or cannot be loaded or reached.",
}


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _object(properties: Schema, *required: str) -> Schema:
    return {"type": "object", "properties": properties, "required": list(required)}


def _of_spec(spec: Spec) -> Schema:
    kind = {"type": TYPES[spec.kind]} if spec.kind in TYPES else {"anyOf": [TEXT, _list(TEXT)]}
    bounds = {"minimum": spec.minimum, "maximum": spec.maximum}
    default = {} if spec.default in (None, ()) else {"default": spec.default}
    finite = {name: bound for name, bound in bounds.items() if math.isfinite(bound)}
    return {**kind, **finite, **default, "description": spec.help}


def _of_settings(settings: type[Settings]) -> Schema:
    return {name: _of_spec(spec) for name, spec in settings.specs().items()}


IDS = _list({"type": "integer", "minimum": 0})
TEXTS = {"anyOf": [TEXT, IDS, _list(TEXT), _list(IDS)], "description": "Text or token ids."}
MESSAGES = _list(_object({"role": {"enum": list(ROLES)}, "content": TEXT}, "role", "content"))
MODEL = {"model": {**TEXT, "description": "One of /v1/models. Default: the first."}}
SAMPLING = {
    name: {**_of_spec(Sampling.specs()[name]), **({} if value is None else {"default": value})}
    for name, value in parameters.SAMPLING.items()
} | {"stream_options": _object({"include_usage": {"type": "boolean"}})}


def get(summary: str) -> dict[str, Any]:
    refusals = {status: {"description": REFUSALS[status]} for status in (401, 404)}
    return {"summary": summary, "responses": refusals}


def _post(summary: str, body: Schema, example: Any, reply: Schema) -> dict[str, Any]:
    content = {"application/json": {"schema": body, "example": example}}
    return {
        "summary": summary,
        "openapi_extra": {"requestBody": {"required": True, "content": content}},
        "responses": {200: reply, **{s: {"description": why} for s, why in REFUSALS.items()}},
    }


COMPLETION = {
    "description": "As OpenAI's: whole, or streamed.",
    "content": {"text/event-stream": {}},
}
POSTS = {
    "/v1/chat/completions": _post(
        "Reply to a conversation, as OpenAI does.",
        _object(
            {"messages": MESSAGES, **MODEL, **_of_settings(parameters.ChatOptions), **SAMPLING},
            "messages",
        ),
        {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 8, "logprobs": True},
        COMPLETION,
    ),
    "/v1/completions": _post(
        "Continue a prompt or score it, as OpenAI does.",
        _object(
            {"prompt": TEXTS, **MODEL, **_of_settings(parameters.CompletionOptions), **SAMPLING},
            "prompt",
        ),
        {"prompt": "Owls hunt at night.", "echo": True, "logprobs": 1, "max_tokens": 0},
        COMPLETION,
    ),
    "/v1/score": _post(
        "Each token's and word's surprisal.",
        _object(
            {"text": TEXTS, "context": {"anyOf": [TEXT, MESSAGES]}, **MODEL}
            | _of_settings(ScoreOptions),
            "text",
        ),
        {"text": "Owls hunt at night."},
        {"description": "The text's scores, or a list for a list.", "model": Scores | list[Scores]},
    ),
    "/invoke": _post(
        "What an Inference Endpoint answers. ?model= chooses the model.",
        _object(
            {
                "inputs": {"anyOf": [TEXT, _list(TEXT), MESSAGES]},
                "parameters": _object({"task": {"enum": list(TASKS)}, **_of_settings(Sampling)}),
            },
            "inputs",
        ),
        {"inputs": "Owls hunt at night.", "parameters": {"task": "surprise"}},
        {"description": "The task's reply."},
    ),
}


def complete(api: FastAPI) -> None:
    """Add what routes cannot declare: the key, which is checked before they are reached."""
    described = api.openapi()  # FastAPI keeps this object, and serves it
    described["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    described["security"] = [{"key": []}, {}]
