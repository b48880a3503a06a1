"""Errors as OpenAI's clients expect them."""

import json
import logging
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response

from inference.errors import (
    Busy,
    InputError,
    ModelFault,
    OverLimit,
    TooLong,
    Unavailable,
    UnknownModel,
)

logger = logging.getLogger(__name__)

RETRY_SECONDS = 2
KINDS = {  # the first that fits
    Busy: (429, "rate_limit_exceeded"),
    Unavailable: (503, "model_unavailable"),
    ModelFault: (503, "model_failed"),
    UnknownModel: (404, "model_not_found"),
    TooLong: (400, "context_length_exceeded"),
    OverLimit: (400, "limit_exceeded"),
    InputError: (400, None),
}
CODES = {401: "invalid_api_key", 413: "limit_exceeded"}
TYPES = {429: "rate_limit_error", 500: "server_error", 503: "server_error"}
MESSAGES = {
    404: "There is no such route; OpenAI's begin with /v1, and /docs lists them all.",
    405: "This route takes another method; see /docs.",
}


def describe(error: Exception) -> tuple[int, dict[str, Any]]:
    """Give the HTTP status and the body for an error."""
    message, name = str(error), None
    if isinstance(error, InputError):
        status, code = next(each for kind, each in KINDS.items() if isinstance(error, kind))
        name = error.name
    elif isinstance(error, HTTPException):
        status, code = error.status_code, CODES.get(error.status_code)
        message = MESSAGES.get(status, error.detail)
    else:
        logger.error("A request failed.", exc_info=error)
        status, code, message = 500, None, "The server failed; try again, or see its log."
    kind = TYPES.get(status, "invalid_request_error")
    return status, {"error": {"message": message, "type": kind, "param": name, "code": code}}


def error_response(error: Exception, path: str) -> Response:
    status, body = describe(error)
    if path == "/invoke":  # as an Inference Endpoint answers
        body = {"error": body["error"]["message"]}
    headers = {
        401: {"WWW-Authenticate": "Bearer"},
        429: {"Retry-After": str(RETRY_SECONDS)},
    }.get(status, getattr(error, "headers", None))
    return Response(json.dumps(body), status, headers, "application/json")
