"""Turns a chat's deltas into the events of `/v1/responses`. The last holds the whole response."""

import secrets
import time
from collections.abc import Iterable, Iterator
from copy import deepcopy
from itertools import chain, islice
from typing import Any

from inference.text.tool_calls import Call
from token_surprise.server.openai.replies import Delta, call_id
from token_surprise.server.openai.responses import ResponseBody

Json = dict[str, Any]
ECHOED = {
    "instructions",
    "max_output_tokens",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "text",
}
ITEMS: dict[str, Json] = {
    "reasoning_text": {"type": "reasoning", "summary": []},
    "output_text": {"type": "message", "role": "assistant"},
}


def whole(model: str, body: ResponseBody, deltas: Iterable[Delta]) -> Iterator[Json]:
    for event in streamed(model, body, deltas):
        if event["type"] in ("response.completed", "response.incomplete"):
            yield event["response"]


def streamed(model: str, body: ResponseBody, deltas: Iterable[Delta]) -> Iterator[Json]:
    for number, (kind, fields) in enumerate(_events(model, body, iter(deltas))):
        yield {"type": f"response.{kind}", "sequence_number": number, **deepcopy(fields)}


Events = Iterator[tuple[str, Json]]


def _events(model: str, body: ResponseBody, deltas: Iterator[Delta]) -> Events:
    first = list(islice(deltas, 1))  # a refusal must come before any event
    response = {"id": _name("resp"), "object": "response", "created_at": int(time.time())}
    response |= body.model_dump(include=ECHOED) | {"model": model, "store": False}
    response |= body.model_dump(include={"temperature", "top_p", "reasoning"}, exclude_unset=True)
    for kind in ("created", "in_progress"):
        yield kind, {"response": response | {"status": "in_progress", "output": []}}
    output, read, written, reasoned, ending = _Output(), 0, 0, 0, None
    for delta in chain(first, deltas):
        yield from output.add(delta)
        read, written = read + delta.prompt_tokens, written + delta.completion_tokens
        reasoned, ending = written if delta.reasoning else reasoned, delta.finish_reason
    status = "incomplete" if ending == "length" else "completed"
    yield from output.end(status)
    response["usage"] = {
        "input_tokens": read,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": written,
        "output_tokens_details": {"reasoning_tokens": reasoned},
        "total_tokens": read + written,
    }
    response["incomplete_details"] = {"reason": "max_output_tokens"} if ending == "length" else None
    yield status, {"response": response | {"status": status, "output": output.items}}


class _Output:
    """Every token's log-probability goes with some item, though OpenAI has them only for text."""

    def __init__(self) -> None:
        self.items: list[Json] = []
        self._part: Json | None = None  # of the last item, while that is being written
        self._logprobs: list[Json] = []  # of tokens that no item has taken yet

    def add(self, delta: Delta) -> Events:
        self._logprobs += (delta.logprobs or {}).get("content", ())
        if delta.reasoning:
            yield from self._write("reasoning_text", delta.reasoning)
        if delta.text:
            yield from self._write("output_text", delta.text)
        for call in delta.calls:
            yield from self._call(call)

    def end(self, status: str) -> Events:
        if self._logprobs or not self.items:
            yield from self._write(self._part["type"] if self._part else "output_text", "")
        yield from self._close(status)

    @property
    def _place(self) -> Json:
        return {"item_id": self.items[-1]["id"], "output_index": len(self.items) - 1}

    def _taken(self) -> list[Json]:
        taken, self._logprobs = self._logprobs, []
        return taken

    def _open(self, item: Json) -> Events:
        yield from self._close("completed")
        self.items.append({"id": _name(item["type"]), "status": "in_progress", **item})
        yield "output_item.added", {"output_index": len(self.items) - 1, "item": self.items[-1]}

    def _write(self, kind: str, text: str) -> Events:
        if not self._part or self._part["type"] != kind:
            yield from self._open({**ITEMS[kind], "content": []})
            self._part = {"type": kind, "text": "", "annotations": [], "logprobs": []}
            self.items[-1]["content"].append(self._part)
            yield "content_part.added", {**self._place, "content_index": 0, "part": self._part}
        added = {"delta": text, "logprobs": self._taken()}
        self._part["text"] += text
        self._part["logprobs"] += added["logprobs"]
        yield f"{kind}.delta", {**self._place, "content_index": 0, **added}

    def _call(self, call: Call) -> Events:
        item = {"type": "function_call", "call_id": call_id(), "name": call.name, "arguments": ""}
        yield from self._open(item)
        self.items[-1] |= call._asdict() | ({"logprobs": self._taken()} if self._logprobs else {})
        yield "function_call_arguments.delta", {**self._place, "delta": call.arguments}
        yield "function_call_arguments.done", self._place | call._asdict()

    def _close(self, status: str) -> Events:
        if part := self._part:
            self._part, place = None, {**self._place, "content_index": 0}
            said = {"text": part["text"], "logprobs": part["logprobs"]}
            yield f"{part['type']}.done", place | said
            yield "content_part.done", {**place, "part": part}
        if self.items:
            self.items[-1]["status"] = status
            yield "output_item.done", {"output_index": len(self.items) - 1, "item": self.items[-1]}


def _name(kind: str) -> str:
    prefix = {"message": "msg", "reasoning": "rs", "function_call": "fc"}.get(kind, kind)
    return f"{prefix}_{secrets.token_hex(12)}"
