"""Requests go out together from one thread, which lives while there are any."""

import asyncio
import threading
from contextlib import aclosing
from typing import Any

import httpx

from inference.backends.protocol import (
    Activity,
    BackendInfo,
    Cancel,
    PendingRequest,
    Request,
    Stream,
)
from inference.backends.vllm import wire_format
from inference.backends.vllm.connection import BROKE_OFF, Connection, expecting_vllm
from inference.backends.vllm.wire_format import PATH, Position
from inference.errors import Unavailable

MOST_REQUESTS = 256  # each holds a connection or two, and systems limit those
POLL_SECONDS = 0.01  # a `Cancel` can only be looked at
LINGER_POLLS = 100  # so that one request after another reuses the connection


class VllmBackend:
    def __init__(self, info: BackendInfo, server: Connection, model: str, top_count: int) -> None:
        self.info = info
        self._server, self._model, self._top_count = server, model, top_count
        self._lock = threading.Lock()
        self._new: list[PendingRequest] = []
        self._running: dict[PendingRequest, asyncio.Task[None]] = {}
        self._thread: threading.Thread | None = None
        self._tokens_read = self._tokens_written = 0

    def submit(self, request: Request, cancel: Cancel) -> Stream:
        order = PendingRequest(request, cancel)
        if order.cancelled:
            return Stream(order)
        with self._lock:
            self._new.append(order)
            if not (self._thread and self._thread.is_alive()):  # as after a fork
                self._thread = threading.Thread(
                    target=asyncio.run, args=[self._dispatch()], name="vllm", daemon=True
                )
                self._thread.start()
        return Stream(order)

    def stop(self) -> None:
        """The weights are in another process."""

    def activity(self) -> Activity:
        under_way = len(self._new) + len(self._running)
        return Activity(under_way, self._tokens_read, self._tokens_written)

    async def _dispatch(self) -> None:
        async with self._server.connect() as client:
            idle_polls, places = 0, asyncio.Semaphore(MOST_REQUESTS)
            while True:
                with self._lock:
                    for order in self._new:
                        self._running[order] = asyncio.create_task(
                            self._serve(client, places, order)
                        )
                    self._new.clear()
                    idle_polls = 0 if self._running else idle_polls + 1
                    if idle_polls > LINGER_POLLS:
                        self._thread = None
                        return
                await asyncio.sleep(POLL_SECONDS)
                for order, task in list(self._running.items()):
                    if task.done():
                        del self._running[order]
                        order.outbox.put(None)
                    elif order.cancelled and not task.cancelling():
                        task.cancel()  # vLLM drops a request whose connection closes

    async def _serve(
        self, client: httpx.AsyncClient, places: asyncio.Semaphore, order: PendingRequest
    ) -> None:
        try:
            async with places:
                with expecting_vllm():
                    await self._read_and_write(client, order)
        except Exception as error:
            order.outbox.put(error)
        order.outbox.put(None)

    async def _read_and_write(self, client: httpx.AsyncClient, order: PendingRequest) -> None:
        request, sampling = order.request, order.request.sampling
        top_count = max(self._top_count, sampling.alternatives)
        salt = order.cancel.cache_salt
        body = wire_format.completion(request, self._model, top_count, salt)
        ids = list(request.ids)

        def deliver(positions: list[Position]) -> None:
            if positions:
                order.outbox.put(wire_format.to_token_stats(positions, sampling))
            if request.is_reply:
                self._tokens_written += sum(each.is_sampled for each in positions)

        async def ranked(positions: list[Position]) -> list[Position]:
            """A stream has no ranks, so a token beyond the top is scored as part of a prompt."""
            ids.extend(each.id for each in positions)
            if not sampling.true_ranks or all(each.is_in_top for each in positions):
                return positions
            asked = wire_format.completion(Request.to_score(tuple(ids), 1, 0), self._model, 0, salt)
            reply = await self._server.ask(client, PATH, {**asked, "prompt_logprobs": 0})
            scored = wire_format.given_positions(ids, len(ids) - len(positions), reply)
            return [a._replace(rank=b.rank) for a, b in zip(positions, scored, strict=True)]

        self._tokens_read += len(ids)
        if request.first < len(ids):  # a prompt's numbers cannot be streamed
            whole = {**body, "max_tokens": 1, "prompt_logprobs": top_count}
            reply = await self._server.ask(client, PATH, whole)
            deliver(wire_format.given_positions(ids, request.first, reply))
            if sampling.max_new_tokens == 1:
                deliver(await ranked(wire_format.sampled_positions(reply)))
                return

        # The stream is read meanwhile, so that one question can settle many ranks.
        arrived: asyncio.Queue[list[Position] | None] = asyncio.Queue()
        listening = asyncio.create_task(self._listen(client, body, arrived))
        try:
            while True:
                batches = [await arrived.get()]
                batches += [arrived.get_nowait() for _ in range(arrived.qsize())]
                deliver(await ranked([each for batch in batches for each in batch or ()]))
                if batches[-1] is None:
                    break
            await listening
        finally:
            listening.cancel()
            await asyncio.gather(listening, return_exceptions=True)
        written = ids[len(request.ids) :]
        if len(written) < sampling.max_new_tokens and request.end_ids.isdisjoint(written[-1:]):
            raise Unavailable(BROKE_OFF)

    async def _listen(
        self, client: httpx.AsyncClient, body: Any, arrived: asyncio.Queue[list[Position] | None]
    ) -> None:
        try:
            async with aclosing(self._server.stream(client, PATH, body)) as events:
                async for event in events:
                    arrived.put_nowait(wire_format.sampled_positions(event))
        finally:
            arrived.put_nowait(None)
