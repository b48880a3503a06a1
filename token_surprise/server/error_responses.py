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
STATUS_AND_CODE = {  # the first class that fits counts
    Busy: (429, "rate_limit_exceeded"),
    Unavailable: (503, "model_unavailable"),
    ModelFault: (503, "model_failed"),
    UnknownModel: (404, "model_not_found"),
    TooLong: (400, "context_length_exceeded"),
    OverLimit: (400, "limit_exceeded"),
    InputError: (400, None),
}
CODE_OF_STATUS = {401: "invalid_api_key", 413: "limit_exceeded"}
TYPE_OF_STATUS = {429: "rate_limit_error", 500: "server_error", 503: "server_error"}
MESSAGE_OF_STATUS = {
    404: "There is no such route; OpenAI's begin with /v1, and /docs lists them all.",
    405: "This route takes another method; see /docs.",
}


def status_and_body(error: Exception) -> tuple[int, dict[str, Any]]:
    """Return the HTTP status and the body for an error."""
    name = None  # of the parameter at fault
    if isinstance(error, InputError):
        error_class = next(cls for cls in STATUS_AND_CODE if isinstance(error, cls))
        status, code = STATUS_AND_CODE[error_class]
        message = str(error)
        name = error.name
    elif isinstance(error, HTTPException):
        status = error.status_code
        code = CODE_OF_STATUS.get(status)
        message = MESSAGE_OF_STATUS.get(status, error.detail)
    else:
        logger.error("A request failed.", exc_info=error)
        status, code = 500, None
        message = "The server failed; try again, or see its log."
    kind = TYPE_OF_STATUS.get(status, "invalid_request_error")
    return status, {"error": {"message": message, "type": kind, "param": name, "code": code}}


def error_response(error: Exception, path: str) -> Response:
    status, body = status_and_body(error)
    if path == "/invoke":  # as an Inference Endpoint answers
        body = {"error": body["error"]["message"]}
    headers = getattr(error, "headers", None)
    if status == 401:
        headers = {"WWW-Authenticate": "Bearer"}
    elif status == 429:
        headers = {"Retry-After": str(RETRY_SECONDS)}
    return Response(json.dumps(body), status, headers, "application/json")
