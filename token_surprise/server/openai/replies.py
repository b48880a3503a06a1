"""Turns deltas into OpenAI's replies, either whole or as the chunks of a stream."""

import secrets
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from inference.text.tool_calls import Call
from token_surprise.server.openai.parameters import OpenAiBody

Reply = dict[str, Any]


class Delta(NamedTuple):
    choice: int
    text: str
    logprobs: dict[str, list[Any]] | None
    finish_reason: str | None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    calls: Sequence[Call] = ()  # they all come with the last delta
    reasoning: str = ""


def whole(model: str, body: OpenAiBody, deltas: Iterable[Delta]) -> Iterator[Reply]:
    by_choice: defaultdict[int, list[Delta]] = defaultdict(list)
    for delta in deltas:
        by_choice[delta.choice].append(delta)
    joined = [join(by_choice[choice]) for choice in sorted(by_choice)]

    def content(delta: Delta) -> Reply:
        message = {"role": "assistant", **_said(delta, body), "refusal": None}
        return {"message": message} if body.is_chat else {"text": delta.text}

    choices = [_choice(delta, content(delta)) for delta in joined]
    counts = sum(p.prompt_tokens for p in joined), sum(p.completion_tokens for p in joined)
    yield {**_head(model, body), "choices": choices, "usage": _usage(*counts)}


def streamed(model: str, body: OpenAiBody, deltas: Iterable[Delta]) -> Iterator[Reply]:
    head = _head(model, body) | ({"usage": None} if body.stream_options.include_usage else {})
    begun: set[int] = set()
    read = written = 0
    for delta in deltas:
        role = {} if delta.choice in begun else {"role": "assistant"}
        content: Reply = {"delta": {**role, **_said(delta, body)}}
        choice = _choice(delta, content if body.is_chat else {"text": delta.text})
        yield {**head, "choices": [choice]}
        begun.add(delta.choice)
        read, written = read + delta.prompt_tokens, written + delta.completion_tokens
    if body.stream_options.include_usage:
        yield {**head, "choices": [], "usage": _usage(read, written)}


def call_id() -> str:
    return secrets.token_hex(5)[:9]  # Mistral's template takes only ids of nine characters


def _said(delta: Delta, body: OpenAiBody) -> Reply:
    calls = [
        {"id": call_id(), "type": "function", "function": call._asdict()}
        | ({"index": index} if body.stream else {})
        for index, call in enumerate(delta.calls)
    ]
    said: Reply = {"reasoning_content": delta.reasoning} if delta.reasoning else {}
    if not calls:
        return {"content": delta.text, **said}
    return {"content": delta.text or None, **said, "tool_calls": calls}


def _head(model: str, body: OpenAiBody) -> Reply:
    chat_kind = "chat.completion.chunk" if body.stream else "chat.completion"
    prefix, kind = ("chatcmpl", chat_kind) if body.is_chat else ("cmpl", "text_completion")
    name = f"{prefix}-{secrets.token_hex(12)}"
    return {"id": name, "object": kind, "created": int(time.time()), "model": model}


def _choice(delta: Delta, content: Reply) -> Reply:
    ending = {"logprobs": delta.logprobs, "finish_reason": delta.finish_reason}
    return {"index": delta.choice, **content, **ending}


def _usage(read: int, written: int) -> Reply:
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def join(deltas: list[Delta]) -> Delta:
    numbers = [delta.logprobs for delta in deltas if delta.logprobs is not None]
    lists = {key: [each for part in numbers for each in part[key]] for key in (numbers or [{}])[0]}
    return deltas[-1]._replace(
        text="".join(delta.text for delta in deltas),
        reasoning="".join(delta.reasoning for delta in deltas),
        logprobs=lists or None,
        prompt_tokens=sum(delta.prompt_tokens for delta in deltas),
        completion_tokens=sum(delta.completion_tokens for delta in deltas),
    )
