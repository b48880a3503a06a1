"""A response that is made in a thread of its own, and stops when its client hangs up."""

import asyncio
import json
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from contextvars import copy_context
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from inference.backends.protocol import Cancel
from token_surprise.server.refusals import describe, error_response

HUNG_UP = 499  # only the metrics see it


class Answer(Response):
    """The status waits for the first part, so that an early error is not sent as a success."""

    def __init__(self, parts: Iterable[Any], cancel: Cancel, is_stream: bool) -> None:
        self._parts, self._cancel, self._is_stream = parts, cancel, is_stream
        self.background = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        made: asyncio.Queue[str | Exception | None] = asyncio.Queue()

        async def watch() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            self._cancel.set()
            made.put_nowait(None)

        watching = asyncio.create_task(watch())
        loop = asyncio.get_running_loop()
        threading.Thread(
            target=copy_context().run, args=[self._make, loop, made], daemon=True
        ).start()
        try:
            first = await made.get()
            if first is None:
                await Response(status_code=HUNG_UP)(scope, receive, send)
            elif isinstance(first, Exception):
                await error_response(first, scope["path"])(scope, receive, send)
            elif self._is_stream:
                await self._stream(first, made, send)
            else:
                await Response(first, media_type="application/json")(scope, receive, send)
        finally:
            self._cancel.set()
            watching.cancel()

    def _make(self, loop: asyncio.AbstractEventLoop, made: asyncio.Queue[Any]) -> None:
        for text in self._texts():
            with suppress(RuntimeError):  # the server has shut down
                loop.call_soon_threadsafe(made.put_nowait, text)

    def _texts(self) -> Iterator[str | Exception | None]:
        texts = map(_event if self._is_stream else _json, self._parts)
        last: str | Exception | None = None
        try:
            if self._is_stream:
                yield from texts
            else:
                (last,) = texts
        except Exception as error:
            last = error
        self._cancel.set()  # the place is free before the client can ask again, however it reads
        yield last

    async def _stream(self, first: str, made: asyncio.Queue[Any], send: Send) -> None:
        async def send_event(event: str, more: bool = True) -> None:
            await send({"type": "http.response.body", "body": event.encode(), "more_body": more})

        headers = [
            (b"content-type", b"text/event-stream; charset=utf-8"),
            (b"cache-control", b"no-cache"),
            (b"x-accel-buffering", b"no"),
        ]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        part: Any = first
        count = 0
        while isinstance(part, str):
            await send_event(part)
            part, count = await made.get(), count + 1
        last = "data: [DONE]\n\n"
        if part is not None:
            _, failure = describe(part)
            named = {**failure["error"], "type": "error", "sequence_number": count}
            last = _event(failure | named if first.startswith("event:") else failure)
        await send_event(last, more=False)


def _json(part: Any) -> str:
    return json.dumps(part, allow_nan=False)


def _event(part: dict[str, Any]) -> str:
    """The events of `/v1/responses` have a type, which is also their name."""
    name = f"event: {part['type']}\n" if "type" in part else ""
    return f"{name}data: {_json(part)}\n\n"
