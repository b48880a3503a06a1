"""Turns a chat's deltas into the events of `/v1/responses`. The last has the whole response.

As in OpenAI's API, a response's output is a list of items: reasoning, messages and function calls.
The text of an item lies in a content part.
"""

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
Events = Iterator[tuple[str, Json]]  # each event's type after "response.", and its fields
ECHOED_FIELDS = {
    "instructions",
    "max_output_tokens",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "text",
}
ITEM_OF_PART: dict[str, Json] = {
    "reasoning_text": {"type": "reasoning", "summary": []},
    "output_text": {"type": "message", "role": "assistant"},
}


def whole(model: str, body: ResponseBody, deltas: Iterable[Delta]) -> Iterator[Json]:
    """Yield the finished response alone."""
    for event in streamed(model, body, deltas):
        if event["type"] in ("response.completed", "response.incomplete"):
            yield event["response"]


def streamed(model: str, body: ResponseBody, deltas: Iterable[Delta]) -> Iterator[Json]:
    """Yield the numbered events. Each is a copy, because the items go on changing."""
    for number, (kind, fields) in enumerate(_events(model, body, iter(deltas))):
        yield {"type": f"response.{kind}", "sequence_number": number, **deepcopy(fields)}


def _events(model: str, body: ResponseBody, deltas: Iterator[Delta]) -> Events:
    """Yield the events that open a response, those of its items, and the one that ends it."""
    first = list(islice(deltas, 1))  # so that an early error is raised before any event is sent
    response = _unchanging_fields(model, body)
    for kind in ("created", "in_progress"):
        yield kind, {"response": response | {"status": "in_progress", "output": []}}
    output = _Output()
    input_tokens = output_tokens = reasoning_tokens = 0
    finish_reason = None
    for delta in chain(first, deltas):
        yield from output.add(delta)
        input_tokens += delta.prompt_tokens
        output_tokens += delta.completion_tokens
        if delta.reasoning:  # all that came before counts as reasoning too
            reasoning_tokens = output_tokens
        finish_reason = delta.finish_reason
    is_cut_off = finish_reason == "length"
    status = "incomplete" if is_cut_off else "completed"
    yield from output.end(status)
    response["usage"] = _usage(input_tokens, output_tokens, reasoning_tokens)
    response["incomplete_details"] = {"reason": "max_output_tokens"} if is_cut_off else None
    yield status, {"response": response | {"status": status, "output": output.items}}


def _unchanging_fields(model: str, body: ResponseBody) -> Json:
    """Return a new response's id, time and model, and the request's fields that it echoes."""
    response = {"id": _new_id("resp"), "object": "response", "created_at": int(time.time())}
    response |= body.model_dump(include=ECHOED_FIELDS) | {"model": model, "store": False}
    # These are echoed only if they were sent, because the model may have defaults of its own.
    response |= body.model_dump(include={"temperature", "top_p", "reasoning"}, exclude_unset=True)
    return response


def _usage(input_tokens: int, output_tokens: int, reasoning_tokens: int) -> Json:
    return {
        "input_tokens": input_tokens,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": output_tokens,
        "output_tokens_details": {"reasoning_tokens": reasoning_tokens},
        "total_tokens": input_tokens + output_tokens,
    }


class _Output:
    """Builds a response's items from deltas, and yields the events that describe each change.

    Every token's log-probability goes with some item, though OpenAI has them only for text.
    """

    def __init__(self) -> None:
        self.items: list[Json] = []
        self._current_part: Json | None = None  # the content part that text is being added to
        self._pending_logprobs: list[Json] = []  # of tokens that are in no item yet

    def add(self, delta: Delta) -> Events:
        self._pending_logprobs += (delta.logprobs or {}).get("content", ())
        if delta.reasoning:
            yield from self._add_text("reasoning_text", delta.reasoning)
        if delta.text:
            yield from self._add_text("output_text", delta.text)
        for call in delta.calls:
            yield from self._add_call(call)

    def end(self, status: str) -> Events:
        """Close the last item, first adding empty text if no item exists or logprobs are left."""
        if self._pending_logprobs or not self.items:
            kind = self._current_part["type"] if self._current_part else "output_text"
            yield from self._add_text(kind, text="")
        yield from self._close_item(status)

    @property
    def _last_item_fields(self) -> Json:
        return {"item_id": self.items[-1]["id"], "output_index": len(self.items) - 1}

    def _take_logprobs(self) -> list[Json]:
        logprobs, self._pending_logprobs = self._pending_logprobs, []
        return logprobs

    def _open_item(self, item: Json) -> Events:
        yield from self._close_item("completed")
        self.items.append({"id": _new_id(item["type"]), "status": "in_progress", **item})
        yield "output_item.added", {"output_index": len(self.items) - 1, "item": self.items[-1]}

    def _add_text(self, kind: str, text: str) -> Events:
        """Add text to the current part, or to a new item if that part is of another kind."""
        if not self._current_part or self._current_part["type"] != kind:
            yield from self._open_item({**ITEM_OF_PART[kind], "content": []})
            self._current_part = {"type": kind, "text": "", "annotations": [], "logprobs": []}
            self.items[-1]["content"].append(self._current_part)
            yield (
                "content_part.added",
                {**self._last_item_fields, "content_index": 0, "part": self._current_part},
            )
        added = {"delta": text, "logprobs": self._take_logprobs()}
        self._current_part["text"] += text
        self._current_part["logprobs"] += added["logprobs"]
        yield f"{kind}.delta", {**self._last_item_fields, "content_index": 0, **added}

    def _add_call(self, call: Call) -> Events:
        """Add a function call as a new item, whose arguments come in one delta."""
        item = {"type": "function_call", "call_id": call_id(), "name": call.name, "arguments": ""}
        yield from self._open_item(item)
        self.items[-1] |= call._asdict()
        if self._pending_logprobs:
            self.items[-1]["logprobs"] = self._take_logprobs()
        yield "function_call_arguments.delta", {**self._last_item_fields, "delta": call.arguments}
        yield "function_call_arguments.done", self._last_item_fields | call._asdict()

    def _close_item(self, status: str) -> Events:
        """Yield the events that end the last item and its current part, if there are any."""
        part = self._current_part
        if part:
            self._current_part = None
            place = {**self._last_item_fields, "content_index": 0}
            content = {"text": part["text"], "logprobs": part["logprobs"]}
            yield f"{part['type']}.done", place | content
            yield "content_part.done", {**place, "part": part}
        if self.items:
            self.items[-1]["status"] = status
            yield "output_item.done", {"output_index": len(self.items) - 1, "item": self.items[-1]}


def _new_id(kind: str) -> str:
    prefix = {"message": "msg", "reasoning": "rs", "function_call": "fc"}.get(kind, kind)
    return f"{prefix}_{secrets.token_hex(12)}"
