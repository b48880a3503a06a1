"""A real server in a process of its own, and the ways that visitors reach it."""

import asyncio
import base64
import json
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, NamedTuple

import httpx
import psutil


class Running(NamedTuple):
    address: str
    process: psutil.Process

    def megabytes(self) -> float:
        return self.process.memory_info().rss / 1e6


@contextmanager
def running_server(*flags: str) -> Iterator[Running]:
    """Start `token_surprise serve` on a free port, wait for its model, and end it afterwards."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "token_surprise", "serve", "--port", str(port), *flags]
    process = subprocess.Popen(command, stdout=sys.stderr)
    try:
        while process.poll() is None:
            with suppress(httpx.TransportError):
                # The server listens before its model is loaded, but scoring waits for that.
                httpx.post(f"{address}/v1/score", json={"text": "Owls hunt."}, timeout=None)
                break
            time.sleep(0.5)
        yield Running(address, psutil.Process(process.pid))
    finally:
        process.terminate()
        process.wait()


class Refused(Exception):
    """The server said no, and why."""


class Visitor(httpx.AsyncClient):
    """A client of the HTTP API and of the page. `config` is what Gradio serves at /config."""

    def __init__(self, address: str, config: Any) -> None:
        super().__init__(base_url=address, timeout=600)
        self._config = config

    async def ask(self, path: str, body: Any) -> Any:
        return _checked(await self.post(path, json=body)).json()

    async def chat(self, message: str, **settings: Any) -> AsyncIterator[str]:
        body = {"messages": [{"role": "user", "content": message}], "stream": True, **settings}
        async with self.stream("POST", "/v1/chat/completions", json=body) as response:
            if response.is_error:
                await response.aread()
            async for event in _events(_checked(response)):
                yield event["choices"][0]["delta"]["content"]

    async def page_chat(self, message: str, **settings: Any) -> str:
        """Send a message in the Chat tab, and return the reply's text."""
        asked = {"messages": [{"role": "user", "content": message}], "begin": []}
        async with self._on_the_page("openers", {**asked, "settings": settings}) as view:
            return "".join(text for part in view["slices"] for text in json.loads(part)["text"])

    async def page_file(self, name: str, data: bytes) -> str:
        """Score a file in the Files tab, and return its export as CSV."""
        files = [{"name": name, "data": base64.b64encode(data).decode()}]
        columns = {"target_column": ""}  # the prose has *emphasis*, which would mark targets
        asked = {"files": files, "task": "texts", "choices": columns, "context": "", "settings": {}}
        async with self._on_the_page("labels", asked) as view:
            exported = await self.get(f"/gradio_api/results/{view['key']}?format=csv")
            return exported.raise_for_status().text

    @asynccontextmanager
    async def _on_the_page(self, prop: str, asked: dict[str, Any]) -> AsyncIterator[Any]:
        """Send `asked` through Gradio's queue as a browser does, and yield the run's last view.

        The widget is found by `prop`, a prop that only it has. Leaving the block ends the session,
        as closing the browser's tab would.
        """
        props = {each["id"]: each["props"] for each in self._config["components"]}
        index = next(
            each["id"]
            for each in self._config["dependencies"]
            for widget, event in each["targets"]
            if event == "ask" and prop in props[widget]["props"]
        )
        model = next(
            each["props"]["models"][0]
            for each in props.values()
            if "models" in each.get("props", {})
        )
        session = {"session_hash": secrets.token_hex(8)}
        body = {
            "fn_index": index,
            "data": [],
            "event_data": {"run": 1, "asked": {**asked, "model": model}},
        }
        async with self.stream("GET", f"/gradio_api/heartbeat/{session['session_hash']}"):
            await self.ask("/gradio_api/queue/join", body | session)
            async with self.stream("GET", "/gradio_api/queue/data", params=session) as response:
                ends = [e async for e in _events(response) if e["msg"] == "process_completed"]
            view = ends[0]["output"]["data"][0]
            if view["state"] == "failed":
                raise Refused(view["message"])
            yield view

    async def work_under_way(self) -> float:
        """Return the server's count of sequences plus requests under way, from /metrics."""
        lines = (await self.get("/metrics")).text.splitlines()
        gauges = ("token_surprise_sequences", "token_surprise_requests_under_way")
        return sum(float(line.split()[-1]) for line in lines if line.startswith(gauges))

    async def seconds_until_idle(self) -> float:
        start = time.perf_counter()
        while await self.work_under_way():
            await asyncio.sleep(0.02)
        return time.perf_counter() - start


def visitors(server: Running, count: int) -> list[Visitor]:
    config = httpx.get(f"{server.address}/config").json()
    return [Visitor(server.address, config) for _ in range(count)]


def _checked(response: httpx.Response) -> httpx.Response:
    """Return a successful response. Raise `Refused` for bad input or a limit, and else httpx's."""
    if response.status_code in (400, 413, 429):
        raise Refused(response.json()["error"]["message"])
    return response.raise_for_status()


async def _events(response: httpx.Response) -> AsyncIterator[Any]:
    """Yield the JSON objects in a stream of server-sent events."""
    async for line in response.aiter_lines():
        if line.startswith("data: {"):
            yield json.loads(line.removeprefix("data: "))
