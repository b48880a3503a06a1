"""Refuses a body that is too large before it is read, and one too deep before it is parsed."""

from json import detect_encoding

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
    encoding = detect_encoding(json)  # as `json.loads` does, which also reads UTF-16 and UTF-32
    if encoding != "utf-8":
        json = json.decode(encoding, errors="replace").encode()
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
        if scope["type"] == "http":
            receive = _BodyReceiver(scope, receive, self._limits).receive_within_limits
        await self._app(scope, receive, send)


class _BodyReceiver:
    """Receives one request's body, part by part, and checks it against the limits."""

    def __init__(self, scope: Scope, receive: Receive, limits: Limits) -> None:
        self._scope = scope
        self._receive = receive
        self._limits = limits
        self._headers = Headers(scope=scope)
        self._is_from_page = scope["path"].startswith("/gradio_api/")
        self._body = bytearray()

    async def receive_within_limits(self) -> Message:
        """Receive the body's next part, and refuse a body that is too large or too deep."""
        try:
            self._check_size(int(self._headers.get("Content-Length", 0)))
            message = await self._receive()
            self._body.extend(message.get("body", b""))
            self._check_size(len(self._body))
            is_whole = not message.get("more_body")
            is_json = self._scope["path"] != "/login"  # that route takes a form
            if is_whole and is_json:
                self._check_nesting()
                self._body.clear()
        except OverLimit as error:  # Gradio's routes would turn any other error into their own
            is_too_large = error.name == "upload_mb"
            raise HTTPException(413 if is_too_large else 400, str(error)) from None
        return message

    def _check_size(self, byte_count: int) -> None:
        """Refuse a body that is too large. The page may send more, because its files are base64."""
        allowance = PAGE_ALLOWANCE if self._is_from_page else 1
        megabytes = byte_count / (1e6 * allowance)
        self._limits.check("upload_mb", megabytes, "The request has")

    def _check_nesting(self) -> None:
        """Refuse JSON that is nested too deeply, not counting the levels that Gradio adds."""
        gradio_wrapper_levels = PAGE_NESTING if self._is_from_page else 0
        depth = depth_of(bytes(self._body)) - gradio_wrapper_levels
        if depth > self._limits.deepest:
            raise self._limits.nesting_error()
