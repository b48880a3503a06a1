"""Refuses a body that is too large before it is read, and one too deep before it is parsed."""

import numpy as np
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from inference.errors import OverLimit
from inference.limits import Limits

PAGE_ALLOWANCE = 1.5  # the page sends files as base64, beside its settings
PAGE_NESTING = 8  # the levels that Gradio wraps around a widget's request
ALL_BUT_BRACKETS_AND_QUOTES = bytes(set(range(256)) - set(b'[]{}"'))


def depth_of(json: bytes) -> int:
    """Return how deeply a JSON text's lists and objects are nested, without parsing it."""
    without_escapes = json.replace(b"\\\\", b"").replace(b'\\"', b"")
    signs = np.frombuffer(without_escapes.translate(None, ALL_BUT_BRACKETS_AND_QUOTES), np.uint8)
    is_quote = signs == ord('"')
    is_in_string = np.logical_xor.accumulate(is_quote)  # after an odd number of quotes
    brackets = signs[~(is_in_string | is_quote)]
    is_opening = (brackets == ord("[")) | (brackets == ord("{"))
    depth_changes = np.where(is_opening, np.int8(1), np.int8(-1))
    return int(depth_changes.cumsum(dtype=np.int32).max(initial=0))


class BodyLimits:
    """Middleware that checks a body's size as it arrives, and its nesting once it is whole."""

    def __init__(self, app: ASGIApp, limits: Limits) -> None:
        self._app = app
        self._limits = limits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        is_page = scope["path"].startswith("/gradio_api/")
        # The page's requests get looser limits, because it sends files as base64, which is larger,
        # and Gradio wraps each request in further levels of JSON.
        size_allowance = PAGE_ALLOWANCE if is_page else 1
        uncounted_levels = PAGE_NESTING if is_page else 0
        body = bytearray()

        def check_size(byte_count: int) -> None:
            megabytes = byte_count / (1e6 * size_allowance)
            self._limits.check("upload_mb", megabytes, "The request has")

        async def receive_within_limits() -> Message:
            try:
                check_size(int(headers.get("Content-Length", 0)))
                message = await receive()
                body.extend(message.get("body", b""))
                check_size(len(body))
                # Check the nesting once the body is whole. /login takes a form, which is not JSON.
                if not message.get("more_body") and scope["path"] != "/login":
                    if depth_of(bytes(body)) - uncounted_levels > self._limits.deepest:
                        raise self._limits.nesting_error()
                    body.clear()
            except OverLimit as error:  # Gradio's routes would turn any other error into their own
                raise HTTPException(413 if error.name == "upload_mb" else 400, str(error)) from None
            return message

        return await self._app(scope, receive_within_limits, send)
