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
    """What is new in one choice."""

    choice: int
    text: str
    logprobs: dict[str, list[Any]] | None
    finish_reason: str | None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    calls: Sequence[Call] = ()  # they all come with the last delta
    reasoning: str = ""


def whole(model: str, body: OpenAiBody, deltas: Iterable[Delta]) -> Iterator[Reply]:
    """Yield the one finished reply."""
    by_choice: defaultdict[int, list[Delta]] = defaultdict(list)
    for delta in deltas:
        by_choice[delta.choice].append(delta)
    joined = [join(by_choice[choice]) for choice in sorted(by_choice)]

    def content(delta: Delta) -> Reply:
        if not body.is_chat:
            return {"text": delta.text}
        return {"message": {"role": "assistant", **_message_fields(delta, body), "refusal": None}}

    choices = [_choice(delta, content(delta)) for delta in joined]
    prompt_tokens = sum(delta.prompt_tokens for delta in joined)
    completion_tokens = sum(delta.completion_tokens for delta in joined)
    usage = _usage(prompt_tokens, completion_tokens)
    yield {**_shared_fields(model, body), "choices": choices, "usage": usage}


def streamed(model: str, body: OpenAiBody, deltas: Iterable[Delta]) -> Iterator[Reply]:
    """Yield a chunk for each delta, and a last one with the usage if the request asks for it."""
    shared = _shared_fields(model, body)
    if body.stream_options.include_usage:
        shared["usage"] = None
    choices_begun: set[int] = set()
    prompt_tokens = completion_tokens = 0
    for delta in deltas:
        content: Reply = {"text": delta.text}
        if body.is_chat:
            role = {} if delta.choice in choices_begun else {"role": "assistant"}
            content = {"delta": {**role, **_message_fields(delta, body)}}
        yield {**shared, "choices": [_choice(delta, content)]}
        choices_begun.add(delta.choice)
        prompt_tokens += delta.prompt_tokens
        completion_tokens += delta.completion_tokens
    if body.stream_options.include_usage:
        yield {**shared, "choices": [], "usage": _usage(prompt_tokens, completion_tokens)}


def call_id() -> str:
    return secrets.token_hex(5)[:9]  # Mistral's template takes only ids of nine characters


def _message_fields(delta: Delta, body: OpenAiBody) -> Reply:
    """Return a chat message's content, and its reasoning and tool calls if it has any."""
    fields: Reply = {"content": delta.text}
    if delta.reasoning:
        fields["reasoning_content"] = delta.reasoning
    if delta.calls:
        fields["content"] = delta.text or None  # as OpenAI does, beside calls
        fields["tool_calls"] = []
    for index, call in enumerate(delta.calls):
        entry: Reply = {"id": call_id(), "type": "function", "function": call._asdict()}
        if body.stream:
            entry["index"] = index
        fields["tool_calls"].append(entry)
    return fields


def _shared_fields(model: str, body: OpenAiBody) -> Reply:
    """Return the fields that begin a reply, and that every chunk of a stream repeats."""
    if not body.is_chat:
        kind = "text_completion"
    elif body.stream:
        kind = "chat.completion.chunk"
    else:
        kind = "chat.completion"
    prefix = "chatcmpl" if body.is_chat else "cmpl"
    reply_id = f"{prefix}-{secrets.token_hex(12)}"
    return {"id": reply_id, "object": kind, "created": int(time.time()), "model": model}


def _choice(delta: Delta, content: Reply) -> Reply:
    """Return one entry of a reply's `choices`, around its text, message or delta."""
    ending = {"logprobs": delta.logprobs, "finish_reason": delta.finish_reason}
    return {"index": delta.choice, **content, **ending}


def _usage(prompt_tokens: int, completion_tokens: int) -> Reply:
    return {
        "prompt_tokens": prompt_tokens,
        "completion_tokens": completion_tokens,
        "total_tokens": prompt_tokens + completion_tokens,
    }


def join(deltas: list[Delta]) -> Delta:
    """Join one choice's deltas into one."""
    logprobs: dict[str, list[Any]] = {}
    for delta in deltas:
        for key, values in (delta.logprobs or {}).items():
            logprobs.setdefault(key, []).extend(values)
    return deltas[-1]._replace(
        text="".join(delta.text for delta in deltas),
        reasoning="".join(delta.reasoning for delta in deltas),
        logprobs=logprobs or None,
        prompt_tokens=sum(delta.prompt_tokens for delta in deltas),
        completion_tokens=sum(delta.completion_tokens for delta in deltas),
    )
