"""The HTTP client of a vLLM server: its key, retries, and a message for each way it can fail."""

import asyncio
import json
import os
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from typing import Any

import httpx

from inference.errors import InputError, Unavailable
from inference.settings import VARIABLE_PREFIX

KEY_VARIABLES = (f"{VARIABLE_PREFIX}VLLM_KEY", "VLLM_API_KEY")
CONNECT_SECONDS = 5
RETRY_SECONDS = (0.5, 1.0, 2.0)  # the pause before each retry
MAX_RETRY_SECONDS = 10  # whatever the server asks for
MAX_REASON_LENGTH = 300  # of the server's own words in a message
NOT_VLLM = "The server at `vllm_url` does not answer as vLLM does; check the address."
BROKE_OFF = "The vLLM server broke off its answer; try again."
# What is raised when a response lacks the structure that it should have.
PARSING_ERRORS = (ValueError, LookupError, TypeError, AttributeError)

Json = Any  # a parsed body


class Connection:
    """Sends HTTP requests to one vLLM server.

    Its error messages reach visitors, so they hold neither the key nor the address.
    """

    def __init__(self, url: str, timeout: float) -> None:
        self._url = _checked_url(url)
        self._timeout = timeout
        self._key = _read_key()

    def connect(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(
            base_url=self._url,
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=httpx.Timeout(self._timeout, connect=CONNECT_SECONDS),
            # The server's own queue decides what runs when.
            limits=httpx.Limits(max_connections=None),
        )

    async def ask(self, client: httpx.AsyncClient, path: str, body: Json = None) -> Json:
        """Return the JSON that the server responds with. Without a `body`, the request is a GET."""
        async with self._response(client, path, body) as response:
            return json.loads(await response.aread())

    async def stream(
        self, client: httpx.AsyncClient, path: str, body: Json
    ) -> AsyncGenerator[Json, None]:
        """Yield the JSON of each server-sent event of a streamed response."""
        async with self._response(client, path, {**body, "stream": True}) as response:
            # Not `aiter_lines`, which also cuts at the line separators inside a token's text.
            unfinished = b""
            async for chunk in response.aiter_bytes():
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                for line in lines:
                    if not line.startswith(b"data:"):
                        continue
                    data = line.removeprefix(b"data:").strip()
                    if data == b"[DONE]":
                        return
                    event = json.loads(data)
                    if "error" in event:
                        reason = self._reason(data)
                        raise Unavailable(f"The vLLM server failed midway ({reason}); try again.")
                    yield event
        raise Unavailable(BROKE_OFF)  # the response ended without [DONE]

    @asynccontextmanager
    async def _response(
        self, client: httpx.AsyncClient, path: str, body: Json
    ) -> AsyncIterator[httpx.Response]:
        """Send a request with retries, and yield the successful response, still unread."""
        request = client.build_request("GET" if body is None else "POST", path, json=body)
        with self._explained_failures():
            response = await self._send_with_retries(client, request)
            async with aclosing(response):
                yield response

    async def _send_with_retries(
        self, client: httpx.AsyncClient, request: httpx.Request
    ) -> httpx.Response:
        """Return a successful response, which the caller must close.

        A network error, a busy server (429) and a server error (5xx) are tried again.
        """
        pauses = iter(RETRY_SECONDS)
        while True:
            pause = next(pauses, None)  # None on the last try
            try:
                response = await client.send(request, stream=True)
            except (httpx.NetworkError, httpx.RemoteProtocolError):
                if pause is None:
                    raise
                await asyncio.sleep(pause)
                continue
            if response.is_success:
                return response

            async with aclosing(response):
                reason = self._reason(await response.aread())
            is_temporary = response.status_code == 429 or response.is_server_error
            if pause is None or not is_temporary:
                raise _error_for_status(response.status_code, reason)
            retry_after = response.headers.get("Retry-After", "")
            if retry_after.isdecimal():
                pause = min(int(retry_after), MAX_RETRY_SECONDS)
            await asyncio.sleep(pause)

    @contextmanager
    def _explained_failures(self) -> Iterator[None]:
        """Turn httpx's errors into `Unavailable`, with a message that says what to do."""
        # `from None`: a library's error may quote the request's headers.
        try:
            yield
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError):
            raise Unavailable(
                "The vLLM server cannot be reached; check that it is running at `vllm_url`."
            ) from None
        except httpx.TimeoutException:
            raise Unavailable(
                f"The vLLM server was silent for {self._timeout:g} seconds; try again, or raise "
                "`vllm_timeout`."
            ) from None
        except httpx.HTTPError:
            raise Unavailable(BROKE_OFF) from None

    def _reason(self, body: bytes) -> str:
        """Return the server's own message from an error's body, shortened and without the key."""
        try:
            error = json.loads(body)
            error = error.get("error", error)
            text = error if isinstance(error, str) else str(error["message"])
        except PARSING_ERRORS:
            return "it gave no reason"
        if self._key:
            text = text.replace(self._key, "[key]")
        return text[:MAX_REASON_LENGTH].rstrip(". ")


@contextmanager
def explained_parsing_errors() -> Iterator[None]:
    """Turn any failure to parse a response into the message that this is not a vLLM server."""
    try:
        yield
    except InputError:
        raise
    except PARSING_ERRORS:
        raise Unavailable(NOT_VLLM) from None


def _error_for_status(status: int, reason: str) -> InputError:
    """Return the error for a failed HTTP status, with a message that says what to do."""
    if status in (401, 403):
        return Unavailable(f"The vLLM server wants another key; set it as {KEY_VARIABLES[0]}.")
    if status in (400, 413, 422):
        return InputError(f"The vLLM server refused the request ({reason}); change it.")
    tries = f"{len(RETRY_SECONDS) + 1} tries"
    if status == 429:
        return Unavailable(f"The vLLM server is still busy after {tries}; try again later.")
    if status >= 500:
        return Unavailable(
            f"The vLLM server still fails after {tries} (status {status}: {reason}); see its log."
        )
    return Unavailable(f"The vLLM server gave status {status} ({reason}); check `vllm_url`.")


def _checked_url(url: str) -> str:
    """Return the server's base address, or refuse one that is invalid or holds a password."""
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL:
        parsed = httpx.URL()  # it has no host, and so is refused below
    if parsed.userinfo:
        raise InputError(f"`vllm_url` must hold no password; set the key as {KEY_VARIABLES[0]}.")
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise InputError("`vllm_url` is not an address; write it as in http://127.0.0.1:8000.")
    return url.rstrip("/").removesuffix("/v1")


def _read_key() -> str:
    """Return the API key from the environment, or an empty string if none is set."""
    for variable in KEY_VARIABLES:
        key = os.environ.get(variable, "").strip()
        if not key.isascii() or not key.isprintable():
            raise InputError(f"{variable} holds characters that no key has; set it again.")
        if key:
            return key
    return ""
