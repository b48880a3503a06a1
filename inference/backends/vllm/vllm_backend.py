"""Sends requests to a vLLM server concurrently, from one thread that lives while there are any."""

import asyncio
import threading
from contextlib import aclosing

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
from inference.backends.vllm.connection import BROKE_OFF, Connection, Json, explained_parsing_errors
from inference.backends.vllm.wire_format import PATH, Position
from inference.errors import Unavailable

MAX_REQUESTS = 256  # each holds a connection or two, and systems limit those
POLL_SECONDS = 0.01  # a `Cancel` cannot be awaited, so it is polled
MAX_IDLE_POLLS = 100  # so that one request after another reuses the connection

PositionQueue = asyncio.Queue[list[Position] | None]  # None marks the end of a stream


class VllmBackend:
    def __init__(self, info: BackendInfo, server: Connection, model: str, top_count: int) -> None:
        self.info = info
        self._server = server
        self._model = model  # the server's name for it
        self._top_count = top_count  # how many of the likeliest tokens the server lists
        self._lock = threading.Lock()
        self._submitted: list[PendingRequest] = []
        self._running: dict[PendingRequest, asyncio.Task[None]] = {}
        self._thread: threading.Thread | None = None
        self._tokens_prefilled = 0
        self._tokens_decoded = 0

    def submit(self, request: Request, cancel: Cancel) -> Stream:
        pending = PendingRequest(request, cancel)
        if pending.cancelled:
            return Stream(pending)
        with self._lock:
            self._submitted.append(pending)
            if self._thread is None or not self._thread.is_alive():  # it is dead after a fork
                self._thread = threading.Thread(
                    target=asyncio.run, args=[self._dispatch()], name="vllm", daemon=True
                )
                self._thread.start()
        return Stream(pending)

    def stop(self) -> None:
        """Do nothing, because the weights are in another process."""

    def activity(self) -> Activity:
        under_way = len(self._submitted) + len(self._running)
        return Activity(under_way, self._tokens_prefilled, self._tokens_decoded)

    async def _dispatch(self) -> None:
        """Start a task for each new request, and cancel stopped ones. Return when long idle."""
        async with self._server.connect() as client:
            idle_polls = 0
            slots = asyncio.Semaphore(MAX_REQUESTS)
            while True:
                with self._lock:
                    for pending in self._submitted:
                        self._running[pending] = asyncio.create_task(
                            self._serve(client, slots, pending)
                        )
                    self._submitted.clear()
                    idle_polls = 0 if self._running else idle_polls + 1
                    if idle_polls > MAX_IDLE_POLLS:
                        self._thread = None
                        return
                await asyncio.sleep(POLL_SECONDS)
                for pending, task in list(self._running.items()):
                    if task.done():
                        del self._running[pending]
                        pending.outbox.put(None)  # a cancelled `_serve` puts none itself
                    elif pending.cancelled and not task.cancelling():
                        task.cancel()  # vLLM drops a request whose connection closes

    async def _serve(
        self, client: httpx.AsyncClient, slots: asyncio.Semaphore, pending: PendingRequest
    ) -> None:
        """Run a request once the semaphore allows. Put any error, and then None, in its outbox."""
        try:
            async with slots:
                with explained_parsing_errors():
                    await self._run_request(client, pending)
        except Exception as error:
            pending.outbox.put(error)
        pending.outbox.put(None)

    async def _run_request(self, client: httpx.AsyncClient, pending: PendingRequest) -> None:
        """Deliver the stats of the prompt's tokens, if any are wanted, and then of the new ones."""
        request = pending.request
        sampling = request.sampling
        top_count = max(self._top_count, sampling.alternatives)
        body = wire_format.completion_body(
            request, self._model, top_count, pending.cancel.cache_salt
        )
        ids = list(request.ids)  # grows by each new token

        self._tokens_prefilled += len(ids)
        wants_prompt_stats = request.first < len(ids)
        if wants_prompt_stats:  # vLLM cannot stream prompt logprobs, so they need their own request
            scoring_body = {**body, "max_tokens": 1, "prompt_logprobs": top_count}
            response = await self._server.ask(client, PATH, scoring_body)
            self._deliver(pending, wire_format.prompt_positions(ids, request.first, response))
            if sampling.max_new_tokens == 1:  # that response has the one new token too
                positions = wire_format.sampled_positions(response)
                await self._deliver_sampled(client, pending, positions, ids)
                return

        await self._stream_reply(client, pending, body, ids)
        new_ids = ids[len(request.ids) :]
        has_end_token = bool(new_ids) and new_ids[-1] in request.end_ids
        if len(new_ids) < sampling.max_new_tokens and not has_end_token:
            raise Unavailable(BROKE_OFF)

    async def _stream_reply(
        self, client: httpx.AsyncClient, pending: PendingRequest, body: Json, ids: list[int]
    ) -> None:
        """Deliver a reply's tokens as the server streams them, and append them to `ids`."""
        # `_deliver_sampled` may send a separate request for the tokens' ranks. Meanwhile a second
        # task queues the streamed tokens, so that the next such request covers them all.
        received: PositionQueue = asyncio.Queue()
        receiving = asyncio.create_task(self._receive_stream(client, body, received))
        try:
            has_ended = False
            while not has_ended:
                positions, has_ended = await _take_all(received)
                await self._deliver_sampled(client, pending, positions, ids)
            await receiving  # raises the stream's error, if it had one
        finally:
            receiving.cancel()
            await asyncio.gather(receiving, return_exceptions=True)

    async def _deliver_sampled(
        self,
        client: httpx.AsyncClient,
        pending: PendingRequest,
        positions: list[Position],
        ids: list[int],
    ) -> None:
        """Append new tokens to `ids`, and deliver their stats, with ranks if those are wanted."""
        ids.extend(position.id for position in positions)
        wants_ranks = pending.request.sampling.true_ranks
        # The rank of a token in the server's top list follows from that list.
        if wants_ranks and not all(position.is_in_top for position in positions):
            positions = await self._with_ranks(client, positions, ids, pending.cancel.cache_salt)
        self._deliver(pending, positions)

    def _deliver(self, pending: PendingRequest, positions: list[Position]) -> None:
        """Put the positions' stats in the caller's outbox, and count a reply's new tokens."""
        request = pending.request
        if positions:
            pending.outbox.put(wire_format.to_token_stats(positions, request.sampling))
        if request.is_reply:
            self._tokens_decoded += sum(position.is_sampled for position in positions)

    async def _with_ranks(
        self, client: httpx.AsyncClient, positions: list[Position], ids: list[int], salt: str | None
    ) -> list[Position]:
        """Fill in the ranks of sampled `positions`, which are the last of `ids`.

        A stream has no ranks, so the tokens are scored again as part of a prompt.
        """
        first_sampled = len(ids) - len(positions)
        request = Request.to_score(tuple(ids), first=first_sampled, alternatives=0)
        body = wire_format.completion_body(request, self._model, top_count=0, salt=salt)
        # 0 asks for each prompt token's log-probability and rank, with no alternatives.
        response = await self._server.ask(client, PATH, {**body, "prompt_logprobs": 0})
        rescored = wire_format.prompt_positions(ids, first_sampled, response)
        return [
            position._replace(rank=scored.rank)
            for position, scored in zip(positions, rescored, strict=True)
        ]

    async def _receive_stream(
        self, client: httpx.AsyncClient, body: Json, received: PositionQueue
    ) -> None:
        """Put the positions of each streamed event in `received`, and None after the last."""
        try:
            async with aclosing(self._server.stream(client, PATH, body)) as events:
                async for event in events:
                    received.put_nowait(wire_format.sampled_positions(event))
        finally:
            received.put_nowait(None)


async def _take_all(received: PositionQueue) -> tuple[list[Position], bool]:
    """Wait for an event, and return all the queued positions and whether the stream has ended."""
    events = [await received.get()]
    while not received.empty():
        events.append(received.get_nowait())
    positions = []
    for event in events:
        if event is not None:
            positions += event
    return positions, events[-1] is None
