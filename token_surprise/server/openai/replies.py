"""Pieces as OpenAI's replies: whole, or as a stream's chunks."""

import secrets
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from token_surprise.server.openai.choices import Delta
from token_surprise.server.openai.parameters import CompletionRequest

Reply = dict[str, Any]


def whole(model: str, asked: CompletionRequest, deltas: Iterable[Delta]) -> Iterator[Reply]:
    by_choice: defaultdict[int, list[Delta]] = defaultdict(list)
    for delta in deltas:
        by_choice[delta.choice].append(delta)
    joined = [_join(by_choice[choice]) for choice in sorted(by_choice)]

    def content(text: str) -> Reply:
        message = {"role": "assistant", "content": text, "refusal": None}
        return {"message": message} if asked.is_chat else {"text": text}

    choices = [_choice(delta, content(delta.text)) for delta in joined]
    counts = sum(p.prompt_tokens for p in joined), sum(p.completion_tokens for p in joined)
    yield {**_head(model, asked), "choices": choices, "usage": _usage(*counts)}


def streamed(model: str, asked: CompletionRequest, deltas: Iterable[Delta]) -> Iterator[Reply]:
    head = _head(model, asked) | ({"usage": None} if asked.include_usage else {})
    begun: set[int] = set()
    read = written = 0
    for delta in deltas:
        role = {} if delta.choice in begun else {"role": "assistant"}
        content: Reply = {"delta": {**role, "content": delta.text}}
        yield {
            **head,
            "choices": [_choice(delta, content if asked.is_chat else {"text": delta.text})],
        }
        begun.add(delta.choice)
        read, written = read + delta.prompt_tokens, written + delta.completion_tokens
    if asked.include_usage:
        yield {**head, "choices": [], "usage": _usage(read, written)}


def _head(model: str, asked: CompletionRequest) -> Reply:
    chat_kind = "chat.completion.chunk" if asked.stream else "chat.completion"
    prefix, kind = ("chatcmpl", chat_kind) if asked.is_chat else ("cmpl", "text_completion")
    name = f"{prefix}-{secrets.token_hex(12)}"
    return {"id": name, "object": kind, "created": int(time.time()), "model": model}


def _choice(delta: Delta, content: Reply) -> Reply:
    return {
        "index": delta.choice,
        **content,
        "logprobs": delta.logprobs,
        "finish_reason": delta.finish_reason,
    }


def _usage(read: int, written: int) -> Reply:
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def _join(deltas: list[Delta]) -> Delta:
    numbers = [delta.logprobs for delta in deltas if delta.logprobs is not None]
    lists = {key: [each for part in numbers for each in part[key]] for key in (numbers or [{}])[0]}
    return deltas[-1]._replace(
        text="".join(delta.text for delta in deltas),
        logprobs=lists or None,
        prompt_tokens=deltas[0].prompt_tokens,
        completion_tokens=sum(delta.completion_tokens for delta in deltas),
    )
