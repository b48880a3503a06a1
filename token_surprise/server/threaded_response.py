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
from token_surprise.server.error_responses import error_response, status_and_body

HUNG_UP = 499  # only the metrics see it
# The thread hands over a text, an error, or None if nothing more will come.
Item = str | Exception | None


class ThreadedResponse(Response):
    """Sends `parts` as server-sent events, or the one part as JSON.

    The status waits for the first part, so that an early error is not sent as a success.
    """

    def __init__(self, parts: Iterable[Any], cancel: Cancel, is_stream: bool) -> None:
        self._parts = parts
        self._cancel = cancel
        self._is_stream = is_stream
        self.background = None  # FastAPI reads it, and `Response.__init__` is not called

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        queue: asyncio.Queue[Item] = asyncio.Queue()

        async def watch_for_disconnect() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            self._cancel.set()
            queue.put_nowait(None)

        watcher = asyncio.create_task(watch_for_disconnect())
        loop = asyncio.get_running_loop()
        threading.Thread(
            target=copy_context().run, args=[self._produce, loop, queue], daemon=True
        ).start()
        try:
            first = await queue.get()
            if first is None:  # the client hung up before the first part
                await Response(status_code=HUNG_UP)(scope, receive, send)
            elif isinstance(first, Exception):
                await error_response(first, scope["path"])(scope, receive, send)
            elif self._is_stream:
                await self._stream(first, queue, send)
            else:
                await Response(first, media_type="application/json")(scope, receive, send)
        finally:
            self._cancel.set()
            watcher.cancel()

    def _produce(self, loop: asyncio.AbstractEventLoop, queue: asyncio.Queue[Item]) -> None:
        """Compute the items in this thread, and put them in the event loop's queue."""
        for item in self._items():
            with suppress(RuntimeError):  # the server has shut down
                loop.call_soon_threadsafe(queue.put_nowait, item)

    def _items(self) -> Iterator[Item]:
        """Yield a stream's events and then None, or else the one JSON text.

        If anything fails, the exception is the last item.
        """
        texts = map(_event if self._is_stream else _json, self._parts)
        last_item: Item
        try:
            if self._is_stream:
                yield from texts
                last_item = None
            else:
                (last_item,) = texts
        except Exception as error:
            last_item = error
        # Cancelling frees this request's place in the server's queue. Do so before the last item is
        # sent, or the client's next request could be refused.
        self._cancel.set()
        yield last_item

    async def _stream(self, first: str, queue: asyncio.Queue[Item], send: Send) -> None:
        """Send the queue's items as server-sent events, and end with [DONE] or an error event."""

        async def send_event(event: str, more: bool = True) -> None:
            await send({"type": "http.response.body", "body": event.encode(), "more_body": more})

        headers = [
            (b"content-type", b"text/event-stream; charset=utf-8"),
            (b"cache-control", b"no-cache"),
            (b"x-accel-buffering", b"no"),
        ]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        item: Item = first
        events_sent = 0
        while isinstance(item, str):
            await send_event(item)
            events_sent += 1
            item = await queue.get()
        if item is None:
            await send_event("data: [DONE]\n\n", more=False)
            return
        _, error_body = status_and_body(item)
        is_responses_api = first.startswith("event:")  # only `/v1/responses` names its events
        if is_responses_api:
            # Its error event has the error's fields at the top level, and is named by "type".
            error_body |= error_body["error"]
            error_body |= {"type": "error", "sequence_number": events_sent}
        await send_event(_event(error_body), more=False)


def _json(part: object) -> str:
    return json.dumps(part, allow_nan=False)


def _event(part: dict[str, Any]) -> str:
    """Format a server-sent event. Those of `/v1/responses` have a type, which is their name."""
    name = f"event: {part['type']}\n" if "type" in part else ""
    return f"{name}data: {_json(part)}\n\n"
